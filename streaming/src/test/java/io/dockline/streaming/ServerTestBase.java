package io.dockline.streaming;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.awaitility.Awaitility.await;

import io.netty.buffer.ByteBufAllocatorMetric;
import io.netty.buffer.UnpooledByteBufAllocator;
import io.netty.channel.EventLoopGroup;
import io.netty.handler.codec.http.HttpResponseEncoder;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import org.awaitility.Awaitility;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Timeout;

/** Starts a server for each test, and asserts afterwards that no session or buffer has leaked. */
@Timeout(120)
abstract class ServerTestBase {
  static final Stdio PIPE_STDIO = new Stdio(true, true, true, false);
  static final Stdio TTY_STDIO = new Stdio(true, true, false, true);
  static final String V4 = "v4.channel.k8s.io";
  static final String V5 = "v5.channel.k8s.io";
  static final Duration LONG_TIMEOUT = Duration.ofMinutes(5);

  /** A stub that runs tasks in the test's own network namespace. */
  static final NetworkNamespaceExecutor HOST_NAMESPACE =
      new NetworkNamespaceExecutor() {
        @Override
        public <T> CompletableFuture<T> submit(Supplier<T> action) {
          return CompletableFuture.supplyAsync(action);
        }
      };

  static final NetworkNamespaceExecutor MISSING_NAMESPACE =
      new NetworkNamespaceExecutor() {
        @Override
        public <T> CompletableFuture<T> submit(Supplier<T> action) {
          return CompletableFuture.failedFuture(new IOException("no pod"));
        }
      };

  private static final EventLoopGroup EVENT_LOOPS = StreamEventLoops.createGroup(1);

  private final ByteArrayOutputStream log = new ByteArrayOutputStream();
  private final List<AutoCloseable> resources = new CopyOnWriteArrayList<>();
  private PrintStream stderr;
  private long baselineBufferBytes;
  StreamingServer server;

  @BeforeEach
  void startServer() throws IOException {
    Awaitility.setDefaultPollInterval(Duration.ofMillis(5));
    Awaitility.setDefaultTimeout(Duration.ofSeconds(30));
    Awaitility.setDefaultPollDelay(Duration.ZERO);
    stderr = System.err;
    System.setErr(new PrintStream(log, true, UTF_8));
    restartServer(Limits.DEFAULT);
    // Loading this class allocates two static buffers, which must be part of the baseline.
    new HttpResponseEncoder();
    baselineBufferBytes = getBufferBytes();
  }

  @AfterEach
  void assertNoLeaks() throws Exception {
    try {
      for (AutoCloseable resource : resources) {
        resource.close();
      }
      await().until(server::getOpenSessionCount, open -> open == 0);
      await().until(this::getBufferBytesSinceStart, bytes -> bytes == 0);
    } finally {
      server.close();
      System.setErr(stderr);
    }
  }

  void restartServer(Limits limits) throws IOException {
    restartServer(limits, Integer.MAX_VALUE);
  }

  void restartServer(Limits limits, int maxDescriptors) throws IOException {
    if (server != null) {
      server.close();
    }
    server =
        new StreamingServer(
            EVENT_LOOPS, new InetSocketAddress("127.0.0.1", 0), maxDescriptors, limits);
  }

  <T extends AutoCloseable> T closeAfterTest(T resource) {
    resources.add(resource);
    return resource;
  }

  String getLog() {
    return log.toString(UTF_8);
  }

  long getBufferBytesSinceStart() {
    return getBufferBytes() - baselineBufferBytes;
  }

  static byte[] createRandomBytes(int length) {
    byte[] bytes = new byte[length];
    new Random(length).nextBytes(bytes);
    return bytes;
  }

  /** Waits until {@code count} is positive and has not changed for 200 ms. */
  static void awaitStableCount(AtomicLong count) {
    AtomicLong last = new AtomicLong();
    await()
        .during(Duration.ofMillis(200))
        .until(() -> count.get() > 0 && last.getAndSet(count.get()) == count.get());
  }

  private static long getBufferBytes() {
    ByteBufAllocatorMetric metric = UnpooledByteBufAllocator.DEFAULT.metric();
    return metric.usedDirectMemory() + metric.usedHeapMemory();
  }
}

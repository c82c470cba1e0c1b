package io.dockline.shim.metrics;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.sun.net.httpserver.HttpServer;
import io.dockline.shim.util.Deadline;
import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.URI;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.zip.GZIPInputStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class ContainerMetricsHandlerTest {
  private final AtomicInteger readCount = new AtomicInteger();
  private final CompletableFuture<Boolean> readMayFinish = new CompletableFuture<>();
  private final List<Thread> handlerThreads = new CopyOnWriteArrayList<>();
  private HttpServer server;

  @BeforeEach
  void startServer() throws IOException {
    ContainerMetricsHandler handler =
        new ContainerMetricsHandler(
            () -> {
              byte[] text = ("read " + readCount.incrementAndGet()).getBytes(UTF_8);
              readMayFinish.join();
              return out -> out.write(text);
            });
    server =
        HttpServer.create(
            new InetSocketAddress(InetAddress.ofLiteral("127.0.0.1"), 0),
            0,
            "/",
            exchange -> {
              handlerThreads.add(Thread.currentThread());
              handler.handle(exchange);
            });
    server.setExecutor(Thread.ofPlatform()::start);
    server.start();
  }

  @AfterEach
  void stopServer() {
    readMayFinish.complete(true);
    server.stop(0);
  }

  @Test
  void concurrentScrapesShareOneReadAndLaterScrapeReadsAgain() throws Exception {
    List<FutureTask<String>> scrapes = new ArrayList<>();
    for (String encoding : List.of("gzip", "identity", "gzip", "identity")) {
      scrapes.add(new FutureTask<>(() -> scrapePage(encoding)));
      Thread.ofPlatform().start(scrapes.getLast());
    }
    assertThat(
            Deadline.after(Duration.ofMinutes(1))
                .waitUntil(() -> countWaitingHandlers() == scrapes.size(), Duration.ofMillis(5)))
        .isTrue();

    readMayFinish.complete(true);

    for (FutureTask<String> scrape : scrapes) {
      assertThat(scrape.get()).endsWith("read 1");
    }
    assertThat(scrapePage("identity")).isEqualTo("read 2");
  }

  @Test
  void responseIsCompressedOnlyIfClientAcceptsGzip() throws IOException {
    readMayFinish.complete(true);

    assertThat(scrapePage("br, GZIP;q=0.5")).isEqualTo("gzip: read 1");
    assertThat(scrapePage("gzip; q=0.0, br")).isEqualTo("read 2");
    assertThat(scrapePage("zstd")).isEqualTo("read 3");
  }

  private long countWaitingHandlers() {
    return handlerThreads.stream()
        .filter(thread -> thread.getState() == Thread.State.WAITING)
        .count();
  }

  /** Returns the decoded body, prefixed with "gzip: " if it was compressed. */
  private String scrapePage(String acceptEncoding) throws IOException {
    URI uri = URI.create("http://127.0.0.1:" + server.getAddress().getPort() + "/");
    HttpURLConnection connection = (HttpURLConnection) uri.toURL().openConnection(Proxy.NO_PROXY);
    connection.setRequestProperty("Accept-Encoding", acceptEncoding);
    try (InputStream body = connection.getInputStream()) {
      return "gzip".equals(connection.getContentEncoding())
          ? "gzip: " + new String(new GZIPInputStream(body).readAllBytes(), UTF_8)
          : new String(body.readAllBytes(), UTF_8);
    }
  }
}

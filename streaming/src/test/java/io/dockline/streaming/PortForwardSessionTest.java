package io.dockline.streaming;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.awaitility.Awaitility.await;

import io.dockline.streaming.client.RawHttpConnection;
import io.dockline.streaming.client.SpdyClient;
import io.dockline.streaming.client.SpdyClient.StreamPair;
import io.dockline.streaming.client.WebSocketClient;
import java.io.FilterInputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class PortForwardSessionTest extends ServerTestBase {
  private static final String SPDY = "portforward.k8s.io";

  private interface Service {
    void serve(Socket socket) throws Exception;
  }

  private int startServer(Service service) throws IOException {
    ServerSocket listener =
        closeAfterTest(new ServerSocket(0, 100, InetAddress.getLoopbackAddress()));
    Thread.startVirtualThread(() -> acceptConnections(listener, service));
    return listener.getLocalPort();
  }

  private static void acceptConnections(ServerSocket listener, Service service) {
    try (Socket socket = listener.accept()) {
      Thread.startVirtualThread(() -> acceptConnections(listener, service));
      service.serve(socket);
    } catch (Exception _) {
      // The tests abort connections deliberately, and assert on the client's side.
    }
  }

  private int startEchoServer() throws IOException {
    return startServer(s -> s.getInputStream().transferTo(s.getOutputStream()));
  }

  private SpdyClient connect(String protocol) throws Exception {
    return closeAfterTest(
        SpdyClient.connect(server.createPortForwardUrl("p", List.of(), HOST_NAMESPACE), protocol));
  }

  private static void assertEchoes(StreamPair pair) {
    pair.data().write("ping");
    pair.data().closeOutput();
    assertThat(pair.data().awaitText()).isEqualTo("ping");
    assertThat(pair.error().awaitText()).isEmpty();
  }

  private static int findClosedPort() throws IOException {
    try (ServerSocket socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      return socket.getLocalPort();
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {SPDY, SpdyClient.TUNNEL})
  void concurrentConnectionsInOneSessionRelayTheirOwnData(String protocol) throws Exception {
    SpdyClient client = connect(protocol);
    int port = startEchoServer();
    List<StreamPair> pairs =
        IntStream.range(0, 20).mapToObj(_ -> client.forwardPort(port)).toList();
    for (int i = 0; i < pairs.size(); i++) {
      pairs.get(i).data().write(createRandomBytes(300_000 + i));
    }
    pairs.forEach(pair -> pair.data().closeOutput());

    for (int i = 0; i < pairs.size(); i++) {
      assertThat(pairs.get(i).data().awaitBytes()).isEqualTo(createRandomBytes(300_000 + i));
      assertThat(pairs.get(i).error().awaitText()).isEmpty();
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"", V4, "v4.base64.channel.k8s.io"})
  void legacyWebSocketHasTwoChannelsForEachPort(String protocol) throws Exception {
    int openPort = startServer(s -> s.getOutputStream().write(s.getInputStream().readNBytes(2)));
    int closedPort = findClosedPort();
    WebSocketClient client =
        closeAfterTest(
            new WebSocketClient(
                server.createPortForwardUrl("p", List.of(closedPort, openPort), HOST_NAMESPACE),
                protocol));
    await().until(() -> client.getText(1).contains("refused"));
    client.sendMessage(2, new byte[] {7, 8});

    assertThat(client.closeCode.get()).isEqualTo(1000);
    assertThat(client.getBytes(0)).containsExactly(closedPort, closedPort >> 8);
    assertThat(client.getBytes(1)).startsWith(closedPort, closedPort >> 8);
    assertThat(client.getBytes(2)).containsExactly(openPort, openPort >> 8, 7, 8);
    assertThat(client.getBytes(3)).containsExactly(openPort, openPort >> 8);
  }

  @Test
  void legacyWebSocketWithoutPortsIsRejected() throws Exception {
    String url = server.createPortForwardUrl("p", List.of(), HOST_NAMESPACE);
    assertThat(
            RawHttpConnection.sendSingleRequest(
                "GET", url, RawHttpConnection.getWebSocketHeaders(V4)))
        .startsWith("HTTP/1.1 400");
  }

  /** The pod reads in small chunks, so that its socket fills and drains many times. */
  @RepeatedTest(5)
  void uploadContinuesAfterPodHalfClose() throws Exception {
    CompletableFuture<byte[]> upload = new CompletableFuture<>();
    int port =
        startServer(
            socket -> {
              socket.shutdownOutput();
              upload.complete(
                  new FilterInputStream(socket.getInputStream()) {
                    @Override
                    public int read(byte[] buffer, int offset, int maxLength) throws IOException {
                      return super.read(buffer, offset, Math.min(maxLength, 512));
                    }
                  }.readAllBytes());
            });
    StreamPair pair = connect(SPDY).forwardPort(port);
    assertThat(pair.data().awaitBytes()).isEmpty();
    assertThat(pair.error().awaitBytes()).isEmpty();
    pair.data().write(createRandomBytes(24 << 20));
    pair.data().closeOutput();

    assertThat(upload.get()).isEqualTo(createRandomBytes(24 << 20));
  }

  @Test
  void failedConnectionsDoNotAffectOthers() throws Exception {
    CompletableFuture<Throwable> podReadFailure = new CompletableFuture<>();
    CountDownLatch reading = new CountDownLatch(1);
    int resettingPort =
        startServer(
            socket -> {
              socket.getInputStream().readNBytes(1000);
              socket.setSoLinger(true, 0);
            });
    int readingPort =
        startServer(
            socket -> {
              socket.getInputStream().read();
              reading.countDown();
              podReadFailure.complete(catchThrowable(socket.getInputStream()::readAllBytes));
            });
    SpdyClient client = connect(SPDY);
    StreamPair otherConnection = client.forwardPort(startEchoServer());

    StreamPair refused = client.forwardPort(findClosedPort());
    StreamPair resetByPod = client.forwardPort(resettingPort);
    resetByPod.data().write(createRandomBytes(8 << 20));
    StreamPair resetByClient = client.forwardPort(readingPort);
    resetByClient.data().write("half");
    reading.await();
    resetByClient.data().abort();

    assertThat(podReadFailure.get()).hasMessageContaining("reset");
    await().until(() -> refused.data().reset && resetByPod.data().reset);
    for (StreamPair failed : List.of(refused, resetByPod, resetByClient)) {
      assertThat(failed.error().awaitText()).isEmpty();
    }
    assertThat(getLog()).contains("refused");
    assertEchoes(otherConnection);
  }

  @Test
  void connectionOverDescriptorLimitIsResetUntilAnotherCloses() throws Exception {
    restartServer(Limits.DEFAULT, 4);
    SpdyClient client = connect(SPDY);
    int port = startEchoServer();
    StreamPair refused = client.forwardPort(findClosedPort());
    await().until(() -> refused.data().reset);
    StreamPair first = client.forwardPort(port);
    StreamPair second = client.forwardPort(port);

    StreamPair overLimit = client.forwardPort(port);

    await().until(() -> overLimit.data().reset);
    assertThat(getLog()).contains("RLIMIT_NOFILE");
    assertEchoes(first);
    assertEchoes(second);
    assertEchoes(client.forwardPort(port));
  }

  @Test
  void missingNetworkNamespaceIsReportedOnErrorStream() throws Exception {
    SpdyClient client =
        closeAfterTest(
            SpdyClient.connect(
                server.createPortForwardUrl("p", List.of(), MISSING_NAMESPACE), SPDY));
    assertThat(client.forwardPort(80).error().awaitText()).isEqualTo("forward port 80: no pod");
  }

  @Test
  void slowClientAppliesBackPressureToPod() throws Exception {
    AtomicLong sent = new AtomicLong();
    byte[] block = createRandomBytes(1 << 20);
    int port =
        startServer(
            socket -> {
              for (; sent.get() < 64; sent.incrementAndGet()) {
                socket.getOutputStream().write(block);
              }
            });
    SpdyClient client =
        closeAfterTest(
            new SpdyClient(server.createPortForwardUrl("p", List.of(), HOST_NAMESPACE), SPDY));
    StreamPair pair = client.forwardPort(port);
    awaitStableCount(sent);

    assertThat(sent.get()).isLessThan(64);
    assertThat(getBufferBytesSinceStart()).isLessThan(4 << 20);
    client.startReading();
    assertThat(pair.data().awaitBytes()).hasSize(64 << 20).endsWith(block);
  }

  @Test
  void stalledConnectionThatBlocksOthersIsReset() throws Exception {
    restartServer(new Limits(LONG_TIMEOUT, LONG_TIMEOUT, LONG_TIMEOUT, Duration.ofMillis(400)));
    CountDownLatch testFinished = new CountDownLatch(1);
    closeAfterTest(testFinished::countDown);
    SpdyClient client = connect(SPDY);
    StreamPair otherConnection = client.forwardPort(startEchoServer());
    StreamPair stalled = client.forwardPort(startServer(_ -> testFinished.await()));

    stalled.data().write(new byte[32 << 20]);

    assertEchoes(otherConnection);
    assertThat(stalled.data().reset).isTrue();
    assertThat(getLog()).contains("the pod did not read");
  }

  @Test
  void stalledSoleConnectionLosesNoData() throws Exception {
    restartServer(new Limits(LONG_TIMEOUT, LONG_TIMEOUT, LONG_TIMEOUT, Duration.ofMillis(20)));
    CountDownLatch startReading = new CountDownLatch(1);
    CompletableFuture<Long> received = new CompletableFuture<>();
    int port =
        startServer(
            socket -> {
              startReading.await();
              received.complete(
                  socket.getInputStream().transferTo(OutputStream.nullOutputStream()));
            });
    StreamPair pair = connect(SPDY).forwardPort(port);
    AtomicLong sent = new AtomicLong();
    Thread.startVirtualThread(
        () -> {
          for (; sent.get() < 64; sent.incrementAndGet()) {
            pair.data().write(new byte[1 << 20]);
          }
          pair.data().closeOutput();
        });
    awaitStableCount(sent);

    assertThat(getBufferBytesSinceStart()).isLessThan(12 << 20);
    startReading.countDown();
    assertThat(received.get()).isEqualTo(64 << 20);
  }

  @Test
  void streamsOverLimitAreRejectedAndUnpairedStreamsExpire() throws Exception {
    SpdyClient client = connect(SPDY);
    StreamPair otherConnection = client.forwardPort(startEchoServer());
    SpdyClient.SpdyStream last = null;
    for (int i = 2; i <= Limits.MAX_STREAMS; i++) {
      last = client.openStream("error", "port", "1", "requestid", "unpaired" + i);
    }
    SpdyClient.SpdyStream rejected = last;
    await().until(() -> rejected.reset);
    assertThat(rejected.accepted).isFalse();
    assertEchoes(otherConnection);

    restartServer(new Limits(LONG_TIMEOUT, Duration.ofSeconds(1), LONG_TIMEOUT, LONG_TIMEOUT));
    SpdyClient.SpdyStream unpaired =
        connect(SPDY).openStream("data", "port", "1", "requestid", "0");
    await().until(() -> unpaired.reset);
  }
}

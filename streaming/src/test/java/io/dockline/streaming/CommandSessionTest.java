package io.dockline.streaming;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.dockline.streaming.client.SpdyClient;
import io.dockline.streaming.client.WebSocketClient;
import io.netty.handler.codec.spdy.DefaultSpdyPingFrame;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CommandSessionTest extends ServerTestBase {
  private static final String EXIT_42 = "command terminated with non-zero exit code 42";
  private static final String JSON_42 =
      """
      {"metadata":{},"status":"Failure","message":"%s","reason":"NonZeroExitCode",\
      "details":{"causes":[{"reason":"ExitCode","message":"42"}]}}"""
          .formatted(EXIT_42);

  private SpdyClient connectSpdy(Stdio stdio, EchoCommand command, String protocol)
      throws Exception {
    return closeAfterTest(SpdyClient.connect(server.createExecUrl("c", stdio, command), protocol));
  }

  private WebSocketClient connectWebSocket(Stdio stdio, EchoCommand command, String protocol)
      throws Exception {
    return closeAfterTest(new WebSocketClient(server.createExecUrl("c", stdio, command), protocol));
  }

  @ParameterizedTest
  @ValueSource(strings = {"channel.k8s.io", "v2.channel.k8s.io", "v3.channel.k8s.io", V4, V5})
  void execOverSpdyRelaysAllStreamsAndExitCode(String protocol) throws Exception {
    SpdyClient client = connectSpdy(PIPE_STDIO, new EchoCommand(42), protocol);
    SpdyClient.SpdyStream error = client.openStream("error");
    SpdyClient.SpdyStream stdin = client.openStream("stdin");
    byte[] input = createRandomBytes(1 << 20);
    stdin.write(Arrays.copyOf(input, 100));
    SpdyClient.SpdyStream stdout = client.openStream("stdout");
    SpdyClient.SpdyStream stderr = client.openStream("stderr");
    stdin.write(Arrays.copyOfRange(input, 100, input.length));
    stdin.closeOutput();

    assertThat(stdout.awaitBytes()).isEqualTo(input);
    assertThat(stderr.awaitText()).isEqualTo("bye");
    assertThat(error.awaitText()).isEqualTo(protocol.matches("v[45].*") ? JSON_42 : EXIT_42);
    assertThat(stdin.awaitBytes()).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {"", "channel.k8s.io", "base64.channel.k8s.io", V4, "v4.base64.channel.k8s.io", V5})
  void execOverWebSocketRelaysAllStreamsAndExitCode(String protocol) throws Exception {
    EchoCommand command = new EchoCommand(42);
    WebSocketClient client = connectWebSocket(PIPE_STDIO, command, protocol);
    await().until(() -> client.channelOrder.equals(List.of(1)));
    byte[] input = createRandomBytes(300_001);
    client.sendMessage(0, input);
    await().until(() -> client.getBytes(1).length == input.length);
    command.runOnEventLoop(_ -> command.closeStdin());

    assertThat(client.closeCode.get()).isEqualTo(1000);
    assertThat(client.getBytes(1)).isEqualTo(input);
    assertThat(client.getText(2)).isEqualTo("bye");
    assertThat(client.getText(3)).isEqualTo(protocol.startsWith("v") ? JSON_42 : EXIT_42);
    assertThat(client.channelOrder.getLast()).isEqualTo(3);
    await().until(() -> server.getOpenSessionCount() == 0);
  }

  @Test
  void closeSignalClosesStdin() throws Exception {
    WebSocketClient client = connectWebSocket(PIPE_STDIO, new EchoCommand(0), V5);
    client.sendMessage(0, "hello".getBytes(UTF_8));
    client.sendMessage(255, new byte[] {0});

    client.closeCode.get();
    assertThat(client.getText(1)).isEqualTo("hello");
    assertThat(client.getText(3)).isEqualTo("{\"metadata\":{},\"status\":\"Success\"}");
  }

  @Test
  void finishWithErrorEscapesMessageInJsonStatus() throws Exception {
    EchoCommand command = new EchoCommand(0);
    WebSocketClient client = connectWebSocket(PIPE_STDIO, command, V4);
    command.runOnEventLoop(session -> session.finishWithError("no \"x\"\n"));

    client.closeCode.get();
    assertThat(client.getText(3))
        .contains("\"status\":\"Failure\",\"message\":\"no \\\"x\\\"\\n\"");
    assertThat(client.getText(1)).isEmpty();
  }

  @Test
  void disconnectWithErrorClosesConnectionOfClientThatDoesNotRead() throws Exception {
    restartServer(new Limits(LONG_TIMEOUT, LONG_TIMEOUT, LONG_TIMEOUT, Duration.ofMillis(50)));
    EchoCommand command = new EchoCommand(0);
    SpdyClient client =
        closeAfterTest(new SpdyClient(server.createAttachUrl("c", PIPE_STDIO, command), V4));
    List.of("error", "stdin", "stdout", "stderr").forEach(client::openStream);

    command.runOnEventLoop(session -> session.disconnectWithError("stalled"));

    await().until(() -> server.getOpenSessionCount() == 0);
    assertThat(getLog()).contains("attach c: disconnecting: stalled");
  }

  @Test
  void unrequestedOutputIsDiscarded() throws Exception {
    WebSocketClient client =
        connectWebSocket(new Stdio(true, false, true, false), new EchoCommand(0), V5);
    client.sendMessage(0, new byte[] {1});
    client.sendMessage(255, new byte[] {0});

    client.closeCode.get();
    assertThat(client.channelOrder).containsExactly(2, 2, 3);
  }

  @Test
  void initialAndLaterTerminalSizesReachCommand() throws Exception {
    EchoCommand command = new EchoCommand(0);
    SpdyClient client = connectSpdy(TTY_STDIO, command, V4);
    SpdyClient.SpdyStream resize = client.openStream("resize");
    resize.write("{\"Width\":120,\"Height\":40}\n{\"Wid");
    List.of("error", "stdin", "stdout").forEach(client::openStream);
    resize.write("th\":80,\"Height\":24}");

    await().until(() -> command.sizes.equals(List.of(new TerminalSize(80, 24))));
    assertThat(command.initialSize).isEqualTo(new TerminalSize(120, 40));
  }

  @ParameterizedTest
  @ValueSource(strings = {"v2.channel.k8s.io", V4})
  void ttyWithoutInitialSizeStartsCommand(String protocol) throws Exception {
    EchoCommand command = new EchoCommand(0);
    SpdyClient client = connectSpdy(TTY_STDIO, command, protocol);
    List.of("error", "stdin", "stdout").forEach(client::openStream);
    if (protocol.equals(V4)) {
      client.openStream("resize");
    }

    await().until(() -> command.started);
    assertThat(command.initialSize).isNull();
  }

  @Test
  void spdyConnectionClosesOnlyAfterFinalPingResponse() throws Exception {
    SpdyClient client = connectSpdy(new Stdio(true, false, false, false), new EchoCommand(0), V4);
    client.openStream("error");
    client.openStream("stdin").closeOutput();
    await().until(() -> client.pings.size() == 1);
    client.sendFrame(new DefaultSpdyPingFrame(7));
    await().until(() -> client.pings.contains(7));

    client.sendFrame(new DefaultSpdyPingFrame(client.pings.getFirst()));
    client.closed.get();
  }

  @Test
  void streamResetIsTreatedAsClientDisconnect() throws Exception {
    EchoCommand command = new EchoCommand(0);
    SpdyClient client = connectSpdy(new Stdio(true, false, false, false), command, V4);
    SpdyClient.SpdyStream error = client.openStream("error");
    client.openStream("stdin").abort();

    client.closed.get();
    await().until(() -> command.ended);
    assertThat(error.received.size()).isZero();
  }

  @Test
  void slowClientAppliesBackPressureOnlyToItsSession() throws Exception {
    SpdyClient client =
        closeAfterTest(
            new SpdyClient(server.createExecUrl("c", PIPE_STDIO, new EchoCommand(0)), V4));
    List.of("error", "stderr").forEach(client::openStream);
    SpdyClient.SpdyStream stdout = client.openStream("stdout");
    SpdyClient.SpdyStream stdin = client.openStream("stdin");
    AtomicLong sent = new AtomicLong();
    byte[] block = createRandomBytes(1 << 20);
    Thread.startVirtualThread(
        () -> {
          for (; sent.get() < 64; sent.incrementAndGet()) {
            stdin.write(block);
          }
          stdin.closeOutput();
        });
    awaitStableCount(sent);

    assertThat(sent.get()).isLessThan(64);
    assertThat(getBufferBytesSinceStart()).isLessThan(4 << 20);
    closeSignalClosesStdin();
    client.startReading();
    assertThat(stdout.awaitBytes()).hasSize(64 << 20).endsWith(block);
  }

  @Test
  void suspendedReadSendsHeartbeatsAndDetectsDisconnect() throws Exception {
    EchoCommand command = new EchoCommand(0);
    WebSocketClient client = connectWebSocket(PIPE_STDIO, command, V5);
    client.socket.sendPing(ByteBuffer.allocate(1));
    await().until(() -> client.pongCount.get() == 1);
    CountDownLatch stdinBlocked = new CountDownLatch(1);
    command.runOnEventLoop(
        session -> {
          session.setStdinWritable(false);
          stdinBlocked.countDown();
        });
    stdinBlocked.await();
    client.sendMessage(0, createRandomBytes(100_000));

    await().until(() -> client.pongCount.get() == 2);
    client.close();
    await().until(() -> command.ended);
  }
}

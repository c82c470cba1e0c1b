package io.dockline.streaming;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.dockline.streaming.client.RawHttpConnection;
import io.dockline.streaming.client.SpdyClient;
import io.dockline.streaming.client.WebSocketClient;
import io.netty.channel.embedded.EmbeddedChannel;
import io.netty.handler.codec.spdy.SpdyFrame;
import java.io.ByteArrayOutputStream;
import java.net.SocketException;
import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Each violation closes only its own connection, and logs the reason. */
class ProtocolViolationTest extends ServerTestBase {
  private void assertConnectionClosed(String url, String[] headers, byte[] bytes, String reason)
      throws Exception {
    WebSocketClient otherClient =
        closeAfterTest(
            new WebSocketClient(server.createExecUrl("other", PIPE_STDIO, new EchoCommand(0)), V5));
    RawHttpConnection http = closeAfterTest(new RawHttpConnection(url));
    http.sendRequest("GET", url, headers);
    http.write(bytes);
    http.awaitClose();

    assertThat(getLog()).contains("subject: closed the connection: ").contains(reason);
    otherClient.sendMessage(0, new byte[] {'x'});
    await().until(() -> otherClient.getText(1).equals("x"));
  }

  private String createExecUrl() throws TooManyTokensException {
    return server.createExecUrl("subject", TTY_STDIO, new EchoCommand(0));
  }

  private static byte[] encodeFrames(SpdyFrame... frames) {
    EmbeddedChannel codec = SpdyClient.createCodec();
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    for (SpdyFrame frame : frames) {
      bytes.writeBytes(SpdyClient.encodeFrame(codec, frame));
    }
    return bytes.toByteArray();
  }

  @ParameterizedTest
  @CsvSource({
    "8002000600000004, not of SPDY version 3",
    "8003000100002001, longer than 8192 bytes",
    "0000000000000001, has stream ID 0",
    "800300060000000100, invalid frame",
    "800300010000000e00000001000000000000ffffffff, ProtocolException"
  })
  void malformedSpdyFrameClosesConnection(String hex, String reason) throws Exception {
    assertConnectionClosed(
        createExecUrl(),
        RawHttpConnection.getSpdyHeaders(V4),
        HexFormat.of().parseHex(hex),
        reason);
  }

  @Test
  void oversizedInflatedHeadersCloseConnection() throws Exception {
    byte[] bytes = encodeFrames(SpdyClient.createSynStream(1, "streamtype", "x".repeat(60_000)));
    assertConnectionClosed(
        createExecUrl(),
        RawHttpConnection.getSpdyHeaders(V4),
        bytes,
        "inflate to more than 16384 bytes");
  }

  @ParameterizedTest
  @CsvSource({
    "1, stdin, expected an odd number above 1",
    "4, stdin, expected an odd number above 1",
    "3, error, duplicate streamtype",
    "3, x, unknown streamtype"
  })
  void invalidSecondStreamClosesConnection(int id, String type, String reason) throws Exception {
    byte[] bytes =
        encodeFrames(
            SpdyClient.createSynStream(1, "streamtype", "error"),
            SpdyClient.createSynStream(id, "streamtype", type));
    assertConnectionClosed(createExecUrl(), RawHttpConnection.getSpdyHeaders(V4), bytes, reason);
  }

  @ParameterizedTest
  @ValueSource(strings = {"0", "65536", "-1", "http", "99999999999"})
  void invalidPortClosesConnection(String port) throws Exception {
    assertConnectionClosed(
        server.createPortForwardUrl("subject", List.of(), HOST_NAMESPACE),
        RawHttpConnection.getSpdyHeaders("portforward.k8s.io"),
        encodeFrames(SpdyClient.createSynStream(1, "streamtype", "data", "port", port)),
        "expected a number from 1 to 65535");
  }

  @ParameterizedTest
  @CsvSource({
    "v5.channel.k8s.io, 82ff0000000001000001, Max frame length",
    "v5.channel.k8s.io, 820100, not masked",
    "v5.channel.k8s.io, 82810000000005, channel 5",
    "v5.channel.k8s.io, 828100000000ff, close signal",
    "v4.channel.k8s.io, 828200000000ff00, channel 255",
    "v5.channel.k8s.io, 828200000000047d, resize message is not valid JSON",
    "v4.base64.channel.k8s.io, 8183000000003021ff, base64"
  })
  void malformedWebSocketFrameClosesConnection(String protocol, String hex, String reason)
      throws Exception {
    assertConnectionClosed(
        createExecUrl(),
        RawHttpConnection.getWebSocketHeaders(protocol),
        HexFormat.of().parseHex(hex),
        reason);
  }

  @Test
  void unreadPongsOverLimitCloseConnection() throws Exception {
    String url = createExecUrl();
    RawHttpConnection http = closeAfterTest(new RawHttpConnection(url));
    http.sendRequest("GET", url, RawHttpConnection.getWebSocketHeaders(V5));
    byte[] ping = RawHttpConnection.encodeWebSocketFrame(9, new byte[125]);

    assertThatThrownBy(
            () -> {
              for (int i = 0; i < 1_000_000; i++) {
                http.write(ping);
              }
            })
        .isInstanceOf(SocketException.class);
    assertThat(getLog()).contains("control frames are unread");
  }

  @Test
  void setupTimeoutClosesConnection() throws Exception {
    restartServer(new Limits(LONG_TIMEOUT, Duration.ofSeconds(1), LONG_TIMEOUT, LONG_TIMEOUT));
    RawHttpConnection idleClient = closeAfterTest(new RawHttpConnection(createExecUrl()));
    assertConnectionClosed(
        createExecUrl(),
        RawHttpConnection.getSpdyHeaders(V4),
        new byte[0],
        "did not open the streams");
    idleClient.awaitClose();
  }

  @Test
  void idleTimeoutClosesConnection() throws Exception {
    restartServer(new Limits(LONG_TIMEOUT, LONG_TIMEOUT, Duration.ofMillis(200), LONG_TIMEOUT));
    String url = createExecUrl();
    RawHttpConnection http = closeAfterTest(new RawHttpConnection(url));
    http.sendRequest("GET", url, RawHttpConnection.getWebSocketHeaders(V5));
    http.awaitClose();
    assertThat(getLog()).contains("no traffic for");
  }
}

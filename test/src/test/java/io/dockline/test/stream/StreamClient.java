package io.dockline.test.stream;

import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.api.v1.AttachRequest;
import io.dockline.api.v1.ExecRequest;
import io.dockline.streaming.client.SpdyClient;
import io.dockline.streaming.client.WebSocketClient;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.PodContainer;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/**
 * The client of an exec or attach session. A {@code streams} parameter has one letter per stream: i
 * for stdin, o for stdout, e for stderr and t for a TTY.
 */
abstract class StreamClient implements AutoCloseable {
  private static final int STDIN = 0;
  private static final int STDOUT = 1;
  private static final int STDERR = 2;
  private static final int STATUS = 3;
  private static final int RESIZE = 4;

  enum Transport {
    SPDY,
    WEBSOCKET;

    StreamClient exec(PodContainer container, String streams, String script) {
      return connect(createExecUrl(container, streams, "sh", "-c", script), streams);
    }

    StreamClient attach(PodContainer container, String streams) {
      return connect(createAttachUrl(container, streams), streams);
    }

    StreamClient connect(String url, String streams) {
      return this == SPDY ? new Spdy(url, streams).startReading() : new WebSocket(url);
    }
  }

  static String createExecUrl(PodContainer container, String streams, String... command) {
    ExecRequest.Builder request =
        ExecRequest.newBuilder()
            .setContainerId(container.id())
            .addAllCmd(List.of(command))
            .setStdin(streams.contains("i"))
            .setStdout(streams.contains("o"))
            .setStderr(streams.contains("e"))
            .setTty(streams.contains("t"));
    return container.cri().getRuntimeService().exec(request.build()).getUrl();
  }

  static String createAttachUrl(PodContainer container, String streams) {
    AttachRequest.Builder request =
        AttachRequest.newBuilder()
            .setContainerId(container.id())
            .setStdin(streams.contains("i"))
            .setStdout(streams.contains("o"))
            .setStderr(streams.contains("e"))
            .setTty(streams.contains("t"));
    return container.cri().getRuntimeService().attach(request.build()).getUrl();
  }

  abstract void sendBytes(int channel, byte[] bytes);

  abstract byte[] getReceivedBytes(int channel);

  abstract void awaitSessionEnd();

  abstract StreamClient closeStdin();

  /** Closes the socket without a closing handshake. */
  @Override
  public abstract void close();

  StreamClient writeStdin(byte[] bytes) {
    sendBytes(STDIN, bytes);
    return this;
  }

  StreamClient writeStdin(String text) {
    return writeStdin(text.getBytes(UTF_8));
  }

  StreamClient resizeTerminal(int width, int height) {
    sendBytes(RESIZE, "{\"Width\":%d,\"Height\":%d}".formatted(width, height).getBytes(UTF_8));
    return this;
  }

  String getStdout() {
    return new String(getReceivedBytes(STDOUT), UTF_8);
  }

  String getStderr() {
    return new String(getReceivedBytes(STDERR), UTF_8);
  }

  StreamClient awaitOutput(String text) {
    await().untilAsserted(() -> assertThat(getStdout()).contains(text));
    return this;
  }

  /** Waits for the end of the session, and returns the Status from the error stream. */
  JsonNode awaitStatus() {
    awaitSessionEnd();
    close();
    return Json.parse(new String(getReceivedBytes(STATUS), UTF_8));
  }

  int awaitExitCode() {
    JsonNode status = awaitStatus();
    if (status.path("status").asText().equals("Success")) {
      return 0;
    }
    assertThat(status.path("reason").asText()).as("%s", status).isEqualTo("NonZeroExitCode");
    return status.at("/details/causes/0/message").asInt();
  }

  static final class Spdy extends StreamClient {
    private final SpdyClient client;
    private final Map<Integer, SpdyClient.SpdyStream> streamsByChannel = new HashMap<>();

    /** Reads nothing until {@link #startReading}. */
    Spdy(String url, String streams) {
      client = callUnchecked(() -> new SpdyClient(url, "v4.channel.k8s.io"));
      List<String> types = List.of("stdin", "stdout", "stderr", "error", "resize");
      for (char letter : ("!" + streams).toCharArray()) {
        int channel = "ioe!t".indexOf(letter);
        streamsByChannel.put(channel, client.openStream(types.get(channel)));
      }
    }

    Spdy startReading() {
      client.startReading();
      return this;
    }

    /** Whether the server has closed or reset the connection. */
    boolean isClosed() {
      return client.closed.isDone();
    }

    @Override
    void sendBytes(int channel, byte[] bytes) {
      streamsByChannel.get(channel).write(bytes);
    }

    @Override
    byte[] getReceivedBytes(int channel) {
      return streamsByChannel.containsKey(channel)
          ? streamsByChannel.get(channel).received.toByteArray()
          : new byte[0];
    }

    @Override
    void awaitSessionEnd() {
      streamsByChannel.values().forEach(SpdyClient.SpdyStream::awaitBytes);
    }

    @Override
    StreamClient closeStdin() {
      streamsByChannel.get(STDIN).closeOutput();
      return this;
    }

    @Override
    public void close() {
      client.close();
    }
  }

  private static final class WebSocket extends StreamClient {
    private static final int CLOSE_SIGNAL = 255;

    private final WebSocketClient client;

    WebSocket(String url) {
      client = new WebSocketClient(url, "v5.channel.k8s.io");
    }

    @Override
    void sendBytes(int channel, byte[] bytes) {
      client.sendMessage(channel, bytes);
    }

    @Override
    byte[] getReceivedBytes(int channel) {
      return client.getBytes(channel);
    }

    @Override
    void awaitSessionEnd() {
      callUnchecked(() -> client.closeCode.get(5, TimeUnit.MINUTES));
    }

    @Override
    StreamClient closeStdin() {
      sendBytes(CLOSE_SIGNAL, new byte[] {STDIN});
      return this;
    }

    @Override
    public void close() {
      client.close();
    }
  }
}

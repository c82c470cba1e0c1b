package io.dockline.streaming.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.ByteArrayOutputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.WebSocket;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;

/** The channel protocols over the JDK's WebSocket client. */
public final class WebSocketClient implements WebSocket.Listener, AutoCloseable {
  private static final HttpClient HTTP = HttpClient.newHttpClient();

  public final List<Integer> channelOrder = new CopyOnWriteArrayList<>();
  public final CompletableFuture<Integer> closeCode = new CompletableFuture<>();
  public final AtomicInteger pongCount = new AtomicInteger();
  public final WebSocket socket;
  private final Map<Integer, ByteArrayOutputStream> channels = new ConcurrentHashMap<>();
  private final ByteArrayOutputStream message = new ByteArrayOutputStream();
  private final boolean base64;

  public WebSocketClient(String url, String protocol) {
    base64 = protocol.contains("base64");
    WebSocket.Builder builder = HTTP.newWebSocketBuilder();
    if (!protocol.isEmpty()) {
      builder.subprotocols(protocol);
    }
    socket = builder.buildAsync(URI.create(url.replace("http:", "ws:")), this).join();
    assertThat(socket.getSubprotocol()).isEqualTo(protocol);
  }

  public void sendMessage(int channel, byte[] data) {
    if (base64) {
      socket
          .sendText((char) ('0' + channel) + Base64.getEncoder().encodeToString(data), true)
          .join();
    } else {
      sendBinary(ByteBuffer.allocate(data.length + 1).put((byte) channel).put(data).array());
    }
  }

  public void sendBinary(byte[] bytes) {
    socket.sendBinary(ByteBuffer.wrap(bytes), true).join();
  }

  public byte[] getBytes(int channel) {
    return getChannelBuffer(channel).toByteArray();
  }

  public String getText(int channel) {
    return getChannelBuffer(channel).toString(UTF_8);
  }

  private ByteArrayOutputStream getChannelBuffer(int channel) {
    return channels.computeIfAbsent(channel, _ -> new ByteArrayOutputStream());
  }

  private void dispatchMessage(byte[] message) {
    int channel = base64 ? message[0] - '0' : message[0];
    byte[] data = Arrays.copyOfRange(message, 1, message.length);
    getChannelBuffer(channel).writeBytes(base64 ? Base64.getDecoder().decode(data) : data);
    channelOrder.add(channel);
  }

  private CompletionStage<?> appendFragment(WebSocket webSocket, byte[] fragment, boolean last) {
    message.writeBytes(fragment);
    if (last) {
      dispatchMessage(message.toByteArray());
      message.reset();
    }
    webSocket.request(1);
    return null;
  }

  @Override
  public CompletionStage<?> onBinary(WebSocket webSocket, ByteBuffer data, boolean last) {
    assertThat(base64).isFalse();
    byte[] fragment = new byte[data.remaining()];
    data.get(fragment);
    return appendFragment(webSocket, fragment, last);
  }

  @Override
  public CompletionStage<?> onText(WebSocket webSocket, CharSequence data, boolean last) {
    assertThat(base64).isTrue();
    return appendFragment(webSocket, data.toString().getBytes(UTF_8), last);
  }

  @Override
  public CompletionStage<?> onPong(WebSocket webSocket, ByteBuffer data) {
    pongCount.incrementAndGet();
    webSocket.request(1);
    return null;
  }

  @Override
  public CompletionStage<?> onClose(WebSocket webSocket, int code, String reason) {
    closeCode.complete(code);
    return null;
  }

  @Override
  public void onError(WebSocket webSocket, Throwable error) {
    closeCode.completeExceptionally(error);
  }

  @Override
  public void close() {
    socket.abort();
  }
}

package io.dockline.streaming;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.handler.codec.http.websocketx.BinaryWebSocketFrame;
import io.netty.handler.codec.http.websocketx.CloseWebSocketFrame;
import io.netty.handler.codec.http.websocketx.PongWebSocketFrame;
import io.netty.handler.codec.http.websocketx.TextWebSocketFrame;
import io.netty.handler.codec.http.websocketx.WebSocketCloseStatus;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;

/** Kubernetes' WebSocket channel protocol: each message starts with its channel index. */
@SuppressWarnings("FutureReturnValueIgnored")
final class WebSocketTransport extends Transport {
  private static final int CLOSE_SIGNAL = 255;
  private static final List<String> COMMAND_CHANNELS =
      List.of("stdin", "stdout", "stderr", "error", "resize");

  private final List<WebSocketChannel> channels = new ArrayList<>();
  private final StreamRequest request;
  private final boolean base64;
  private final boolean hasCloseSignal;

  WebSocketTransport(Channel channel, StreamRequest request, Protocol protocol) {
    super(channel, request);
    this.request = request;
    base64 = protocol.framing() == Protocol.Framing.BASE64;
    hasCloseSignal = protocol.version() >= 5;
  }

  @Override
  void openInitialStreams(Session session) {
    switch (request) {
      case StreamRequest.RemoteCommand remoteCommand -> {
        // An empty message on the first output channel tells the client that the session is ready.
        String firstOutput =
            remoteCommand.stdio().stdout()
                ? "stdout"
                : remoteCommand.stdio().stderr() ? "stderr" : "error";
        sendMessage(COMMAND_CHANNELS.indexOf(firstOutput), Unpooled.EMPTY_BUFFER);
        COMMAND_CHANNELS.forEach(type -> openChannel(session, MultiplexedStream.Headers.of(type)));
      }
      case StreamRequest.PortForward portForward -> {
        for (int port : portForward.ports()) {
          String requestId = Integer.toString(channels.size());
          for (String type : List.of("data", "error")) {
            sendMessage(channels.size(), getChannel().alloc().ioBuffer(2).writeShortLE(port));
            openChannel(
                session, new MultiplexedStream.Headers(type, requestId, Integer.toString(port)));
          }
        }
      }
    }
    flush();
  }

  private void openChannel(Session session, MultiplexedStream.Headers headers) {
    WebSocketChannel webSocketChannel = new WebSocketChannel(channels.size());
    channels.add(webSocketChannel);
    webSocketChannel.listener = session.onStreamOpened(webSocketChannel, headers);
  }

  @Override
  void handleFrame(Session session, Object frame) {
    ByteBuf message = (ByteBuf) frame;
    if (!message.isReadable()) {
      return;
    }
    int channelIndex = message.readUnsignedByte() - (base64 ? '0' : 0);
    if (hasCloseSignal && channelIndex == CLOSE_SIGNAL) {
      if (message.readableBytes() != 1) {
        throw new ProtocolViolationException(
            "a close signal has %d payload bytes, expected 1".formatted(message.readableBytes()));
      }
      getWebSocketChannel(message.readUnsignedByte()).receiveEof();
    } else {
      WebSocketChannel webSocketChannel = getWebSocketChannel(channelIndex);
      if (webSocketChannel.inputOpen && message.isReadable()) {
        ByteBuf data = base64 ? decodeBase64(message) : message.retain();
        // Base64 text that has only line breaks decodes to the shared empty buffer.
        if (data.isReadable()) {
          webSocketChannel.listener.onData(data);
        }
      }
    }
  }

  private WebSocketChannel getWebSocketChannel(int channelIndex) {
    if (channelIndex < 0 || channelIndex >= channels.size()) {
      throw new ProtocolViolationException(
          "a message is for channel %d, expected 0 to %d"
              .formatted(channelIndex, channels.size() - 1));
    }
    return channels.get(channelIndex);
  }

  private static ByteBuf decodeBase64(ByteBuf text) {
    try {
      // Line breaks are ignored, because clients rely on Go's decoder doing so.
      return Unpooled.wrappedBuffer(
          Base64.getDecoder()
              .decode(text.toString(ISO_8859_1).replace("\r", "").replace("\n", "")));
    } catch (IllegalArgumentException e) {
      throw new ProtocolViolationException("a message is not valid base64");
    }
  }

  private void sendMessage(int channelIndex, ByteBuf data) {
    ByteBuf prefix = getChannel().alloc().ioBuffer(1).writeByte(channelIndex + (base64 ? '0' : 0));
    if (base64) {
      prefix.writeBytes(Base64.getEncoder().encode(ByteBufUtil.getBytes(data)));
      data.release();
      getChannel().write(new TextWebSocketFrame(prefix), getChannel().voidPromise());
    } else {
      getChannel()
          .write(new BinaryWebSocketFrame(prependHeader(prefix, data)), getChannel().voidPromise());
    }
  }

  @Override
  void sendHeartbeat() {
    getChannel().writeAndFlush(new PongWebSocketFrame());
  }

  @Override
  void closeGracefully() {
    WebSocketMessageHandler.sendCloseFrame(
        getChannel().pipeline(), new CloseWebSocketFrame(WebSocketCloseStatus.NORMAL_CLOSURE, ""));
  }

  /** A server cannot close a single channel; the Close frame ends them all. */
  private final class WebSocketChannel implements MultiplexedStream {
    private final int index;
    private Listener listener = ByteBuf::release;
    private boolean inputOpen = true;

    WebSocketChannel(int channelIndex) {
      this.index = channelIndex;
    }

    void receiveEof() {
      if (inputOpen) {
        inputOpen = false;
        listener.onEof();
      }
    }

    @Override
    public void write(ByteBuf data) {
      sendMessage(index, data);
    }

    @Override
    public void closeOutput() {}

    @Override
    public void reset() {
      inputOpen = false;
    }
  }
}

package io.dockline.streaming;

import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelPipeline;
import io.netty.handler.codec.http.websocketx.CloseWebSocketFrame;
import io.netty.handler.codec.http.websocketx.PingWebSocketFrame;
import io.netty.handler.codec.http.websocketx.PongWebSocketFrame;
import io.netty.handler.codec.http.websocketx.WebSocket13FrameDecoder;
import io.netty.handler.codec.http.websocketx.WebSocket13FrameEncoder;
import io.netty.handler.codec.http.websocketx.WebSocketDecoderConfig;
import io.netty.handler.codec.http.websocketx.WebSocketFrame;
import io.netty.handler.codec.http.websocketx.WebSocketFrameAggregator;

/** Responds to WebSocket control frames, and forwards the payload of each complete message. */
@SuppressWarnings("FutureReturnValueIgnored")
final class WebSocketMessageHandler extends ChannelInboundHandlerAdapter {
  private final ControlFrameWriter controlFrameWriter = new ControlFrameWriter();
  private boolean closeSent;

  static void addToPipeline(ChannelPipeline pipeline) {
    WebSocketDecoderConfig config =
        WebSocketDecoderConfig.newBuilder()
            .maxFramePayloadLength(Limits.MAX_MESSAGE_BYTES)
            // Transport closes the connection, after it has logged the reason.
            .closeOnProtocolViolation(false)
            .build();
    pipeline.addLast(
        new WebSocket13FrameEncoder(false),
        new WebSocket13FrameDecoder(config),
        new WebSocketFrameAggregator(Limits.MAX_MESSAGE_BYTES),
        new WebSocketMessageHandler());
  }

  /** Begins the closing handshake. The connection closes on the client's Close frame. */
  static void sendCloseFrame(ChannelPipeline pipeline, CloseWebSocketFrame closeFrame) {
    WebSocketMessageHandler handler = pipeline.get(WebSocketMessageHandler.class);
    if (handler == null || handler.closeSent) {
      closeFrame.release();
    } else {
      handler.closeSent = true;
      pipeline.writeAndFlush(closeFrame);
    }
  }

  @Override
  public void channelRead(ChannelHandlerContext ctx, Object message) {
    ByteBuf content = ((WebSocketFrame) message).content();
    switch (message) {
      case PingWebSocketFrame _ ->
          controlFrameWriter.writeFrame(ctx, new PongWebSocketFrame(content));
      case PongWebSocketFrame _ -> content.release();
      case CloseWebSocketFrame close -> {
        if (closeSent) {
          close.release();
        } else {
          closeSent = true;
          ctx.writeAndFlush(close);
        }
        // Closes immediately, so that unread output does not keep the session open.
        ctx.close();
      }
      default -> ctx.fireChannelRead(content);
    }
  }
}

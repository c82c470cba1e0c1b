package io.dockline.streaming;

import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelOutboundHandlerAdapter;
import io.netty.channel.ChannelPromise;
import io.netty.handler.codec.http.websocketx.BinaryWebSocketFrame;

/** Wraps outbound SPDY in binary messages. {@link WebSocketMessageHandler} unwraps inbound ones. */
@SuppressWarnings("FutureReturnValueIgnored")
final class WebSocketTunnelEncoder extends ChannelOutboundHandlerAdapter {
  @Override
  public void write(ChannelHandlerContext ctx, Object message, ChannelPromise promise) {
    ctx.write(new BinaryWebSocketFrame((ByteBuf) message), promise);
  }
}

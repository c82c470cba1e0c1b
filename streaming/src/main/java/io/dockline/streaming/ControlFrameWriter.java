package io.dockline.streaming;

import io.netty.channel.ChannelHandlerContext;
import io.netty.util.ReferenceCountUtil;

/** Writes responses to control frames. Back-pressure does not limit these, so a count does. */
final class ControlFrameWriter {
  private int unsentFrameCount;

  void writeFrame(ChannelHandlerContext ctx, Object frame) {
    if (++unsentFrameCount > Limits.MAX_UNSENT_CONTROL_FRAMES) {
      ReferenceCountUtil.release(frame);
      throw new ProtocolViolationException(
          "more than %d control frames are unread".formatted(Limits.MAX_UNSENT_CONTROL_FRAMES));
    }
    ctx.writeAndFlush(frame).addListener(_ -> unsentFrameCount--);
  }
}

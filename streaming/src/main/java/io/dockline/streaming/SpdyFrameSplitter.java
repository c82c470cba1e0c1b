package io.dockline.streaming;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.handler.codec.spdy.DefaultSpdyDataFrame;

/**
 * Splits a SPDY byte stream in front of Netty's {@code SpdyFrameCodec}, which would copy all data
 * and accept control frames of any size. Data is forwarded in {@link DefaultSpdyDataFrame}s as it
 * arrives, and control frames as bytes. See
 * https://github.com/netty/netty/blob/030d9fd22789b3c15ee8ef13210b823c0714974f/codec-http/src/main/java/io/netty/handler/codec/spdy/SpdyFrameDecoder.java
 */
final class SpdyFrameSplitter extends ChannelInboundHandlerAdapter {
  static final int HEADER_BYTES = 8;
  static final int FIN = 1 << 24;
  private static final int LENGTH_MASK = FIN - 1;
  private static final int CONTROL_VERSION_3 = 0x8003;

  /** Shorter payloads are copied, so that a few queued bytes do not retain a whole read buffer. */
  private static final int MIN_SLICE_BYTES = 8 << 10;

  private long header;
  private int headerBytesRead;
  private int remainingPayloadBytes;
  private boolean failed;

  @Override
  public void channelRead(ChannelHandlerContext ctx, Object message) {
    ByteBuf in = (ByteBuf) message;
    try {
      // Given input after the close, the codec would allocate a buffer that it never releases.
      while (in.isReadable() && !failed && ctx.channel().isActive()) {
        if (headerBytesRead < HEADER_BYTES) {
          header = header << 8 | in.readUnsignedByte();
          if (++headerBytesRead == HEADER_BYTES) {
            beginFrame(ctx);
          }
        } else {
          int length = Math.min(remainingPayloadBytes, in.readableBytes());
          forwardPayload(
              ctx, length < MIN_SLICE_BYTES ? in.readBytes(length) : in.readRetainedSlice(length));
        }
      }
    } finally {
      in.release();
    }
  }

  private void beginFrame(ChannelHandlerContext ctx) {
    remainingPayloadBytes = (int) header & LENGTH_MASK;
    if (isControl()) {
      checkProtocol(header >>> 48 == CONTROL_VERSION_3, "a frame is not of SPDY version 3");
      checkProtocol(
          remainingPayloadBytes <= Limits.MAX_CONTROL_FRAME_BYTES,
          "a control frame is longer than " + Limits.MAX_CONTROL_FRAME_BYTES + " bytes");
      ctx.fireChannelRead(ctx.alloc().buffer(HEADER_BYTES).writeLong(header));
    } else {
      checkProtocol(getStreamId() != 0, "a data frame has stream ID 0");
    }
    if (remainingPayloadBytes == 0) {
      forwardPayload(ctx, Unpooled.EMPTY_BUFFER);
    }
  }

  private void forwardPayload(ChannelHandlerContext ctx, ByteBuf payload) {
    remainingPayloadBytes -= payload.readableBytes();
    if (remainingPayloadBytes == 0) {
      headerBytesRead = 0;
    }
    boolean last = remainingPayloadBytes == 0 && (header & FIN) != 0;
    ctx.fireChannelRead(
        isControl() ? payload : new DefaultSpdyDataFrame(getStreamId(), payload).setLast(last));
  }

  private boolean isControl() {
    return header < 0;
  }

  private int getStreamId() {
    return (int) (header >>> 32);
  }

  private void checkProtocol(boolean condition, String message) {
    if (!condition) {
      failed = true;
      throw new ProtocolViolationException(message);
    }
  }
}

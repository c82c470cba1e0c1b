package io.dockline.streaming;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelPipeline;
import io.netty.handler.codec.spdy.DefaultSpdyPingFrame;
import io.netty.handler.codec.spdy.DefaultSpdyRstStreamFrame;
import io.netty.handler.codec.spdy.DefaultSpdySynReplyFrame;
import io.netty.handler.codec.spdy.SpdyDataFrame;
import io.netty.handler.codec.spdy.SpdyFrameCodec;
import io.netty.handler.codec.spdy.SpdyHeadersFrame;
import io.netty.handler.codec.spdy.SpdyPingFrame;
import io.netty.handler.codec.spdy.SpdyRstStreamFrame;
import io.netty.handler.codec.spdy.SpdyStreamStatus;
import io.netty.handler.codec.spdy.SpdySynReplyFrame;
import io.netty.handler.codec.spdy.SpdySynStreamFrame;
import io.netty.handler.codec.spdy.SpdyVersion;
import io.netty.util.collection.IntObjectHashMap;
import io.netty.util.collection.IntObjectMap;
import java.util.Objects;

/**
 * SPDY as Kubernetes uses it: the client opens every stream, and there is no flow control, so
 * windows and settings are ignored.
 */
@SuppressWarnings("FutureReturnValueIgnored")
final class SpdyTransport extends Transport {
  /** The ping IDs of a server are even. */
  private static final int HEARTBEAT_PING_ID = 2;

  private static final int FINAL_PING_ID = 4;

  private final IntObjectMap<SpdyStream> streams = new IntObjectHashMap<>();
  private final ControlFrameWriter controlFrameWriter = new ControlFrameWriter();

  /** Data frames are written from this context, which bypasses the codec. */
  private final ChannelHandlerContext rawContext;

  private int lastStreamId;
  private boolean finishing;

  private SpdyTransport(ChannelHandlerContext rawContext, StreamRequest request) {
    super(rawContext.channel(), request);
    this.rawContext = rawContext;
  }

  /** Adds the handlers that must precede the transport. */
  static SpdyTransport createWithCodec(ChannelPipeline pipeline, StreamRequest request) {
    SpdyFrameSplitter splitter = new SpdyFrameSplitter();
    pipeline.addLast(
        splitter,
        new SpdyFrameCodec(
            SpdyVersion.SPDY_3_1,
            Limits.MAX_CONTROL_FRAME_BYTES,
            Limits.MAX_INFLATED_HEADER_BYTES,
            /* compressionLevel= */ 1,
            /* windowBits= */ 15,
            /* memLevel= */ 8));
    return new SpdyTransport(pipeline.context(splitter), request);
  }

  @Override
  void openInitialStreams(Session session) {}

  @Override
  void handleFrame(Session session, Object frame) {
    if (frame instanceof SpdyHeadersFrame headers && headers.isTruncated()) {
      throw new ProtocolViolationException(
          "a stream's headers inflate to more than " + Limits.MAX_INFLATED_HEADER_BYTES + " bytes");
    }
    switch (frame) {
      case SpdyDataFrame data -> {
        SpdyStream stream = streams.get(data.streamId());
        if (stream != null) {
          stream.receiveData(data.content(), data.isLast());
        }
      }
      case SpdySynStreamFrame syn -> acceptStream(session, syn);
      case SpdyRstStreamFrame reset -> {
        SpdyStream stream = streams.remove(reset.streamId());
        if (stream != null) {
          stream.receiveReset();
        }
      }
      case SpdyPingFrame ping -> {
        if (ping.id() % 2 != 0) {
          writeControlFrame(ping);
        } else if (finishing && ping.id() == FINAL_PING_ID) {
          close();
        }
      }
      default -> {}
    }
  }

  @Override
  void sendHeartbeat() {
    getChannel().writeAndFlush(new DefaultSpdyPingFrame(HEARTBEAT_PING_ID));
  }

  @Override
  void closeGracefully() {
    finishing = true;
    getChannel().writeAndFlush(new DefaultSpdyPingFrame(FINAL_PING_ID));
  }

  private void acceptStream(Session session, SpdySynStreamFrame syn) {
    int id = syn.streamId();
    if (syn.isInvalid()) {
      throw new ProtocolViolationException("the headers of stream " + id + " are malformed");
    }
    if (id % 2 == 0 || id <= lastStreamId) {
      throw new ProtocolViolationException(
          "stream ID is %d, expected an odd number above %d".formatted(id, lastStreamId));
    }
    lastStreamId = id;
    if (streams.size() >= Limits.MAX_STREAMS) {
      logWarning(
          "rejected a stream: the limit of %d per session is reached"
              .formatted(Limits.MAX_STREAMS));
      writeControlFrame(new DefaultSpdyRstStreamFrame(id, SpdyStreamStatus.REFUSED_STREAM));
      return;
    }
    // The client discards data before SYN_REPLY, and cannot inflate a SYN_REPLY without headers.
    SpdySynReplyFrame synReply = new DefaultSpdySynReplyFrame(id);
    synReply.headers().set("status", "200");
    writeControlFrame(synReply);
    SpdyStream stream = new SpdyStream(id);
    streams.put(id, stream);
    MultiplexedStream.Headers headers =
        new MultiplexedStream.Headers(
            getHeader(syn, "streamtype"), getHeader(syn, "requestid"), getHeader(syn, "port"));
    stream.listener = session.onStreamOpened(stream, headers);
    stream.receiveData(Unpooled.EMPTY_BUFFER, syn.isLast());
  }

  private void writeControlFrame(Object frame) {
    controlFrameWriter.writeFrame(getChannel().pipeline().context(this), frame);
  }

  private static String getHeader(SpdyHeadersFrame frame, String name) {
    return Objects.requireNonNullElse(frame.headers().getAsString(name), "");
  }

  private final class SpdyStream implements MultiplexedStream {
    private final int id;
    private Listener listener = ByteBuf::release;
    private boolean outputOpen = true;
    private boolean inputOpen = true;

    SpdyStream(int id) {
      this.id = id;
    }

    void receiveData(ByteBuf data, boolean last) {
      if (inputOpen && data.isReadable()) {
        listener.onData(data.retain());
      }
      if (inputOpen && last) {
        inputOpen = false;
        removeIfClosed();
        listener.onEof();
      }
    }

    void receiveReset() {
      outputOpen = false;
      inputOpen = false;
      listener.onReset();
    }

    @Override
    public void write(ByteBuf data) {
      if (outputOpen) {
        rawContext.write(
            prependHeader(encodeFrameHeader(data.readableBytes()), data), rawContext.voidPromise());
      } else {
        data.release();
      }
    }

    @Override
    public void closeOutput() {
      if (outputOpen) {
        outputOpen = false;
        removeIfClosed();
        rawContext.write(encodeFrameHeader(SpdyFrameSplitter.FIN), rawContext.voidPromise());
      }
    }

    @Override
    public void reset() {
      if (outputOpen || inputOpen) {
        outputOpen = false;
        inputOpen = false;
        removeIfClosed();
        getChannel().write(new DefaultSpdyRstStreamFrame(id, SpdyStreamStatus.CANCEL));
      }
    }

    private ByteBuf encodeFrameHeader(int flagsAndLength) {
      return rawContext
          .alloc()
          .ioBuffer(SpdyFrameSplitter.HEADER_BYTES)
          .writeInt(id)
          .writeInt(flagsAndLength);
    }

    private void removeIfClosed() {
      if (!outputOpen && !inputOpen) {
        streams.remove(id);
      }
    }
  }
}

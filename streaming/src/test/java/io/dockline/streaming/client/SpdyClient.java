package io.dockline.streaming.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.buffer.Unpooled;
import io.netty.buffer.UnpooledByteBufAllocator;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.embedded.EmbeddedChannel;
import io.netty.handler.codec.MessageToMessageDecoder;
import io.netty.handler.codec.MessageToMessageEncoder;
import io.netty.handler.codec.http.websocketx.BinaryWebSocketFrame;
import io.netty.handler.codec.http.websocketx.WebSocket13FrameDecoder;
import io.netty.handler.codec.http.websocketx.WebSocket13FrameEncoder;
import io.netty.handler.codec.spdy.DefaultSpdyDataFrame;
import io.netty.handler.codec.spdy.DefaultSpdyRstStreamFrame;
import io.netty.handler.codec.spdy.DefaultSpdySynStreamFrame;
import io.netty.handler.codec.spdy.SpdyDataFrame;
import io.netty.handler.codec.spdy.SpdyFrame;
import io.netty.handler.codec.spdy.SpdyFrameCodec;
import io.netty.handler.codec.spdy.SpdyPingFrame;
import io.netty.handler.codec.spdy.SpdyRstStreamFrame;
import io.netty.handler.codec.spdy.SpdyStreamStatus;
import io.netty.handler.codec.spdy.SpdySynReplyFrame;
import io.netty.handler.codec.spdy.SpdySynStreamFrame;
import io.netty.handler.codec.spdy.SpdyVersion;
import java.io.ByteArrayOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;

/** A SPDY client on Netty's codecs, over a plain connection or inside a WebSocket. */
public final class SpdyClient implements AutoCloseable {
  public static final String TUNNEL = "SPDY/3.1+portforward.k8s.io";

  public record StreamPair(SpdyStream error, SpdyStream data) {}

  /** One stream, with the data that the server has sent on it. */
  public final class SpdyStream {
    public final int id;
    public final ByteArrayOutputStream received = new ByteArrayOutputStream();
    public volatile boolean accepted;
    public volatile boolean reset;
    private final CompletableFuture<Void> ended = new CompletableFuture<>();

    SpdyStream(int id) {
      this.id = id;
    }

    public void write(byte[] bytes) {
      for (int offset = 0; offset < bytes.length; offset += 100_000) {
        int length = Math.min(100_000, bytes.length - offset);
        sendFrame(new DefaultSpdyDataFrame(id, Unpooled.wrappedBuffer(bytes, offset, length)));
      }
    }

    public void write(String text) {
      write(text.getBytes(UTF_8));
    }

    public void closeOutput() {
      sendFrame(new DefaultSpdyDataFrame(id, Unpooled.EMPTY_BUFFER).setLast(true));
    }

    public void abort() {
      sendFrame(new DefaultSpdyRstStreamFrame(id, SpdyStreamStatus.CANCEL));
    }

    public byte[] awaitBytes() {
      ended.copy().orTimeout(5, TimeUnit.MINUTES).join();
      return received.toByteArray();
    }

    public String awaitText() {
      return new String(awaitBytes(), UTF_8);
    }
  }

  public final List<Integer> pings = new CopyOnWriteArrayList<>();
  public final CompletableFuture<Void> closed = new CompletableFuture<>();
  private final Map<Integer, SpdyStream> streams = new ConcurrentHashMap<>();
  private final EmbeddedChannel encoder = createCodec();
  private final EmbeddedChannel decoder = createCodec();
  private final RawHttpConnection http;

  /** Connects without reading yet. */
  public SpdyClient(String url, String protocol) throws IOException {
    http = new RawHttpConnection(url);
    boolean tunnel = protocol.equals(TUNNEL);
    String[] headers =
        tunnel
            ? RawHttpConnection.getWebSocketHeaders(protocol)
            : RawHttpConnection.getSpdyHeaders(protocol);
    assertThat(http.sendRequest("GET", url, headers))
        .startsWith("HTTP/1.1 101")
        .contains(": " + protocol + "\r\n");
    if (tunnel) {
      encoder.pipeline().addFirst(new WebSocket13FrameEncoder(true), new TunnelEncoder());
      decoder
          .pipeline()
          .addFirst(new WebSocket13FrameDecoder(false, false, 1 << 20), new TunnelDecoder());
    }
  }

  public static SpdyClient connect(String url, String protocol) throws IOException {
    return new SpdyClient(url, protocol).startReading();
  }

  public static EmbeddedChannel createCodec() {
    EmbeddedChannel channel = new EmbeddedChannel(new SpdyFrameCodec(SpdyVersion.SPDY_3_1));
    channel.config().setAllocator(new UnpooledByteBufAllocator(false, true));
    return channel;
  }

  public static byte[] encodeFrame(EmbeddedChannel codec, SpdyFrame frame) {
    codec.writeOutbound(frame);
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    for (ByteBuf chunk = codec.readOutbound(); chunk != null; chunk = codec.readOutbound()) {
      bytes.writeBytes(ByteBufUtil.getBytes(chunk));
    }
    return bytes.toByteArray();
  }

  public static SpdySynStreamFrame createSynStream(int id, String... headers) {
    SpdySynStreamFrame syn = new DefaultSpdySynStreamFrame(id, 0, (byte) 0);
    for (int i = 0; i < headers.length; i += 2) {
      syn.headers().set(headers[i], headers[i + 1]);
    }
    return syn;
  }

  public SpdyClient startReading() {
    Thread.startVirtualThread(
        () -> {
          try {
            InputStream in = http.socket.getInputStream();
            byte[] buffer = new byte[64 << 10];
            for (int count = in.read(buffer); count >= 0; count = in.read(buffer)) {
              decodeBytes(Arrays.copyOf(buffer, count));
            }
            closed.complete(null);
          } catch (IOException e) {
            closed.completeExceptionally(e);
          } finally {
            streams
                .values()
                .forEach(stream -> stream.ended.completeExceptionally(new EOFException()));
          }
        });
    return this;
  }

  public synchronized SpdyStream openStream(String type, String... headers) {
    SpdyStream stream = new SpdyStream(streams.size() * 2 + 1);
    streams.put(stream.id, stream);
    SpdySynStreamFrame syn = createSynStream(stream.id, headers);
    syn.headers().set("streamtype", type);
    sendFrame(syn);
    return stream;
  }

  /** Opens the two streams of a forwarded connection. */
  public synchronized StreamPair forwardPort(int port) {
    String[] headers = {"port", "" + port, "requestid", "" + streams.size()};
    SpdyStream error = openStream("error", headers);
    error.closeOutput();
    return new StreamPair(error, openStream("data", headers));
  }

  public synchronized void sendFrame(SpdyFrame frame) {
    try {
      http.write(encodeFrame(encoder, frame));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private void decodeBytes(byte[] bytes) {
    decoder.writeInbound(decoder.alloc().heapBuffer().writeBytes(bytes));
    for (Object frame = decoder.readInbound(); frame != null; frame = decoder.readInbound()) {
      switch (frame) {
        case SpdyDataFrame data -> {
          SpdyStream stream = streams.get(data.streamId());
          if (stream.accepted && !stream.ended.isDone()) {
            stream.received.writeBytes(ByteBufUtil.getBytes(data.content()));
            if (data.isLast()) {
              stream.ended.complete(null);
            }
          }
        }
        case SpdySynReplyFrame reply -> streams.get(reply.streamId()).accepted = true;
        case SpdyRstStreamFrame reset -> streams.get(reset.streamId()).reset = true;
        case SpdyPingFrame ping -> pings.add(ping.id());
        default -> throw new AssertionError("unexpected " + frame);
      }
    }
  }

  @Override
  public void close() {
    try {
      http.close();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static final class TunnelEncoder extends MessageToMessageEncoder<ByteBuf> {
    @Override
    protected void encode(ChannelHandlerContext ctx, ByteBuf bytes, List<Object> out) {
      out.add(new BinaryWebSocketFrame(bytes.retain()));
    }
  }

  private static final class TunnelDecoder extends MessageToMessageDecoder<BinaryWebSocketFrame> {
    @Override
    protected void decode(ChannelHandlerContext ctx, BinaryWebSocketFrame frame, List<Object> out) {
      out.add(frame.content().retain());
    }
  }
}

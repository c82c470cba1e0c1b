package io.dockline.shim.docker;

import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.StdioStream;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.channel.AdaptiveRecvByteBufAllocator;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.EventLoop;
import io.netty.channel.WriteBufferWaterMark;
import io.netty.channel.epoll.EpollDomainSocketChannel;
import io.netty.channel.unix.DomainSocketAddress;
import io.netty.handler.codec.http.DefaultFullHttpRequest;
import io.netty.handler.codec.http.FullHttpRequest;
import io.netty.handler.codec.http.FullHttpResponse;
import io.netty.handler.codec.http.HttpMethod;
import io.netty.handler.codec.http.HttpObjectAggregator;
import io.netty.handler.codec.http.HttpRequestEncoder;
import io.netty.handler.codec.http.HttpResponseDecoder;
import io.netty.handler.codec.http.HttpResponseStatus;
import io.netty.handler.codec.http.HttpVersion;
import io.netty.util.ReferenceCountUtil;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * The standard streams of a container, on an HTTP connection that Docker hijacks. EOF on stdin is a
 * half-close, which docker-java's transport cannot send, so this class uses Netty.
 */
@SuppressWarnings("FutureReturnValueIgnored")
final class HijackedStream implements StdioStream {
  private static final int MAX_ERROR_BODY_BYTES = 64 << 10;

  /** A POST request that Docker serves by hijacking the connection. */
  record Request(Path socket, String uri, boolean tty, Duration timeout) implements Connector {
    @Override
    public StdioStream connect(EventLoop eventLoop, Listener listener) {
      HijackedStream stream = new HijackedStream(this, listener);
      // A separate task, so that a caller on the event loop has the stream before any callback.
      eventLoop.register(stream.channel).addListener(_ -> eventLoop.execute(stream::connectSocket));
      return stream;
    }
  }

  private final EpollDomainSocketChannel channel = new EpollDomainSocketChannel();
  private final StdStreamDemultiplexer demultiplexer = new StdStreamDemultiplexer();
  private final Request request;
  private final Listener listener;
  private @Nullable Future<?> upgradeTimer;
  private @Nullable ChannelFuture lastWrite;
  private boolean upgraded;
  private boolean closed;

  private HijackedStream(Request request, Listener listener) {
    this.request = request;
    this.listener = listener;
    channel
        .config()
        // A write fails if the process exits with unread input. Its output must still be read.
        .setAutoClose(false)
        .setWriteBufferWaterMark(new WriteBufferWaterMark(128 << 10, 256 << 10))
        .setRecvByteBufAllocator(new AdaptiveRecvByteBufAllocator(512, 2048, 256 << 10));
    channel
        .pipeline()
        .addLast(
            new HttpRequestEncoder(),
            new HttpResponseDecoder(),
            new HttpObjectAggregator(MAX_ERROR_BODY_BYTES),
            new InboundHandler());
  }

  @Override
  public boolean isWritable() {
    return channel.isWritable() || channel.isOutputShutdown();
  }

  @Override
  public void writeStdin(ByteBuf data) {
    lastWrite = channel.write(data);
  }

  @Override
  public void flushStdin() {
    channel.flush();
  }

  /**
   * With a TTY, or for an attach without {@code StdinOnce}, Docker treats this half-close as a
   * detach: https://github.com/moby/moby/blob/v28.5.2/container/stream/attach.go
   */
  @Override
  public void closeStdin() {
    if (lastWrite == null) {
      channel.shutdownOutput();
    } else {
      lastWrite.addListener(_ -> channel.shutdownOutput());
      channel.flush();
    }
  }

  @Override
  public void setAutoRead(boolean autoRead) {
    channel.config().setAutoRead(autoRead);
  }

  @Override
  public void close() {
    closed = true;
    channel.close();
  }

  private void connectSocket() {
    if (closed) {
      return;
    }
    upgradeTimer =
        channel
            .eventLoop()
            .schedule(this::onUpgradeTimeout, request.timeout().toMillis(), TimeUnit.MILLISECONDS);
    channel.closeFuture().addListener(_ -> cancelUpgradeTimer());
    channel
        .connect(new DomainSocketAddress(request.socket().toString()))
        .addListener(
            result -> {
              if (result.isSuccess()) {
                channel.writeAndFlush(buildHttpRequest());
              } else {
                failUnavailable("the socket accepts no connection; " + DockerClient.RECOVERY_HINT);
              }
            });
  }

  private FullHttpRequest buildHttpRequest() {
    FullHttpRequest httpRequest =
        new DefaultFullHttpRequest(HttpVersion.HTTP_1_1, HttpMethod.POST, request.uri());
    httpRequest
        .headers()
        .set("Host", "docker")
        .set("Connection", "Upgrade")
        .set("Upgrade", "tcp")
        .setInt("Content-Length", 0);
    return httpRequest;
  }

  private void onUpgradeTimeout() {
    closeAndNotify(
        new CriException(
            Code.DEADLINE_EXCEEDED,
            "Docker request to open the stream timed out after %ds (--runtime-request-timeout)"
                .formatted(request.timeout().toSeconds())));
  }

  private void cancelUpgradeTimer() {
    if (upgradeTimer != null) {
      upgradeTimer.cancel(false);
    }
  }

  private void handleResponse(FullHttpResponse response) {
    cancelUpgradeTimer();
    if (!response.status().equals(HttpResponseStatus.SWITCHING_PROTOCOLS)) {
      closeAndNotify(
          DockerClient.toException(
              response.status().code(), ByteBufUtil.getBytes(response.content())));
      return;
    }
    upgraded = true;
    channel.pipeline().remove(HttpRequestEncoder.class);
    listener.onConnected();
    channel.pipeline().remove(HttpObjectAggregator.class);
    // Last, because its removal forwards the output that followed the response.
    channel.pipeline().remove(HttpResponseDecoder.class);
  }

  private void handleOutput(ByteBuf bytes) {
    if (request.tty()) {
      listener.onOutput(false, bytes.retain());
    } else if (!demultiplexer.demultiplex(bytes, listener::onOutput)) {
      failUnavailable("the stream has an invalid frame header");
    }
    listener.onReadComplete();
  }

  private void failUnavailable(String reason) {
    closeAndNotify(
        new CriException(Code.UNAVAILABLE, "Docker at " + request.socket() + ": " + reason));
  }

  private void closeAndNotify(@Nullable CriException failure) {
    if (!closed) {
      close();
      listener.onClosed(failure);
    }
  }

  private final class InboundHandler extends ChannelInboundHandlerAdapter {
    @Override
    public void channelRead(ChannelHandlerContext ctx, Object message) {
      try {
        if (!closed && message instanceof FullHttpResponse response) {
          handleResponse(response);
        } else if (!closed && message instanceof ByteBuf bytes) {
          handleOutput(bytes);
        }
      } finally {
        ReferenceCountUtil.release(message);
      }
    }

    @Override
    public void channelWritabilityChanged(ChannelHandlerContext ctx) {
      listener.onWritabilityChanged();
    }

    @Override
    public void channelInactive(ChannelHandlerContext ctx) {
      if (!upgraded) {
        failUnavailable("the connection closed before the response");
      } else if (!demultiplexer.isAtFrameBoundary()) {
        failUnavailable("the connection closed inside a frame");
      } else {
        closeAndNotify(null);
      }
    }

    @Override
    public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
      if (cause instanceof IOException) {
        // ECONNRESET: Docker closed with unread input. The kernel reports it after the last output.
        ctx.close();
      } else {
        closeAndNotify(new CriException(Code.INTERNAL, "read Docker's stream: " + cause, cause));
      }
    }
  }
}

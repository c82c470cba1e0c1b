package io.dockline.streaming;

import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelOutboundHandlerAdapter;
import io.netty.channel.ChannelPipeline;
import io.netty.channel.EventLoop;
import io.netty.handler.codec.DecoderException;
import io.netty.handler.timeout.IdleStateEvent;
import io.netty.handler.timeout.IdleStateHandler;
import io.netty.util.ReferenceCountUtil;
import io.netty.util.concurrent.Future;
import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The last handler of an upgraded connection, with the logic that SPDY and WebSocket share. */
@SuppressWarnings("FutureReturnValueIgnored")
abstract class Transport extends ChannelInboundHandlerAdapter {
  private static final Logger LOG = LoggerFactory.getLogger(Transport.class);
  private static final Duration HEARTBEAT_INTERVAL = Duration.ofSeconds(2);

  private final Channel channel;
  private final StreamRequest request;
  private @Nullable Session session;
  private @Nullable Future<?> heartbeatTimer;

  Transport(Channel channel, StreamRequest request) {
    this.channel = channel;
    this.request = request;
  }

  static void addToPipeline(
      ChannelPipeline pipeline, StreamRequest request, Protocol protocol, Limits limits) {
    pipeline.addLast(
        new AutoReadGuard(),
        new IdleStateHandler(0, 0, limits.idleTimeout().toMillis(), TimeUnit.MILLISECONDS));
    if (protocol.framing() != Protocol.Framing.SPDY) {
      WebSocketMessageHandler.addToPipeline(pipeline);
    }
    if (protocol.framing() == Protocol.Framing.TUNNEL) {
      pipeline.addLast(new WebSocketTunnelEncoder());
    }
    Transport transport =
        protocol.hasSpdyStreams()
            ? SpdyTransport.createWithCodec(pipeline, request)
            : new WebSocketTransport(pipeline.channel(), request, protocol);
    Session session =
        switch (request) {
          case StreamRequest.RemoteCommand remoteCommand ->
              new CommandSession(transport, remoteCommand, protocol, limits);
          case StreamRequest.PortForward portForward ->
              new PortForwardSession(transport, portForward, protocol, limits);
        };
    transport.session = session;
    pipeline.addLast(transport);
    transport.openInitialStreams(session);
  }

  /** Opens the streams that the protocol defines implicitly. */
  abstract void openInitialStreams(Session session);

  /** Handles a frame, which the caller releases. */
  abstract void handleFrame(Session session, Object frame);

  /** Sends a frame that a client ignores. */
  abstract void sendHeartbeat();

  /**
   * Closes after the client has read everything. An earlier close would lose output, because a
   * proxy in between responds to the client's next ping with a TCP RST.
   */
  abstract void closeGracefully();

  final Channel getChannel() {
    return channel;
  }

  final EventLoop getEventLoop() {
    return channel.eventLoop();
  }

  final Future<?> scheduleTask(Duration delay, Runnable task) {
    return getEventLoop().schedule(task, delay.toMillis(), TimeUnit.MILLISECONDS);
  }

  final void flush() {
    channel.flush();
  }

  /** Returns a composite of {@code header} and {@code data}, without copying. */
  final ByteBuf prependHeader(ByteBuf header, ByteBuf data) {
    return channel
        .alloc()
        .compositeDirectBuffer(Integer.MAX_VALUE)
        .addComponent(true, header)
        .addFlattenedComponents(true, data);
  }

  /** Suspends or resumes reading from the client. */
  final void setAutoRead(boolean autoRead) {
    channel.config().setAutoRead(autoRead);
    if (!autoRead && heartbeatTimer == null && channel.isActive()) {
      heartbeatTimer = scheduleTask(HEARTBEAT_INTERVAL, this::onHeartbeatTimer);
    }
  }

  /**
   * While reading is suspended, neither the client's pings nor its disconnect are visible. The
   * heartbeat prevents a client idle timeout, and triggers a TCP RST from a closed peer.
   */
  private void onHeartbeatTimer() {
    heartbeatTimer = null;
    if (!channel.config().isAutoRead()) {
      if (channel.isWritable()) {
        sendHeartbeat();
      }
      setAutoRead(false);
    }
  }

  final void logWarning(String message) {
    LOG.warn("{} {}: {}", request.verb(), request.subject(), message.replaceAll("\\p{Cntrl}", "?"));
  }

  /** Logs {@code reason} and closes the connection immediately. */
  final void closeWithWarning(String reason) {
    if (channel.isActive()) {
      logWarning("closed the connection: " + reason);
      close();
    }
  }

  final void close() {
    channel.close();
  }

  @Override
  public final void channelRead(ChannelHandlerContext ctx, Object frame) {
    try {
      if (session != null && channel.isActive()) {
        handleFrame(session, frame);
      }
    } finally {
      ReferenceCountUtil.release(frame);
    }
  }

  @Override
  public final void channelReadComplete(ChannelHandlerContext ctx) {
    if (session != null) {
      session.onReadComplete();
    }
  }

  @Override
  public final void channelWritabilityChanged(ChannelHandlerContext ctx) {
    if (session != null) {
      session.onWritabilityChanged(channel.isWritable());
    }
  }

  @Override
  public final void channelInactive(ChannelHandlerContext ctx) {
    if (heartbeatTimer != null) {
      heartbeatTimer.cancel(false);
    }
    Session closedSession = session;
    session = null;
    if (closedSession != null) {
      closedSession.onClosed();
    }
  }

  @Override
  public final void userEventTriggered(ChannelHandlerContext ctx, Object event) {
    if (event instanceof IdleStateEvent) {
      long idleMillis = ctx.pipeline().get(IdleStateHandler.class).getAllIdleTimeInMillis();
      closeWithWarning("no traffic for %ds".formatted(idleMillis / 1000));
    }
  }

  @Override
  public final void exceptionCaught(ChannelHandlerContext ctx, Throwable failure) {
    Throwable cause =
        failure instanceof DecoderException && failure.getCause() != null
            ? failure.getCause()
            : failure;
    if (cause instanceof IOException) {
      LOG.debug("{} {}: the connection failed", request.verb(), request.subject(), cause);
      close();
    } else {
      closeWithWarning(
          cause instanceof ProtocolViolationException ? "" + cause.getMessage() : cause.toString());
    }
  }

  /**
   * Blocks the reads that a decoder requests after an incomplete frame, which would defeat
   * back-pressure. See {@code channelReadComplete} in
   * https://github.com/netty/netty/blob/07fab5f3b8145722a5be122b9a6b5ba141c934e0/codec-base/src/main/java/io/netty/handler/codec/ByteToMessageDecoder.java
   */
  private static final class AutoReadGuard extends ChannelOutboundHandlerAdapter {
    @Override
    public void read(ChannelHandlerContext ctx) {
      if (ctx.channel().config().isAutoRead()) {
        ctx.read();
      }
    }
  }
}

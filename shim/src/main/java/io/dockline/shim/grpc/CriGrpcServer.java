package io.dockline.shim.grpc;

import io.grpc.Server;
import io.grpc.netty.NettyServerBuilder;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelOption;
import io.netty.channel.ChannelOutboundHandlerAdapter;
import io.netty.channel.ChannelPromise;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.ServerChannel;
import io.netty.channel.epoll.EpollIoHandler;
import io.netty.channel.epoll.EpollServerDomainSocketChannel;
import io.netty.channel.unix.DomainSocketAddress;
import io.netty.handler.timeout.WriteTimeoutHandler;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.io.IOException;
import java.net.SocketAddress;
import java.time.Duration;
import java.util.concurrent.TimeUnit;

/** Serves a {@link MethodRegistry} on a listening socket, with one event loop of its own. */
public final class CriGrpcServer {
  private static final int MAX_MESSAGE_BYTES = 16 << 20;

  /** The time for the last responses to be written, and for cancelled calls to clean up. */
  private static final Duration SHUTDOWN_FLUSH_TIMEOUT = Duration.ofSeconds(2);

  /** A client that stops reading its socket is disconnected, which frees its pending responses. */
  private static final int WRITE_TIMEOUT_SECONDS = 30;

  private final CallDispatcher dispatcher;
  private final Server server;

  public CriGrpcServer(MethodRegistry methods, int socketDescriptor) throws IOException {
    dispatcher = methods.getDispatcher();
    EventLoopGroup eventLoop =
        new MultiThreadIoEventLoopGroup(
            1, new DefaultThreadFactory("grpc", true), EpollIoHandler.newFactory());
    server =
        NettyServerBuilder.forAddress(new DomainSocketAddress("fd://" + socketDescriptor))
            .channelFactory(() -> wrapListeningSocket(socketDescriptor))
            .bossEventLoopGroup(eventLoop)
            .workerEventLoopGroup(eventLoop)
            .directExecutor()
            .withChildOption(ChannelOption.SO_KEEPALIVE, null)
            // As much as the kernel allows, so that a long list is sent in one write.
            .withChildOption(ChannelOption.SO_SNDBUF, MAX_MESSAGE_BYTES)
            .maxInboundMessageSize(MAX_MESSAGE_BYTES)
            // A fixed window: automatic sizing sends pings, and gains nothing on a unix socket.
            .flowControlWindow(MAX_MESSAGE_BYTES / 4)
            .permitKeepAliveTime(0, TimeUnit.SECONDS)
            .permitKeepAliveWithoutCalls(true)
            .fallbackHandlerRegistry(methods.toHandlerRegistry())
            .build()
            .start();
  }

  /** Rejects new calls, waits for those in flight, and cancels any that outlast the timeout. */
  public void stop(Duration timeout) throws InterruptedException {
    server.shutdown();
    dispatcher.drain(timeout);
    server.awaitTermination(SHUTDOWN_FLUSH_TIMEOUT.toMillis(), TimeUnit.MILLISECONDS);
    server.shutdownNow();
    dispatcher.drain(SHUTDOWN_FLUSH_TIMEOUT);
  }

  /**
   * gRPC always binds its channel, and this socket is bound already. The handler completes the bind
   * without a system call, and starts accepting at that point.
   */
  private static ServerChannel wrapListeningSocket(int descriptor) {
    ServerChannel channel = new EpollServerDomainSocketChannel(descriptor);
    channel.config().setAutoRead(false);
    channel
        .pipeline()
        .addFirst(
            new ChannelOutboundHandlerAdapter() {
              @Override
              public void bind(
                  ChannelHandlerContext context, SocketAddress address, ChannelPromise promise) {
                channel.config().setAutoRead(true);
                promise.trySuccess();
              }
            },
            new ChannelInboundHandlerAdapter() {
              @Override
              public void channelRead(ChannelHandlerContext context, Object accepted) {
                ((Channel) accepted)
                    .pipeline()
                    .addFirst(new WriteTimeoutHandler(WRITE_TIMEOUT_SECONDS));
                context.fireChannelRead(accepted);
              }
            });
    return channel;
  }
}

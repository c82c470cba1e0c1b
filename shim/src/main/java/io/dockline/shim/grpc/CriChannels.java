package io.dockline.shim.grpc;

import io.grpc.ManagedChannel;
import io.grpc.netty.NettyChannelBuilder;
import io.netty.channel.ChannelOption;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.epoll.EpollDomainSocketChannel;
import io.netty.channel.epoll.EpollIoHandler;
import io.netty.channel.unix.DomainSocketAddress;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.nio.file.Path;

/** Creates gRPC client channels to a CRI server. */
public final class CriChannels {
  private CriChannels() {}

  /**
   * Returns a channel to the Unix socket {@code socket}, which connects on the first call. Its
   * event loop is one daemon thread that runs until the process exits.
   */
  public static ManagedChannel createChannel(Path socket) {
    return NettyChannelBuilder.forAddress(new DomainSocketAddress(socket.toString()))
        .channelType(EpollDomainSocketChannel.class, DomainSocketAddress.class)
        .eventLoopGroup(
            new MultiThreadIoEventLoopGroup(
                1, new DefaultThreadFactory("cri-client", true), EpollIoHandler.newFactory()))
        // grpc-java sets this TCP option by default, and Netty logs a warning on a Unix socket.
        .withOption(ChannelOption.SO_KEEPALIVE, null)
        .overrideAuthority("localhost")
        .usePlaintext()
        .build();
  }
}

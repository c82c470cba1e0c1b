package io.dockline.streaming;

import com.google.common.base.Throwables;
import io.netty.channel.AdaptiveRecvByteBufAllocator;
import io.netty.channel.EventLoop;
import io.netty.channel.epoll.EpollSocketChannel;
import io.netty.channel.socket.SocketProtocolFamily;
import io.netty.util.NetUtil;
import io.netty.util.concurrent.Future;
import io.netty.util.concurrent.Promise;
import java.net.ConnectException;
import java.net.InetSocketAddress;
import java.util.concurrent.Semaphore;
import org.jspecify.annotations.Nullable;

/** Connects to a port on a pod's loopback interface over IPv4, with IPv6 as the fallback. */
@SuppressWarnings("FutureReturnValueIgnored")
final class LoopbackConnector {
  private static final int CONNECT_TIMEOUT_MILLIS = 10_000;
  private static final int RECEIVE_BUFFER_BYTES = 256 << 10;

  private final EventLoop eventLoop;
  private final NetworkNamespaceExecutor namespaceExecutor;
  private final int port;
  private final Promise<EpollSocketChannel> result;

  private LoopbackConnector(
      EventLoop eventLoop, NetworkNamespaceExecutor namespaceExecutor, int port) {
    this.eventLoop = eventLoop;
    this.namespaceExecutor = namespaceExecutor;
    this.port = port;
    result = eventLoop.newPromise();
  }

  /**
   * Returns a channel on {@code eventLoop} with auto-read off. The future fails with {@link
   * ConnectException} if the connect fails, and with another exception if the network namespace is
   * unavailable.
   */
  static Future<EpollSocketChannel> connect(
      EventLoop eventLoop, StreamRequest.PortForward request, int port) {
    Semaphore permits = request.socketPermits();
    if (!permits.tryAcquire()) {
      return eventLoop.newFailedFuture(
          new ConnectException("forwarded connections have used their share of RLIMIT_NOFILE"));
    }
    LoopbackConnector connector =
        new LoopbackConnector(eventLoop, request.namespaceExecutor(), port);
    connector.result.addListener(
        future -> {
          if (future.isSuccess()) {
            connector.result.getNow().closeFuture().addListener(_ -> permits.release());
          } else {
            permits.release();
          }
        });
    connector.openSocket(null);
    return connector.result;
  }

  private void openSocket(@Nullable ConnectException ipv4Failure) {
    SocketProtocolFamily family =
        ipv4Failure == null ? SocketProtocolFamily.INET : SocketProtocolFamily.INET6;
    // A socket stays in the namespace in which it was created, whichever thread uses it.
    namespaceExecutor
        .submit(() -> new EpollSocketChannel(family))
        .whenComplete(
            (channel, failure) -> {
              if (failure == null) {
                connectSocket(channel, ipv4Failure);
              } else {
                result.setFailure(
                    ipv4Failure == null ? Throwables.getRootCause(failure) : ipv4Failure);
              }
            });
  }

  private void connectSocket(EpollSocketChannel channel, @Nullable ConnectException ipv4Failure) {
    channel
        .config()
        .setAutoRead(false)
        .setAllowHalfClosure(true)
        // A failed write must not discard response data that is still unread.
        .setAutoClose(false)
        .setConnectTimeoutMillis(CONNECT_TIMEOUT_MILLIS)
        // After the peer closes, Netty reads the whole receive buffer even with auto-read off:
        // https://github.com/netty/netty/blob/01de3e7cb6632c9f3828484c18d52e83293e7d22/transport-classes-epoll/src/main/java/io/netty/channel/epoll/AbstractEpollChannel.java
        .setReceiveBufferSize(RECEIVE_BUFFER_BYTES)
        .setRecvByteBufAllocator(new AdaptiveRecvByteBufAllocator(512, 4096, RECEIVE_BUFFER_BYTES));
    InetSocketAddress address =
        new InetSocketAddress(ipv4Failure == null ? NetUtil.LOCALHOST4 : NetUtil.LOCALHOST6, port);
    eventLoop
        .register(channel)
        .addListener(
            _ ->
                channel
                    .connect(address)
                    .addListener(
                        future -> onConnectComplete(channel, future.cause(), ipv4Failure)));
  }

  private void onConnectComplete(
      EpollSocketChannel channel,
      @Nullable Throwable failure,
      @Nullable ConnectException ipv4Failure) {
    if (failure == null) {
      result.setSuccess(channel);
      return;
    }
    channel.close();
    if (ipv4Failure == null) {
      openSocket(new ConnectException(failure.getMessage()));
    } else {
      result.setFailure(ipv4Failure);
    }
  }
}

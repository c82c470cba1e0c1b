package io.dockline.streaming;

import com.google.common.base.Ticker;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.channel.AdaptiveRecvByteBufAllocator;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.ChannelOption;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.WriteBufferWaterMark;
import io.netty.channel.epoll.EpollServerSocketChannel;
import io.netty.channel.group.ChannelGroup;
import io.netty.channel.group.DefaultChannelGroup;
import io.netty.util.NetUtil;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Creates single-use streaming URLs and serves them. Thread-safe. */
public final class StreamingServer implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(StreamingServer.class);

  private final Limits limits;
  private final int maxConnections;
  private final Semaphore forwardedSocketPermits;
  private final TokenStore tokens;
  private final ChannelGroup connections;
  private final AtomicInteger sessionCount = new AtomicInteger();
  private final Channel serverChannel;
  private final String baseUrl;
  private volatile boolean atConnectionLimit;

  /**
   * Starts to listen.
   *
   * @param eventLoops an epoll group, which the caller shuts down
   * @param maxDescriptors the file descriptors that all sessions may use. One half is for client
   *     connections and the streams of their commands, and the other for forwarded connections.
   */
  public StreamingServer(EventLoopGroup eventLoops, InetSocketAddress address, int maxDescriptors)
      throws IOException {
    this(eventLoops, address, maxDescriptors, Limits.DEFAULT);
  }

  StreamingServer(
      EventLoopGroup eventLoops, InetSocketAddress address, int maxDescriptors, Limits limits)
      throws IOException {
    this.limits = limits;
    maxConnections = Math.min(Limits.MAX_CONNECTIONS, maxDescriptors / 4);
    forwardedSocketPermits = new Semaphore(maxDescriptors / 2);
    tokens = new TokenStore(limits.tokenTtl(), Ticker.systemTicker());
    connections = new DefaultChannelGroup(eventLoops.next(), true);
    ChannelFuture bindResult =
        new ServerBootstrap()
            .group(eventLoops)
            .channel(EpollServerSocketChannel.class)
            .childOption(ChannelOption.SO_KEEPALIVE, true)
            .childOption(
                ChannelOption.WRITE_BUFFER_WATER_MARK,
                new WriteBufferWaterMark(128 << 10, 512 << 10))
            .childOption(
                ChannelOption.RECVBUF_ALLOCATOR,
                new AdaptiveRecvByteBufAllocator(512, 2048, 128 << 10))
            .childHandler(
                new ChannelInitializer<>() {
                  @Override
                  protected void initChannel(Channel channel) {
                    acceptConnection(channel);
                  }
                })
            .bind(address)
            .awaitUninterruptibly();
    if (!bindResult.isSuccess()) {
      throw new IOException(bindResult.cause().getMessage(), bindResult.cause());
    }
    serverChannel = bindResult.channel();
    InetAddress host =
        address.getAddress().isAnyLocalAddress() ? NetUtil.LOCALHOST4 : address.getAddress();
    int port = ((InetSocketAddress) serverChannel.localAddress()).getPort();
    baseUrl = "http://" + NetUtil.toSocketAddressString(NetUtil.toAddressString(host), port) + "/";
  }

  /** Returns a URL that runs {@code command}. {@code subject} identifies it in log lines. */
  public String createExecUrl(String subject, Stdio stdio, Command command)
      throws TooManyTokensException {
    return createUrl(new StreamRequest.RemoteCommand("exec", subject, stdio, command));
  }

  /** Returns a URL that attaches to {@code command}. */
  public String createAttachUrl(String subject, Stdio stdio, Command command)
      throws TooManyTokensException {
    return createUrl(new StreamRequest.RemoteCommand("attach", subject, stdio, command));
  }

  /**
   * Returns a URL that forwards connections to a pod.
   *
   * @param ports for the legacy WebSocket protocol; other clients send a port with each connection
   */
  public String createPortForwardUrl(
      String subject, List<Integer> ports, NetworkNamespaceExecutor namespaceExecutor)
      throws TooManyTokensException {
    return createUrl(
        new StreamRequest.PortForward(
            subject, List.copyOf(ports), namespaceExecutor, forwardedSocketPermits));
  }

  /** Returns the number of open upgraded connections. */
  public int getOpenSessionCount() {
    return sessionCount.get();
  }

  /** Stops listening and closes all connections. */
  @Override
  public void close() {
    serverChannel.close().awaitUninterruptibly();
    connections.close().awaitUninterruptibly();
  }

  private String createUrl(StreamRequest request) throws TooManyTokensException {
    return baseUrl + request.verb() + "/" + tokens.issueToken(request);
  }

  @SuppressWarnings("FutureReturnValueIgnored")
  private void acceptConnection(Channel channel) {
    boolean wasAtLimit = atConnectionLimit;
    boolean isAtLimit = connections.size() >= maxConnections;
    atConnectionLimit = isAtLimit;
    if (!isAtLimit) {
      connections.add(channel);
      HandshakeHandler.addToPipeline(channel.pipeline(), tokens, limits, sessionCount);
      return;
    }
    if (!wasAtLimit) {
      LOG.warn("rejecting streaming connections: the limit of {} is reached", maxConnections);
    }
    channel.close();
  }
}

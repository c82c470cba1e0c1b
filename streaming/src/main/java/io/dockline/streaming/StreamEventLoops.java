package io.dockline.streaming;

import io.netty.channel.EventLoopGroup;
import io.netty.channel.IoHandle;
import io.netty.channel.IoHandler;
import io.netty.channel.IoHandlerContext;
import io.netty.channel.IoOps;
import io.netty.channel.IoRegistration;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.epoll.EpollIoHandler;
import io.netty.channel.epoll.EpollIoOps;
import io.netty.util.concurrent.DefaultThreadFactory;

/**
 * Event loops on which a half-closed socket can still be written.
 *
 * <p>Netty 4.2.21 removes a socket from epoll when its event mask becomes empty, and never adds it
 * again: https://github.com/netty/netty/pull/16689. The next write that needs EPOLLOUT then fails
 * and truncates the stream. These loops keep such a socket registered, with only EPOLLET set.
 */
public final class StreamEventLoops {
  private record DelegatingIoHandler(IoHandler epoll) implements IoHandler {
    @Override
    public IoRegistration register(IoHandle handle) throws Exception {
      return new PersistentRegistration(epoll.register(handle));
    }

    @Override
    public void initialize() {
      epoll.initialize();
    }

    @Override
    public int run(IoHandlerContext context) {
      return epoll.run(context);
    }

    @Override
    public void prepareToDestroy() {
      epoll.prepareToDestroy();
    }

    @Override
    public void destroy() {
      epoll.destroy();
    }

    @Override
    public void wakeup() {
      epoll.wakeup();
    }

    @Override
    public boolean isCompatible(Class<? extends IoHandle> type) {
      return epoll.isCompatible(type);
    }
  }

  private record PersistentRegistration(IoRegistration epoll) implements IoRegistration {
    @Override
    public long submit(IoOps ops) {
      return epoll.submit(ops.equals(EpollIoOps.NONE) ? EpollIoOps.EPOLLET : ops);
    }

    @Override
    @SuppressWarnings("TypeParameterUnusedInFormals")
    public <T> T attachment() {
      return epoll.attachment();
    }

    @Override
    public boolean isValid() {
      return epoll.isValid();
    }

    @Override
    public boolean cancel() {
      return epoll.cancel();
    }
  }

  private StreamEventLoops() {}

  public static EventLoopGroup createGroup(int threadCount) {
    return new MultiThreadIoEventLoopGroup(
        threadCount,
        new DefaultThreadFactory("streams", true),
        executor -> new DelegatingIoHandler(EpollIoHandler.newFactory().newHandler(executor)));
  }
}

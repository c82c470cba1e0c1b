package io.dockline.shim.exec;

import io.dockline.shim.linux.Descriptors;
import io.dockline.shim.util.TaskExecutors;
import io.netty.buffer.ByteBuf;
import io.netty.channel.EventLoop;
import io.netty.channel.IoEvent;
import io.netty.channel.IoEventLoop;
import io.netty.channel.IoRegistration;
import io.netty.channel.epoll.EpollIoHandle;
import io.netty.channel.epoll.EpollIoOps;
import io.netty.channel.unix.FileDescriptor;
import java.io.IOException;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A pipe or a TTY master on an epoll event loop, whose channels support only sockets. It is
 * edge-triggered, and confined to that event loop.
 */
final class PolledDescriptor implements EpollIoHandle {
  /** The capacity of a pipe that carries bulk data. It needs fewer context switches than 64 KiB. */
  static final int BULK_PIPE_BYTES = 256 << 10;

  private static final Logger LOG = LoggerFactory.getLogger(PolledDescriptor.class);

  /**
   * Other pipes keep their capacity, because all pipes of root share {@code pipe-user-pages-soft}.
   */
  private static final long BULK_THRESHOLD_BYTES = 4 << 20;

  private final FileDescriptor descriptor;
  private final EpollIoOps events;
  private final Runnable onEvent;
  private @Nullable IoRegistration registration;
  private boolean canEnlarge;
  private long transferredBytes;

  PolledDescriptor(FileDescriptor descriptor, boolean isPipe, EpollIoOps events, Runnable onEvent) {
    this.descriptor = descriptor;
    this.events = events.with(EpollIoOps.EPOLLET);
    this.onEvent = onEvent;
    canEnlarge = isPipe;
  }

  /** Begins to deliver events. On {@code eventLoop} itself, Netty registers synchronously. */
  void register(EventLoop eventLoop) {
    registration = ((IoEventLoop) eventLoop).register(this).syncUninterruptibly().getNow();
    requestEvent();
  }

  /** Causes an event if the descriptor is ready now, even if an earlier event has reported that. */
  void requestEvent() {
    if (registration != null) {
      registration.submit(events);
    }
  }

  /** Appends to the direct {@code buffer}. Returns the count: 0 if it would block, -1 at EOF. */
  int read(ByteBuf buffer) {
    ByteBuffer target = buffer.internalNioBuffer(buffer.writerIndex(), buffer.writableBytes());
    try {
      int count = descriptor.read(target, target.position(), target.limit());
      buffer.writerIndex(buffer.writerIndex() + Math.max(count, 0));
      countTransfer(count);
      return count;
    } catch (IOException _) {
      // A TTY master reports EIO while no process has the TTY open.
      return -1;
    }
  }

  /** Writes from the direct {@code buffers}. Returns the count, which is 0 if it would block. */
  long write(ByteBuffer[] buffers) throws IOException {
    long count = descriptor.writev(buffers, 0, buffers.length, Integer.MAX_VALUE);
    countTransfer(count);
    return count;
  }

  private void countTransfer(long count) {
    transferredBytes += count;
    if (canEnlarge && transferredBytes > BULK_THRESHOLD_BYTES) {
      canEnlarge = false;
      TaskExecutors.BLOCKING.execute(this::enlargePipe);
    }
  }

  private void enlargePipe() {
    try {
      Descriptors.setPipeCapacity(descriptor, BULK_PIPE_BYTES);
    } catch (IOException e) {
      LOG.debug("enlarge the pipe of an exec: {}", e.getMessage());
    }
  }

  @Override
  public FileDescriptor fd() {
    return descriptor;
  }

  @Override
  public void handle(IoRegistration registration, IoEvent event) {
    onEvent.run();
  }

  /** Idempotent. */
  @Override
  public void close() {
    if (registration != null) {
      registration.cancel();
      registration = null;
    }
    Descriptors.close(descriptor);
  }
}

package io.dockline.shim.util;

import io.netty.buffer.ByteBuf;
import io.netty.channel.EventLoop;
import org.jspecify.annotations.Nullable;

/**
 * A connection to the standard streams of a process, however the process was started. All methods
 * and all {@link Listener} callbacks run on the event loop that was given to the {@link Connector}.
 */
public interface StdioStream {
  /** Opens a stream without blocking. */
  @FunctionalInterface
  interface Connector {
    /** {@code listener} is not called before the current task of {@code eventLoop} returns. */
    StdioStream connect(EventLoop eventLoop, Listener listener);
  }

  /** Receives the output and the state changes of a stream. */
  interface Listener {
    /** The stream is connected to a process that has started. */
    default void onConnected() {}

    /** The listener must release {@code data}. */
    void onOutput(boolean isStderr, ByteBuf data);

    /** Follows the {@link #onOutput} calls of each read. */
    default void onReadComplete() {}

    /** The value of {@link StdioStream#isWritable} has changed. */
    default void onWritabilityChanged() {}

    /** The last callback. It is omitted after {@link StdioStream#close}. */
    void onClosed(@Nullable CriException failure);
  }

  /** Whether the queue of unwritten stdin is below its limit. */
  boolean isWritable();

  /** Queues and releases {@code data}. It is discarded if the process has closed its stdin. */
  void writeStdin(ByteBuf data);

  void flushStdin();

  /** Delivers EOF after the queued data. Only for a process without a TTY. */
  void closeStdin();

  /** Suspends or resumes the reading of output. */
  void setAutoRead(boolean autoRead);

  void close();
}

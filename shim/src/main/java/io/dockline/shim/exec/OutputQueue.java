package io.dockline.shim.exec;

import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Deadline;
import io.dockline.shim.util.StdioStream;
import io.netty.buffer.ByteBuf;
import io.netty.channel.EventLoop;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** Passes the output of a {@link StdioStream} from its event loop to a thread that may block. */
final class OutputQueue implements StdioStream.Listener, AutoCloseable {
  private static final int MAX_QUEUED_BYTES = 256 << 10;

  private sealed interface Event {}

  private record Output(boolean isStderr, ByteBuf data) implements Event {}

  private record Closed(@Nullable CriException failure) implements Event {}

  private final BlockingQueue<Event> events = new LinkedBlockingQueue<>();
  private final EventLoop eventLoop;

  // These two fields are confined to the event loop.
  private @Nullable StdioStream stream;
  private int queuedBytes;

  private OutputQueue(EventLoop eventLoop) {
    this.eventLoop = eventLoop;
  }

  /** Opens the stream of {@code connector}, and begins to queue its output. */
  static OutputQueue open(StdioStream.Connector connector, EventLoop eventLoop) {
    OutputQueue queue = new OutputQueue(eventLoop);
    eventLoop.execute(() -> queue.connectStream(connector));
    return queue;
  }

  /** Copies output until the stream closes (true) or {@code deadline} expires (false). */
  boolean drainTo(SpillableBuffer stdout, SpillableBuffer stderr, Deadline deadline)
      throws InterruptedException {
    while (!deadline.isExpired()) {
      Event event = events.poll(deadline.getRemaining().toNanos(), TimeUnit.NANOSECONDS);
      if (event instanceof Closed(CriException failure)) {
        if (failure != null) {
          throw failure;
        }
        return true;
      }
      if (event instanceof Output output) {
        int length = output.data().readableBytes();
        try {
          (output.isStderr() ? stderr : stdout).appendBytes(output.data());
        } finally {
          output.data().release();
          eventLoop.execute(() -> addQueuedBytes(-length));
        }
      }
    }
    return false;
  }

  @Override
  public void onOutput(boolean isStderr, ByteBuf data) {
    addQueuedBytes(data.readableBytes());
    events.add(new Output(isStderr, data));
  }

  @Override
  public void onClosed(@Nullable CriException failure) {
    events.add(new Closed(failure));
  }

  @Override
  public void close() {
    eventLoop.execute(
        () -> {
          if (stream != null) {
            stream.close();
          }
          for (Event event : events) {
            if (event instanceof Output output) {
              output.data().release();
            }
          }
        });
  }

  private void connectStream(StdioStream.Connector connector) {
    try {
      stream = connector.connect(eventLoop, this);
    } catch (RuntimeException e) {
      onClosed(new CriException(Code.INTERNAL, "open the output stream: " + e, e));
    }
  }

  private void addQueuedBytes(int delta) {
    queuedBytes += delta;
    if (stream != null) {
      stream.setAutoRead(queuedBytes < MAX_QUEUED_BYTES);
    }
  }
}

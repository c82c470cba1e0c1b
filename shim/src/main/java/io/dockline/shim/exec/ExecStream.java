package io.dockline.shim.exec;

import com.google.common.base.Throwables;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.StdioStream;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import io.netty.channel.EventLoop;
import io.netty.channel.epoll.EpollIoOps;
import io.netty.channel.unix.FileDescriptor;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The pipes or the TTY of an exec. The stream closes when the command has exited and its output has
 * been read. Output is read into pooled direct buffers, which a socket can send without a copy.
 */
final class ExecStream implements StdioStream {
  /** How long after the exit a background child may hold the output open. */
  static final Duration OUTPUT_CLOSE_TIMEOUT = Duration.ofSeconds(2);

  /** Read after that timeout, if a child never lets the pipe run empty. Exceeds any pipe's size. */
  private static final long MAX_DRAIN_BYTES = 16 << 20;

  private static final int MIN_READ_BYTES = 512;

  /** Gives the other sessions of the event loop their share. */
  private static final int MAX_READS_PER_EVENT = 16;

  private final List<Output> outputs = new ArrayList<>();
  private final StdinQueue stdinQueue = new StdinQueue();
  private final EventLoop eventLoop;
  private final Listener listener;
  private @Nullable PolledDescriptor stdin;
  private @Nullable Future<?> outputCloseTimer;
  private boolean reportedWritable = true;
  private boolean stdinEofPending;
  private boolean autoRead = true;
  private boolean exited;
  private boolean draining;
  private boolean closed;

  private ExecStream(EventLoop eventLoop, Listener listener) {
    this.eventLoop = eventLoop;
    this.listener = listener;
  }

  /** Returns a stream that owns {@code endpoints}, even if it is closed before they arrive. */
  static ExecStream open(
      EventLoop eventLoop,
      Listener listener,
      CompletableFuture<ExecStdio.Endpoints> endpoints,
      CompletableFuture<Integer> exitCode,
      boolean tty) {
    ExecStream stream = new ExecStream(eventLoop, listener);
    stream.acceptOnEventLoop(
        endpoints,
        result -> {
          stream.attachEndpoints(result, tty);
          stream.acceptOnEventLoop(exitCode, _ -> stream.onExit());
        });
    return stream;
  }

  @Override
  public boolean isWritable() {
    return stdinQueue.isBelowLimit();
  }

  @Override
  public void writeStdin(ByteBuf data) {
    if (stdin == null || closed) {
      data.release();
      return;
    }
    stdinQueue.add(data);
    if (reportedWritable && !isWritable()) {
      flushStdin();
    }
  }

  @Override
  public void flushStdin() {
    if (stdin == null || closed) {
      return;
    }
    stdinQueue.writeTo(stdin);
    if (stdinEofPending && stdinQueue.isEmpty()) {
      stdin.close();
      stdin = null;
    }
    if (reportedWritable != isWritable()) {
      reportedWritable = !reportedWritable;
      listener.onWritabilityChanged();
    }
  }

  @Override
  public void closeStdin() {
    stdinEofPending = true;
    flushStdin();
  }

  @Override
  public void setAutoRead(boolean autoRead) {
    boolean resumed = autoRead && !this.autoRead;
    this.autoRead = autoRead;
    if (resumed) {
      outputs.forEach(Output::resumeReading);
    }
  }

  @Override
  public void close() {
    closed = true;
    stdinQueue.clear();
    outputs.forEach(output -> output.descriptor.close());
    if (stdin != null) {
      stdin.close();
    }
    if (outputCloseTimer != null) {
      outputCloseTimer.cancel(false);
    }
  }

  private void attachEndpoints(ExecStdio.Endpoints endpoints, boolean tty) {
    outputs.add(new Output(endpoints.stdout(), /* isStderr= */ false, tty));
    if (endpoints.stderr() != null) {
      outputs.add(new Output(endpoints.stderr(), /* isStderr= */ true, tty));
    }
    if (tty) {
      stdin = outputs.getFirst().descriptor;
    } else if (endpoints.stdin() != null) {
      stdin =
          new PolledDescriptor(
              endpoints.stdin(), /* isPipe= */ true, EpollIoOps.EPOLLOUT, this::flushStdin);
    }
    if (closed) {
      close();
      return;
    }
    outputs.forEach(output -> output.descriptor.register(eventLoop));
    if (stdin != null && !tty) {
      stdin.register(eventLoop);
    }
    listener.onConnected();
  }

  private void onExit() {
    exited = true;
    closeIfFinished();
    if (!closed) {
      Runnable startDraining =
          () -> {
            draining = true;
            outputs.forEach(Output::readAvailable);
          };
      outputCloseTimer =
          eventLoop.schedule(startDraining, OUTPUT_CLOSE_TIMEOUT.toMillis(), TimeUnit.MILLISECONDS);
    }
  }

  private void closeIfFinished() {
    if (exited && outputs.stream().allMatch(output -> output.atEof)) {
      closeAndNotify(null);
    }
  }

  private void closeAndNotify(@Nullable CriException failure) {
    if (!closed) {
      close();
      listener.onClosed(failure);
    }
  }

  private <T> void acceptOnEventLoop(CompletableFuture<T> result, Consumer<T> callback) {
    Future<?> _ =
        result.whenCompleteAsync(
            (_, _) -> runOrFail(() -> callback.accept(result.join())), eventLoop);
  }

  private void runOrFail(Runnable step) {
    try {
      step.run();
    } catch (RuntimeException | OutOfMemoryError e) {
      // Direct memory can run out without ending the server.
      closeAndNotify(
          e.getCause() instanceof CriException failure
              ? failure
              : new CriException(
                  Code.INTERNAL,
                  "relay the streams: " + Throwables.getRootCause(e).getMessage(),
                  e));
    }
  }

  /** The reader of stdout or stderr. */
  private final class Output {
    private final PolledDescriptor descriptor;
    private final boolean isStderr;
    private int readSize = MIN_READ_BYTES;
    private long drainedBytes;

    /** The result of the last read. A process can open a TTY again after its EOF. */
    private boolean atEof;

    Output(FileDescriptor source, boolean isStderr, boolean tty) {
      this.isStderr = isStderr;
      Runnable onEvent =
          () -> {
            if (tty) {
              flushStdin();
            }
            readAvailable();
          };
      EpollIoOps events = tty ? EpollIoOps.EPOLLIN.with(EpollIoOps.EPOLLOUT) : EpollIoOps.EPOLLIN;
      descriptor = new PolledDescriptor(source, !tty, events, onEvent);
    }

    void resumeReading() {
      if (draining) {
        // An empty pipe that is still open causes no event.
        eventLoop.execute(this::readAvailable);
      } else {
        descriptor.requestEvent();
      }
    }

    void readAvailable() {
      runOrFail(
          () -> {
            for (int reads = 0; autoRead && !closed && !(draining && atEof) && readOnce(); ) {
              if (++reads == MAX_READS_PER_EVENT) {
                resumeReading();
                break;
              }
            }
            if (!closed) {
              listener.onReadComplete();
              closeIfFinished();
            }
          });
    }

    /** Returns whether it read any output. */
    private boolean readOnce() {
      ByteBuf buffer = ByteBufAllocator.DEFAULT.directBuffer(readSize);
      int count = descriptor.read(buffer);
      drainedBytes += draining ? count : 0;
      atEof = count < 0 || (draining && (count == 0 || drainedBytes > MAX_DRAIN_BYTES));
      if (count <= 0) {
        buffer.release();
        return false;
      }
      // A queued buffer holds all of its capacity, so that follows the size of the reads.
      readSize = Math.clamp(2L * count, MIN_READ_BYTES, PolledDescriptor.BULK_PIPE_BYTES);
      listener.onOutput(isStderr, buffer);
      return true;
    }
  }
}

package io.dockline.shim.exec;

import io.dockline.shim.util.CriException;
import io.dockline.shim.util.StdioStream;
import io.dockline.shim.util.TaskExecutors;
import io.dockline.streaming.Command;
import io.dockline.streaming.TerminalSize;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.EventLoop;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Copies data between a streaming client and a {@link StdioStream}, with back-pressure in both
 * directions. The state is confined to the session's event loop; blocking steps run elsewhere.
 */
@SuppressWarnings("FutureReturnValueIgnored")
abstract class StreamRelay implements Command.Handle, StdioStream.Listener {
  private static final Logger LOG = LoggerFactory.getLogger(StreamRelay.class);
  private static final byte CTRL_D = 4;

  private final Command.Client client;
  private final EventLoop eventLoop;
  private final String action;
  private @Nullable StdioStream stream;
  private @Nullable TerminalSize pendingSize;
  private boolean ready;
  private boolean resizeInProgress;
  private boolean stdinEnabled;
  private boolean stdinHasPartialLine;
  private boolean clientWritable = true;
  private boolean closed;

  /** {@code action} is the prefix of error messages. */
  StreamRelay(
      EventLoop eventLoop,
      Command.Client client,
      String action,
      @Nullable TerminalSize initialSize) {
    this.eventLoop = eventLoop;
    this.client = client;
    this.action = action;
    pendingSize = initialSize;
  }

  /** Sets the size of the TTY. Runs on a platform thread. */
  abstract void applyTerminalSize(TerminalSize size);

  final void connectStream(StdioStream.Connector connector) {
    stream = connector.connect(eventLoop, this);
  }

  /** Applies the pending size and then enables stdin, so that the first input sees that size. */
  final void markReady() {
    ready = true;
    applyPendingSize();
  }

  final boolean isClientWritable() {
    return clientWritable;
  }

  @Override
  public final void resizeTerminal(TerminalSize size) {
    pendingSize = size;
    applyPendingSize();
  }

  private void applyPendingSize() {
    TerminalSize size = pendingSize;
    if (!ready || resizeInProgress) {
      return;
    }
    if (size == null) {
      stdinEnabled = true;
      onWritabilityChanged();
      return;
    }
    pendingSize = null;
    resizeInProgress = true;
    runBlocking(
        () -> tryResize(size),
        _ -> {
          resizeInProgress = false;
          applyPendingSize();
        });
  }

  /** A resize fails if it races with the exit, which must not lose the output or the exit code. */
  private boolean tryResize(TerminalSize size) {
    try {
      applyTerminalSize(size);
      return true;
    } catch (CriException e) {
      LOG.debug("{}: resize to {} failed: {}", action, size, e.getMessage());
      return false;
    }
  }

  @Override
  public final void writeStdin(ByteBuf data) {
    if (stream == null) {
      data.release();
    } else {
      stdinHasPartialLine = data.getByte(data.writerIndex() - 1) != '\n';
      stream.writeStdin(data);
    }
  }

  @Override
  public final void flushStdin() {
    if (stream != null) {
      stream.flushStdin();
    }
  }

  @Override
  public final void onWritabilityChanged() {
    client.setStdinWritable(stdinEnabled && stream != null && stream.isWritable());
  }

  /** Delivers EOF to a process without a TTY. */
  final void closeStdinPipe() {
    if (stream != null) {
      stream.closeStdin();
    }
  }

  /** Delivers EOF through a TTY. After a partial line, the first Ctrl-D only flushes that line. */
  final void sendEofCharacter() {
    byte[] keys = stdinHasPartialLine ? new byte[] {CTRL_D, CTRL_D} : new byte[] {CTRL_D};
    writeStdin(Unpooled.wrappedBuffer(keys));
    flushStdin();
  }

  @Override
  public void onOutput(boolean isStderr, ByteBuf data) {
    if (isStderr) {
      client.writeStderr(data);
    } else {
      client.writeStdout(data);
    }
  }

  @Override
  public final void onReadComplete() {
    client.flushOutput();
  }

  @Override
  public void setOutputWritable(boolean writable) {
    clientWritable = writable;
    setAutoRead(writable);
  }

  final void setAutoRead(boolean autoRead) {
    if (stream != null) {
      stream.setAutoRead(autoRead);
    }
  }

  /** Closes the stream. Callbacks of unfinished asynchronous steps are skipped from now on. */
  void close() {
    closed = true;
    if (stream != null) {
      stream.close();
    }
  }

  final void reportExit(int exitCode) {
    close();
    client.finishWithExitCode(exitCode);
  }

  final void reportFailure(Throwable failure) {
    Throwable cause =
        failure instanceof CompletionException && failure.getCause() != null
            ? failure.getCause()
            : failure;
    close();
    client.finishWithError(
        action + ": " + (cause instanceof CriException ? cause.getMessage() : cause));
  }

  /**
   * Runs {@code task} on a platform thread, and then {@code callback} on the event loop unless the
   * relay is closed by then. An exception ends the session.
   */
  final <T> void runBlocking(Supplier<T> task, Consumer<T> callback) {
    CompletableFuture<T> result = CompletableFuture.supplyAsync(task, TaskExecutors.BLOCKING);
    result.whenCompleteAsync(
        (_, _) -> {
          try {
            if (!closed) {
              callback.accept(result.join());
            }
          } catch (RuntimeException e) {
            reportFailure(e);
          }
        },
        eventLoop);
  }

  final Future<?> scheduleTask(Duration delay, Runnable task) {
    return eventLoop.schedule(task, delay.toMillis(), TimeUnit.MILLISECONDS);
  }
}

package io.dockline.shim.util;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.dockline.shim.util.CriException.Code;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** A task whose execution concurrent callers share. Cancelling a caller does not cancel it. */
public final class SingleFlight<T> {
  private final Supplier<T> task;

  @GuardedBy("this")
  private @Nullable CompletableFuture<T> execution;

  public SingleFlight(Supplier<T> task) {
    this.task = task;
  }

  /** Waits for the execution in progress, or for a new one. */
  public T join() {
    try {
      return getOrStartExecution().get();
    } catch (InterruptedException e) {
      throw toCancellation(e);
    } catch (ExecutionException e) {
      throw e.getCause() instanceof RuntimeException cause ? cause : new IllegalStateException(e);
    }
  }

  /** Also restores the thread's interrupt status. */
  public static CriException toCancellation(InterruptedException cause) {
    Thread.currentThread().interrupt();
    return new CriException(Code.CANCELLED, "the call was cancelled", cause);
  }

  private synchronized CompletableFuture<T> getOrStartExecution() {
    if (execution == null || execution.isDone()) {
      execution = CompletableFuture.supplyAsync(task, TaskExecutors.BLOCKING);
    }
    return execution;
  }
}

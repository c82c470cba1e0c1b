package io.dockline.shim.util;

import com.google.common.util.concurrent.Uninterruptibles;
import io.dockline.shim.util.CriException.Code;
import java.io.IOException;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/**
 * Runs file I/O that can block indefinitely, as on an unresponsive NFS or FUSE mount, with a
 * timeout. A blocked system call cannot be cancelled, so callers with the same key share one
 * pending access and its deadline: retries add no thread, and fail at once after the deadline.
 * Thread-safe.
 */
public final class TimedFileAccess<T> {
  /** File I/O with a result. */
  public interface Access<T> {
    T run() throws IOException;
  }

  private record Pending<T>(FutureTask<T> result, Deadline deadline) {}

  private final Map<String, Pending<T>> pendingByKey = new ConcurrentHashMap<>();
  private final Duration timeout;

  public TimedFileAccess(Duration timeout) {
    this.timeout = timeout;
  }

  /**
   * Returns the result of {@code access}, or of the pending access with the same {@code key}.
   *
   * @param key names the file, and appears in the timeout's message
   * @throws CriException with {@link Code#DEADLINE_EXCEEDED} after the timeout
   */
  public T run(String key, Access<T> access) throws IOException {
    Callable<T> task =
        () -> {
          try {
            return access.run();
          } finally {
            pendingByKey.remove(key);
          }
        };
    Pending<T> created = new Pending<>(new FutureTask<>(task), Deadline.after(timeout));
    Pending<T> existing = pendingByKey.putIfAbsent(key, created);
    if (existing == null) {
      TaskExecutors.BLOCKING.execute(created.result());
    }
    return awaitResult(key, existing == null ? created : existing);
  }

  private T awaitResult(String key, Pending<T> pending) throws IOException {
    try {
      // The wait is bounded, and callers rely on the access having ended unless it timed out.
      return Uninterruptibles.getUninterruptibly(
          pending.result(), pending.deadline().getRemaining().toNanos(), TimeUnit.NANOSECONDS);
    } catch (TimeoutException e) {
      throw new CriException(
          Code.DEADLINE_EXCEEDED,
          "access to %s timed out after %ds: its filesystem does not respond"
              .formatted(key, timeout.toSeconds()),
          e);
    } catch (ExecutionException e) {
      if (e.getCause() instanceof IOException cause) {
        throw cause;
      }
      throw e.getCause() instanceof RuntimeException cause ? cause : new IllegalStateException(e);
    }
  }
}

package io.dockline.shim.exec;

import com.google.common.collect.MapMaker;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/**
 * Limits how many commands are starting concurrently. A start is CPU-bound, so more concurrency
 * would not raise throughput and would starve the node. Thread-safe.
 *
 * <p>A permit expires after {@code permitTimeout}, and one container gets at most half of the
 * permits, so a container in which the OCI runtime hangs does not block the others.
 */
final class ExecStartLimiter {
  /** The permit for one start. {@link #close} is idempotent and thread-safe. */
  interface Permit extends AutoCloseable {
    @Override
    void close();
  }

  private final Map<String, Semaphore> permitsByContainer = new MapMaker().weakValues().makeMap();
  private final int permitCount;
  private final Duration permitTimeout;
  private final Semaphore globalPermits;

  ExecStartLimiter(int permitCount, Duration permitTimeout) {
    this.permitCount = permitCount;
    this.permitTimeout = permitTimeout;
    globalPermits = new Semaphore(permitCount, true);
  }

  Permit acquirePermit(String containerId) throws InterruptedException {
    Semaphore containerPermits =
        permitsByContainer.computeIfAbsent(containerId, _ -> new Semaphore(permitCount / 2, true));
    containerPermits.acquire();
    try {
      globalPermits.acquire();
    } catch (InterruptedException e) {
      containerPermits.release();
      throw e;
    }
    CompletableFuture<Boolean> released = new CompletableFuture<>();
    CompletableFuture<Void> _ =
        released
            .completeOnTimeout(true, permitTimeout.toNanos(), TimeUnit.NANOSECONDS)
            .thenRun(
                () -> {
                  globalPermits.release();
                  containerPermits.release();
                });
    return () -> released.complete(true);
  }
}

package io.dockline.shim.util;

import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/** A point in time on the monotonic clock. Immutable. */
public final class Deadline {
  private final long startNanos = System.nanoTime();
  private final long timeoutNanos;

  private Deadline(Duration timeout) {
    timeoutNanos = TimeUnit.NANOSECONDS.convert(timeout);
  }

  public static Deadline after(Duration timeout) {
    return new Deadline(timeout);
  }

  public boolean isExpired() {
    return getRemaining().isZero();
  }

  /** Returns the time until the deadline, or zero if it has passed. */
  public Duration getRemaining() {
    return Duration.ofNanos(Math.max(0, timeoutNanos - (System.nanoTime() - startNanos)));
  }

  /**
   * Polls {@code condition} until it is true. Returns false if the deadline passes or the thread is
   * interrupted first; the interrupt status is preserved.
   */
  public boolean waitUntil(BooleanSupplier condition, Duration pollInterval) {
    while (!condition.getAsBoolean()) {
      if (isExpired() || Thread.currentThread().isInterrupted()) {
        return false;
      }
      LockSupport.parkNanos(Math.min(pollInterval.toNanos(), getRemaining().toNanos()));
    }
    return true;
  }
}

package io.dockline.shim.util;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import java.time.Duration;
import java.util.concurrent.Future;
import org.jspecify.annotations.Nullable;

/**
 * Interrupts the thread that armed it when a timeout expires. That thread must also close it, which
 * clears an interrupt that the watchdog caused.
 */
public final class Watchdog implements AutoCloseable {
  private final Thread owner = Thread.currentThread();

  @GuardedBy("this")
  private @Nullable Future<?> timer;

  /** Identifies the current timer, since a cancelled one may already be running. */
  @GuardedBy("this")
  private long generation;

  @GuardedBy("this")
  private boolean fired;

  private Watchdog() {}

  public static Watchdog arm(Duration timeout) {
    Watchdog watchdog = new Watchdog();
    watchdog.reset(timeout);
    return watchdog;
  }

  /** Restarts the timer with a new {@code timeout}. */
  public synchronized void reset(Duration timeout) {
    suspend();
    long current = generation;
    timer = TaskExecutors.schedule(timeout, () -> fire(current));
  }

  /** Disables the timeout until the next {@link #reset}. */
  public synchronized void suspend() {
    generation++;
    if (timer != null) {
      timer.cancel(false);
    }
  }

  public synchronized boolean hasFired() {
    return fired;
  }

  private synchronized void fire(long expectedGeneration) {
    if (generation == expectedGeneration) {
      fired = true;
      owner.interrupt();
    }
  }

  @Override
  public synchronized void close() {
    suspend();
    if (fired) {
      Thread.interrupted();
    }
  }
}

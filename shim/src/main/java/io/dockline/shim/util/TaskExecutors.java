package io.dockline.shim.util;

import java.time.Duration;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The process's shared executors. An exception in a task is logged and affects no other task.
 *
 * <p>A virtual thread keeps its carrier during file I/O and native calls, and there is one carrier
 * per core. A few such calls on an unresponsive mount would stop every virtual thread, so they run
 * on {@link #BLOCKING}.
 */
public final class TaskExecutors {
  private static final Logger LOG = LoggerFactory.getLogger(TaskExecutors.class);
  private static final Duration IDLE_THREAD_TIMEOUT = Duration.ofSeconds(15);

  /** Cached platform threads, for tasks that do file I/O or native calls. */
  public static final Executor BLOCKING =
      new ThreadPoolExecutor(
          0,
          Integer.MAX_VALUE,
          IDLE_THREAD_TIMEOUT.toSeconds(),
          TimeUnit.SECONDS,
          new SynchronousQueue<>(),
          configure(Thread.ofPlatform().name("worker").daemon()).factory());

  private static final ThreadFactory VIRTUAL_THREADS =
      configure(Thread.ofVirtual().name("virtual")).factory();

  /** A virtual thread per task, for tasks that wait only on sockets, locks and timers. */
  public static final Executor VIRTUAL = task -> VIRTUAL_THREADS.newThread(task).start();

  private static final ScheduledThreadPoolExecutor TIMER =
      new ScheduledThreadPoolExecutor(1, Thread.ofPlatform().name("timer").daemon().factory());

  private static volatile boolean shutDown;

  static {
    TIMER.setRemoveOnCancelPolicy(true);
  }

  private TaskExecutors() {}

  /** Runs {@code task} on the timer thread after {@code delay}. The task must not block. */
  public static Future<?> schedule(Duration delay, Runnable task) {
    return TIMER.schedule(
        () -> runLogged(task), TimeUnit.NANOSECONDS.convert(delay), TimeUnit.NANOSECONDS);
  }

  /**
   * Runs {@code task} on {@link #BLOCKING} until {@link #shutdown}, with {@code delay} before the
   * first run and between runs.
   */
  public static void scheduleWithFixedDelay(Duration delay, Runnable task) {
    Runnable runAndRepeat =
        () -> {
          if (!shutDown) {
            runLogged(task);
            scheduleWithFixedDelay(delay, task);
          }
        };
    Future<?> _ = schedule(delay, () -> BLOCKING.execute(runAndRepeat));
  }

  /** Stops the periodic tasks. Other tasks and timeouts still run, for calls that are draining. */
  public static void shutdown() {
    shutDown = true;
  }

  private static Thread.Builder configure(Thread.Builder builder) {
    return builder.uncaughtExceptionHandler((_, failure) -> logFailure(failure));
  }

  private static void runLogged(Runnable task) {
    try {
      task.run();
    } catch (RuntimeException e) {
      logFailure(e);
    }
  }

  private static void logFailure(Throwable failure) {
    LOG.error("a background task failed", failure);
  }
}

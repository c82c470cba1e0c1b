package io.dockline.shim.logs;

import io.dockline.shim.util.TaskExecutors;
import java.time.Duration;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * Runs the copy tasks of all containers on one thread. While a task is blocked, as on an
 * unresponsive log directory, one more thread runs the other tasks. Thread-safe.
 */
final class CopyExecutor {
  private static final Duration BLOCKED_THRESHOLD = Duration.ofMillis(500);

  private final ScheduledThreadPoolExecutor threads =
      new ScheduledThreadPoolExecutor(
          1,
          Thread.ofPlatform().name("logs").daemon().factory(),
          new ThreadPoolExecutor.DiscardPolicy());

  void schedule(Runnable task, long delayMillis) {
    Future<?> _ = threads.schedule(() -> runMonitored(task), delayMillis, TimeUnit.MILLISECONDS);
  }

  void shutdown() {
    threads.shutdown();
  }

  private void runMonitored(Runnable task) {
    // Set by the timer or by the task's end, whichever is first.
    AtomicBoolean decided = new AtomicBoolean();
    Future<?> timer = TaskExecutors.schedule(BLOCKED_THRESHOLD, () -> addThread(decided));
    try {
      task.run();
    } finally {
      timer.cancel(false);
      if (decided.getAndSet(true)) {
        removeThread();
      }
    }
  }

  private synchronized void addThread(AtomicBoolean decided) {
    if (!decided.getAndSet(true)) {
      threads.setCorePoolSize(threads.getCorePoolSize() + 1);
    }
  }

  private synchronized void removeThread() {
    threads.setCorePoolSize(threads.getCorePoolSize() - 1);
  }
}

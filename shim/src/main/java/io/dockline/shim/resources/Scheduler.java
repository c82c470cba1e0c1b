package io.dockline.shim.resources;

import io.dockline.shim.util.TaskExecutors;
import java.time.Duration;
import java.util.concurrent.Future;

/** Runs background tasks that may block. */
interface Scheduler {
  Scheduler DEFAULT =
      (delay, task) -> {
        Future<?> _ = TaskExecutors.schedule(delay, () -> TaskExecutors.BLOCKING.execute(task));
      };

  void schedule(Duration delay, Runnable task);
}

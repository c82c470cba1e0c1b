package io.dockline.shim.linux;

import com.google.common.base.Throwables;
import com.google.common.util.concurrent.Uninterruptibles;
import java.io.IOException;
import java.util.Objects;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;

/** Runs a task that changes its thread's namespaces or working directory, which it cannot undo. */
final class DisposableThread {
  /** It must not start a thread or a process, which would inherit the changes. */
  interface Task {
    void run() throws IOException;
  }

  private DisposableThread() {}

  /** Runs {@code task} on a new platform thread, and waits for it. */
  static void run(Task task) throws IOException {
    FutureTask<Boolean> result =
        new FutureTask<>(
            () -> {
              task.run();
              return true;
            });
    Thread.ofPlatform().name("unshare").daemon().start(result);
    try {
      Uninterruptibles.getUninterruptibly(result);
    } catch (ExecutionException e) {
      Throwables.throwIfInstanceOf(Objects.requireNonNull(e.getCause()), IOException.class);
      throw ForeignFunction.rethrowUnchecked(e.getCause());
    }
  }
}

package io.dockline.shim.stats;

import static io.dockline.cgroups.CgroupStats.ABSENT;

import io.dockline.shim.linux.OpenFiles;
import io.dockline.shim.util.Deadline;
import io.dockline.shim.util.TaskExecutors;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Counts one container's descriptors. A container can have a million, so a metrics read returns the
 * previous count and {@link Scheduler} counts again in the background. Thread-safe.
 */
final class OpenFileCounter {
  /** Without a recent result, the caller counts up to this many descriptors itself. */
  private static final int MAX_SYNCHRONOUS_DESCRIPTORS = 128;

  /** Longer than a scrape interval. An older count, as from a crictl call, is not reported. */
  private static final Duration MAX_RESULT_AGE = Duration.ofSeconds(150);

  /** {@code softLimit} is the {@code nofile} limit of the container's first process. */
  record Result(OpenFiles openFiles, long softLimit, Deadline expiry) {}

  private final int pid;
  private final Supplier<List<Integer>> listProcesses;
  private volatile @Nullable Result latest;

  OpenFileCounter(int pid, Supplier<List<Integer>> listProcesses) {
    this.pid = pid;
    this.listProcesses = listProcesses;
  }

  Optional<Result> getLatest() {
    if (findRecentResult().isEmpty()) {
      countDescriptors(MAX_SYNCHRONOUS_DESCRIPTORS);
    }
    return findRecentResult();
  }

  private Optional<Result> findRecentResult() {
    return Optional.ofNullable(latest).filter(result -> !result.expiry.isExpired());
  }

  private void countDescriptors(long maxCount) {
    OpenFiles.count(listProcesses.get(), maxCount)
        .ifPresent(
            openFiles ->
                latest =
                    new Result(
                        openFiles,
                        OpenFiles.readSoftLimit(pid).orElse(ABSENT),
                        Deadline.after(MAX_RESULT_AGE)));
  }

  /** Runs at most one recount at a time, and none while nothing reads the metrics. */
  static final class Scheduler {
    /** Keeps the recount from competing with the response for the CPU. */
    private static final Duration START_DELAY = Duration.ofMillis(500);

    private static final Duration MIN_INTERVAL = Duration.ofSeconds(5);

    private final AtomicBoolean isBusy = new AtomicBoolean();

    void requestRecount(List<OpenFileCounter> counters) {
      if (isBusy.compareAndSet(false, true)) {
        Future<?> _ =
            TaskExecutors.schedule(
                START_DELAY, () -> TaskExecutors.BLOCKING.execute(() -> recountAll(counters)));
      }
    }

    private void recountAll(List<OpenFileCounter> counters) {
      try {
        counters.forEach(counter -> counter.countDescriptors(Long.MAX_VALUE));
      } finally {
        Future<?> _ = TaskExecutors.schedule(MIN_INTERVAL, () -> isBusy.set(false));
      }
    }
  }
}

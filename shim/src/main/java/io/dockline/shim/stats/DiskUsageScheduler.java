package io.dockline.shim.stats;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.dockline.shim.util.Deadline;
import io.dockline.shim.util.RateLimitedLogger;
import io.dockline.shim.util.TaskExecutors;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Optional;
import java.util.concurrent.Future;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/**
 * Runs the disk usage jobs round-robin, in short time slices, so that a large tree delays no other.
 * Thread-safe.
 *
 * <p>One worker runs at a time, and pauses between slices to leave disk and CPU to the pods. A
 * worker that blocks for {@link #STALL_TIMEOUT}, as on an unresponsive mount, is replaced. Each job
 * blocks at most one thread.
 */
final class DiskUsageScheduler {
  static final int ENTRIES_PER_SLICE = 1000;
  static final Duration PERIOD = Duration.ofSeconds(10);

  private static final Duration STALL_TIMEOUT = Duration.ofSeconds(3);
  private static final int PAUSE_TO_WORK_RATIO = 3;
  private static final long MIN_PAUSE_NANOS = Duration.ofMillis(10).toNanos();
  private static final long MAX_PAUSE_NANOS = Duration.ofMillis(100).toNanos();

  /** A wake-up costs more than a small walk, so longer delays end on a multiple of this. */
  private static final long COALESCING_NANOS = Duration.ofSeconds(1).toNanos();

  /** Resumable work. Its slices never overlap, but may run on different threads. */
  interface Job {
    /** Runs one slice, and returns the delay before the next. Empty ends the job. */
    Optional<Duration> runSlice();
  }

  private final RateLimitedLogger log =
      new RateLimitedLogger(LoggerFactory.getLogger(DiskUsageScheduler.class));

  /** The first slice loads native code, which must not compete with the server's startup. */
  private final Deadline startupDelay = Deadline.after(Duration.ofSeconds(1));

  @GuardedBy("this")
  private final Deque<Job> readyJobs = new ArrayDeque<>();

  @GuardedBy("this")
  private @Nullable Worker currentWorker;

  synchronized void submitJob(Job job) {
    readyJobs.add(job);
    if (currentWorker == null) {
      startWorker();
    }
  }

  private void scheduleJob(Job job, Duration delay) {
    if (delay.isZero()) {
      submitJob(job);
      return;
    }
    long nanos = delay.toNanos();
    long advanceNanos =
        nanos > COALESCING_NANOS ? Math.floorMod(System.nanoTime() + nanos, COALESCING_NANOS) : 0;
    Future<?> _ = TaskExecutors.schedule(delay.minusNanos(advanceNanos), () -> submitJob(job));
  }

  @GuardedBy("this")
  private void startWorker() {
    currentWorker = new Worker();
    TaskExecutors.BLOCKING.execute(currentWorker);
  }

  private synchronized void replaceWorker(Worker stalled) {
    if (stalled.equals(currentWorker)) {
      startWorker();
    }
  }

  /** Returns null if {@code worker} must exit, because it was replaced or no job is ready. */
  private synchronized @Nullable Job pollJob(Worker worker) {
    if (!worker.equals(currentWorker)) {
      return null;
    }
    if (readyJobs.isEmpty()) {
      currentWorker = null;
    }
    return readyJobs.poll();
  }

  private final class Worker implements Runnable {
    @Override
    public void run() {
      LockSupport.parkNanos(startupDelay.getRemaining().toNanos());
      long pauseNanos = 0;
      for (Job job = pollJob(this); job != null; job = pollJob(this)) {
        long startNanos = System.nanoTime();
        runJob(job);
        pauseNanos += PAUSE_TO_WORK_RATIO * (System.nanoTime() - startNanos);
        if (pauseNanos >= MIN_PAUSE_NANOS) {
          LockSupport.parkNanos(Math.min(MAX_PAUSE_NANOS, pauseNanos));
          pauseNanos = 0;
        }
      }
    }

    private void runJob(Job job) {
      Future<?> stallTimer = TaskExecutors.schedule(STALL_TIMEOUT, () -> replaceWorker(this));
      try {
        job.runSlice().ifPresent(delay -> scheduleJob(job, delay));
      } catch (RuntimeException | LinkageError e) {
        log.warn("measure disk usage: " + e.getMessage());
        scheduleJob(job, PERIOD);
      }
      stallTimer.cancel(false);
    }
  }
}

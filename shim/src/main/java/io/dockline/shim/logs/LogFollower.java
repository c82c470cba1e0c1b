package io.dockline.shim.logs;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.RateLimitedLogger;
import io.dockline.shim.util.Telemetry;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.WatchKey;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Schedules the copies of one container's log. An idle container waits for inotify. An active one
 * is polled, since an event per line would cost more than the copy. Thread-safe.
 */
final class LogFollower implements LogCopier.Listener {
  private static final int BUSY_THRESHOLD_BYTES = 4096;
  private static final long BUSY_POLL_MILLIS = 5;
  private static final long SLOW_POLL_MILLIS = 25;
  private static final long RETRY_MILLIS = 1000;
  private static final long WAIT_FOR_WRITE = -1;

  /**
   * Shared by all followers. Each executor task copies one batch, so no container starves another.
   */
  record Context(
      CopyExecutor executor,
      DirectoryWatcher watcher,
      Telemetry telemetry,
      RateLimitedLogger warnings) {}

  private final String id;
  private final LogFiles files;
  private final Context context;
  private final Consumer<LogFollower> onRelease;
  private final ReentrantLock lock = new ReentrantLock(true);
  private final AtomicBoolean scheduled = new AtomicBoolean();
  private volatile long lagBytes;
  private volatile boolean exited;
  private volatile boolean released;

  @GuardedBy("lock")
  private @Nullable LogCopier copier;

  @GuardedBy("lock")
  private @Nullable WatchKey watch;

  @GuardedBy("lock")
  private boolean active;

  LogFollower(String id, LogFiles files, Context context, Consumer<LogFollower> onRelease) {
    this.id = id;
    this.files = files;
    this.context = context;
    this.onRelease = onRelease;
  }

  long getLagBytes() {
    return lagBytes;
  }

  /** Creates the CRI file of a container that is about to start, and schedules the first copy. */
  void start() throws IOException {
    exited = false;
    lock.lock();
    try {
      if (!released && !new DockerLog(files.dockerDirectory()).exists()) {
        if (!Files.isDirectory(files.dockerDirectory())) {
          throw new IOException(
              "Docker's container directory "
                  + files.dockerDirectory()
                  + " is not visible to dockline");
        }
        getOrOpenCopier();
      }
    } finally {
      lock.unlock();
    }
    scheduleNow();
  }

  void reopen() throws IOException {
    lock.lock();
    try {
      if (released || exited) {
        throw new IOException("the container is not running");
      }
      getOrOpenCopier().reopen();
    } finally {
      lock.unlock();
    }
  }

  /**
   * Copies one batch of an exited container's output, and returns whether another is ready. After a
   * failure, the executor retries.
   */
  boolean drainBatch() {
    exited = true;
    lock.lock();
    try {
      long delayMillis = copyNextBatch();
      if (delayMillis > 0) {
        schedule(delayMillis);
      }
      return delayMillis == 0;
    } finally {
      lock.unlock();
    }
  }

  /** Schedules the copy of the rest of an exited container's output. */
  void drainInBackground() {
    exited = true;
    scheduleNow();
  }

  /** Returns a key for {@code operation} that is unique to this container, for error messages. */
  String describe(String operation) {
    return "%s (%s, container %s)".formatted(files.criLog(), operation, Text.shortenId(id));
  }

  /** Prevents further copies, without waiting for one that is in progress. */
  void cancel() {
    released = true;
    onRelease.accept(this);
  }

  void release() {
    lock.lock();
    try {
      cancel();
      unwatch();
      if (copier != null) {
        copier.close();
      }
    } catch (IOException e) {
      onError("close " + files.criLog(), e);
    } finally {
      lock.unlock();
    }
  }

  private void scheduleNow() {
    schedule(0);
  }

  private void schedule(long delayMillis) {
    if (scheduled.compareAndSet(false, true)) {
      context.executor().schedule(this::runScheduledCopy, delayMillis);
    }
  }

  private void runScheduledCopy() {
    scheduled.set(false);
    long delayMillis = SLOW_POLL_MILLIS;
    // The lock's holder may be blocked in I/O, and waiting for it would occupy the executor.
    if (lock.tryLock()) {
      try {
        delayMillis = copyNextBatch();
      } finally {
        lock.unlock();
      }
    }
    if (delayMillis != WAIT_FOR_WRITE && !released) {
      schedule(delayMillis);
    }
  }

  /** Copies a batch, and returns the milliseconds until the next, or {@link #WAIT_FOR_WRITE}. */
  @GuardedBy("lock")
  private long copyNextBatch() {
    try {
      if (released) {
        return WAIT_FOR_WRITE;
      }
      return exited ? copyExited() : copyRunning();
    } catch (IOException | RuntimeException e) {
      onError("copy to " + files.criLog(), e instanceof IOException io ? io : new IOException(e));
      unwatch();
      return RETRY_MILLIS;
    } finally {
      lagBytes = copier == null ? 0 : copier.getLagBytes();
    }
  }

  @GuardedBy("lock")
  private long copyExited() throws IOException {
    if (copier != null || isUnfinished()) {
      LogCopier openCopier = getOrOpenCopier();
      openCopier.copy(true);
      if (openCopier.hasMore()) {
        return 0;
      }
      openCopier.tryWriteCheckpoint(true);
    }
    release();
    return WAIT_FOR_WRITE;
  }

  /** A missing CRI log directory means that kubelet deleted the logs, so it is not recreated. */
  private boolean isUnfinished() throws IOException {
    return !LogCheckpoint.read(files.checkpoint()).map(LogCheckpoint::finished).orElse(false)
        && new DockerLog(files.dockerDirectory()).exists()
        && Files.isDirectory(files.criLog().resolveSibling("."));
  }

  @GuardedBy("lock")
  private long copyRunning() throws IOException {
    LogCopier openCopier = getOrOpenCopier();
    int copiedBytes = openCopier.copy(false);
    boolean wasActive = active;
    active = copiedBytes > 0 || openCopier.hasMore();
    if (active) {
      boolean busy = openCopier.hasMore() || copiedBytes >= BUSY_THRESHOLD_BYTES;
      if (wasActive || busy) {
        unwatch();
      }
      return openCopier.hasMore() ? 0 : busy ? BUSY_POLL_MILLIS : SLOW_POLL_MILLIS;
    }
    // Docker creates the local driver's directory during the start, which wakes the first watch.
    if (watch != null && !watch.watchable().equals(openCopier.getSourceDirectory())) {
      unwatch();
    }
    return watch == null ? startWatch(openCopier.getSourceDirectory()) : WAIT_FOR_WRITE;
  }

  @GuardedBy("lock")
  private long startWatch(Path directory) {
    try {
      watch = context.watcher().watch(directory, this::scheduleNow);
      // A write may have happened just before the watch was registered.
      return 0;
    } catch (NoSuchFileException e) {
      // The container was removed through Docker.
      return RETRY_MILLIS;
    } catch (IOException e) {
      onError("watch Docker's log, which is polled instead", e);
      return RETRY_MILLIS;
    }
  }

  @GuardedBy("lock")
  private void unwatch() {
    if (watch != null) {
      context.watcher().cancel(watch);
      watch = null;
    }
  }

  @GuardedBy("lock")
  private LogCopier getOrOpenCopier() throws IOException {
    if (copier == null) {
      Files.createDirectories(files.criLog().getParent());
      copier = LogCopier.open(files, this);
    }
    return copier;
  }

  @Override
  public void onGap(String cause) {
    context.telemetry().recordLogGap();
    context.warnings().warn(describeLog() + ": gap in " + files.criLog() + ": " + cause);
  }

  @Override
  public void onError(String action, IOException cause) {
    context
        .warnings()
        .warn(CriException.fromIoException(describeLog() + ": " + action, cause).getMessage());
  }

  private String describeLog() {
    return "log of container " + Text.shortenId(id);
  }
}

package io.dockline.shim.logs;

import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Parallel;
import io.dockline.shim.util.RateLimitedLogger;
import io.dockline.shim.util.Telemetry;
import io.dockline.shim.util.TimedFileAccess;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Copies the output of all containers to their CRI log files. Thread-safe. */
public final class ContainerLogs implements AutoCloseable {
  /** The log driver of containers, unless dockerd has a remote driver with a local cache. */
  public static final String DRIVER = "local";

  /**
   * The options of {@link #DRIVER}. Docker adds the others from its {@code log-opts}. {@code mode}
   * is among those, because Docker rejects an inherited {@code max-buffer-size} in blocking mode.
   */
  public static final Map<String, String> DRIVER_OPTIONS =
      Map.of(
          "max-size",
          Long.toString(DockerLog.FILE_BYTES),
          "max-file",
          Integer.toString(DockerLog.FILE_COUNT),
          "compress",
          "false");

  /** The options that enable and size the local cache of a remote log driver. */
  public static final Map<String, String> CACHE_OPTIONS =
      Map.of(
          "cache-disabled",
          "false",
          "cache-max-size",
          Long.toString(DockerLog.CACHE_FILE_BYTES),
          "cache-max-file",
          Integer.toString(DockerLog.CACHE_FILE_COUNT));

  /** How long a caller waits for one operation on a log directory that does not respond. */
  private static final Duration IO_TIMEOUT = Duration.ofSeconds(10);

  private static final Logger LOG = LoggerFactory.getLogger(ContainerLogs.class);

  private final Map<String, LogFollower> followers = new ConcurrentHashMap<>();
  private final LogFollower.Context context;

  private final TimedFileAccess<Boolean> fileAccess;

  public ContainerLogs(Telemetry telemetry) {
    this(telemetry, IO_TIMEOUT);
  }

  ContainerLogs(Telemetry telemetry, Duration ioTimeout) {
    fileAccess = new TimedFileAccess<>(ioTimeout);
    context =
        new LogFollower.Context(
            new CopyExecutor(), new DirectoryWatcher(), telemetry, new RateLimitedLogger(LOG));
  }

  /**
   * Starts copying a container's output. Call it just before the container starts, which creates
   * the CRI file, and for each running container when the server starts. Idempotent.
   */
  public void follow(String id, LogFiles files) {
    LogFollower follower = getOrCreateFollower(id, files);
    try {
      runTimed("open", follower, follower::start);
    } catch (IOException e) {
      forget(id);
      throw CriException.fromIoException("open the log " + files.criLog(), e);
    }
  }

  /** Switches to a new file after kubelet has renamed the old one. A failure creates no file. */
  public void reopen(String id) {
    LogFollower follower = followers.get(id);
    if (follower == null) {
      throw new CriException(
          Code.FAILED_PRECONDITION, "the container is not running, or has no log path");
    }
    try {
      runTimed("reopen", follower, follower::reopen);
    } catch (IOException e) {
      throw CriException.fromIoException("open a new log file", e);
    }
  }

  /**
   * Copies the rest of an exited container's output. Does not throw: a failed or timed-out copy is
   * retried in the background until {@link #forget}. Idempotent, and cheap once the log is
   * complete.
   */
  public void finish(String id, LogFiles files) {
    LogFollower follower = getOrCreateFollower(id, files);
    try {
      boolean hasMore = true;
      while (hasMore) {
        hasMore = fileAccess.run(follower.describe("finish"), follower::drainBatch);
      }
    } catch (IOException | CriException e) {
      context.warnings().warn("the copy continues in the background: " + e.getMessage());
      follower.drainInBackground();
    }
  }

  /**
   * Stops copying a removed container's log, and waits for a copy in progress to end or time out.
   */
  public void forget(String id) {
    LogFollower follower = followers.get(id);
    if (follower != null) {
      follower.cancel();
      try {
        runTimed("close", follower, follower::release);
      } catch (IOException | CriException e) {
        context.warnings().warn("the log is closed in the background: " + e.getMessage());
      }
    }
  }

  private interface Operation {
    void run() throws IOException;
  }

  private void runTimed(String name, LogFollower follower, Operation operation) throws IOException {
    fileAccess.run(
        follower.describe(name),
        () -> {
          operation.run();
          return true;
        });
  }

  /** Returns the number of bytes in Docker's logs that are not yet copied. */
  public long getLagBytes() {
    return followers.values().stream().mapToLong(LogFollower::getLagBytes).sum();
  }

  private LogFollower getOrCreateFollower(String id, LogFiles files) {
    return followers.computeIfAbsent(
        id, _ -> new LogFollower(id, files, context, released -> followers.remove(id, released)));
  }

  /** Stops copying. The next server resumes each log from its checkpoint. */
  @Override
  public void close() {
    context.executor().shutdown();
    Parallel.forEach(List.copyOf(followers.keySet()), this::forget);
    try {
      context.watcher().close();
    } catch (IOException e) {
      LOG.debug("closing the log directory watcher failed", e);
    }
  }
}

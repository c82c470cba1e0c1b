package io.dockline.shim.docker;

import com.fasterxml.jackson.annotation.JsonProperty;
import io.dockline.shim.util.Timestamps;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** The fields of Docker's container inspect response that dockline uses. {@code Env} is not one. */
public record ContainerInspectResponse(
    String id,
    String name,
    String created,
    String image,
    State state,
    Config config,
    HostConfig hostConfig,
    List<MountPoint> mounts,
    @Nullable GraphDriver graphDriver,
    String resolvConfPath,
    String logPath) {

  /** Returns the name without Docker's leading slash. */
  public String getPlainName() {
    return toPlainName(name);
  }

  public static String toPlainName(String name) {
    return name.startsWith("/") ? name.substring(1) : name;
  }

  /**
   * Whether {@link #hostConfig} and {@link #mounts} are real. If not, their zero and empty values
   * must not be read as "no limit" and "no mount". Docker gives every container a network mode.
   */
  public boolean hasDetails() {
    return !hostConfig.networkMode().isEmpty();
  }

  /** Returns the host directories of the container's Docker volumes. */
  public List<String> getVolumePaths() {
    return mounts.stream()
        .filter(mount -> mount.type().equals("volume"))
        .map(MountPoint::source)
        .toList();
  }

  /** Returns the host directory of the writable layer, if the storage driver names one. */
  public Optional<String> findUpperDirectory() {
    return Optional.ofNullable(graphDriver).map(driver -> driver.data().get("UpperDir"));
  }

  /** Whether a state name of Docker's, as in {@link State#status}, means a live process. */
  public static boolean isRunningStatus(String status) {
    return status.equals("running") || status.equals("paused") || status.equals("restarting");
  }

  /** The state of the first process. */
  public record State(
      String status,
      int pid,
      @Nullable Integer exitCode,
      @JsonProperty("OOMKilled") boolean oomKilled,
      String error,
      String startedAt,
      String finishedAt) {

    public boolean isRunning() {
      return isRunningStatus(status);
    }

    public boolean hasExited() {
      return status.equals("exited") || status.equals("dead") || status.equals("removing");
    }

    /**
     * The code 0 of a container that never ran, such as a {@code dead} one, is no exit code. Nor is
     * that of a second start that the wrapper rejected, which replaces the real one.
     */
    public boolean hasExitCode() {
      return exitCode != null
          && (exitCode != 0 || getStartedAtNanos() != 0)
          && !StartErrors.isAborted(error);
    }

    /** Whether Docker tried to start the process, and failed in a way that is final. */
    public boolean hasFailedToStart() {
      return status.equals("created") && !error.isEmpty() && !StartErrors.isAborted(error);
    }

    /** Whether this state is of a later run than the one that started at {@code startedAtNanos}. */
    public boolean isRerunOf(long startedAtNanos) {
      return getStartedAtNanos() > startedAtNanos;
    }

    public long getStartedAtNanos() {
      return Timestamps.parse(startedAt);
    }

    public long getFinishedAtNanos() {
      return Timestamps.parse(finishedAt);
    }
  }

  /** The create request's portable settings, merged with the image's. */
  public record Config(
      String image,
      String hostname,
      String user,
      String stopSignal,
      boolean tty,
      boolean openStdin,
      boolean stdinOnce,
      Map<String, String> labels) {}

  /** The create request's host settings. */
  public record HostConfig(
      String networkMode,
      String pidMode,
      String ipcMode,
      String cgroupParent,
      String runtime,
      boolean privileged,
      long cpuShares,
      long cpuPeriod,
      long cpuQuota,
      long memory,
      long memorySwap,
      long oomScoreAdj,
      long shmSize,
      String cpusetCpus,
      String cpusetMems) {}

  /** A bind mount or a volume. */
  public record MountPoint(
      String type,
      String source,
      String destination,
      @JsonProperty("RW") boolean writable,
      String propagation) {}

  /** The storage driver's directories, such as {@code UpperDir}. */
  public record GraphDriver(String name, Map<String, String> data) {}
}

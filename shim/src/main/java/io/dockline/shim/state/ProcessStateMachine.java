package io.dockline.shim.state;

import io.dockline.api.v1.ContainerState;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.persistence.format.Process;
import io.dockline.shim.persistence.format.Process.ExitKind;
import java.time.Duration;
import java.util.Objects;

/**
 * The transitions of a first process, which containers and sandboxes share: CREATED to RUNNING to
 * EXITED, and never backwards. Pure.
 */
final class ProcessStateMachine {
  // The first two are the codes that containerd reports in the same cases.
  private static final int UNKNOWN_EXIT_CODE = 255;
  private static final int START_ERROR_EXIT_CODE = 128;
  private static final int SIGKILL_EXIT_CODE = 128 + 9;

  /** A failing exit this close to an {@code oom} event is attributed to the OOM kill. */
  private static final long OOM_WINDOW_NANOS = Duration.ofSeconds(2).toNanos();

  private ProcessStateMachine() {}

  /** Returns the successor of {@code current}, given the state in an inspect response. */
  static Process applyInspect(
      Process current, ContainerInspectResponse.State docker, ExitEvidence evidence, long time) {
    if (current.getState() != ContainerState.CONTAINER_CREATED
        && docker.isRerunOf(current.getStartedAt())) {
      // Docker's exit code belongs to the second run.
      return applyLoss(current, "the container was restarted through Docker", evidence, time);
    }
    if (current.getState() == ContainerState.CONTAINER_EXITED) {
      boolean codeArrivedLate =
          current.getExitKind() == ExitKind.CODE_UNKNOWN
              && docker.hasExited()
              && docker.hasExitCode();
      return codeArrivedLate ? toExited(current, docker, current.getFinishedAt()) : current;
    }
    if (docker.isRunning() && current.getState() == ContainerState.CONTAINER_CREATED) {
      return current.toBuilder()
          .setState(ContainerState.CONTAINER_RUNNING)
          .setPid(docker.pid())
          .setStartedAt(docker.getStartedAtNanos())
          .build();
    }
    if (docker.hasExited()) {
      return docker.hasExitCode()
          ? toExited(current, docker, time)
          : applyLoss(current, "Docker reports no exit code", evidence, time);
    }
    if (docker.hasFailedToStart() && current.getState() == ContainerState.CONTAINER_CREATED) {
      return markExited(current, time)
          .setExitKind(ExitKind.START_FAILED)
          .setExitCode(START_ERROR_EXIT_CODE)
          .setError(docker.error())
          .build();
    }
    return current;
  }

  /** Returns the successor of a process that is gone, and whose exit no inspect response shows. */
  static Process applyLoss(Process current, String cause, ExitEvidence evidence, long time) {
    if (current.getState() == ContainerState.CONTAINER_EXITED) {
      return current;
    }
    return markExited(current, time)
        .setExitKind(
            evidence.eventExitCode().isPresent() ? ExitKind.REPORTED : ExitKind.CODE_UNKNOWN)
        .setExitCode(evidence.eventExitCode().orElse(UNKNOWN_EXIT_CODE))
        .setError(cause)
        .build();
  }

  /**
   * Returns whether an OOM kill ended the process. Docker's flag and the cgroup's counter also
   * count the kills of child processes, so they need an exit by SIGKILL, or a failure right after
   * the kill.
   */
  static boolean isOomKilled(Process exited, boolean dockerOomFlag, ExitEvidence evidence) {
    boolean anyOomKill =
        dockerOomFlag || evidence.cgroupOomKill() || evidence.lastOomEventAt() != 0;
    boolean followsOomEvent =
        Math.abs(exited.getFinishedAt() - evidence.lastOomEventAt()) < OOM_WINDOW_NANOS;
    return anyOomKill
        && (exited.getExitCode() == SIGKILL_EXIT_CODE
            || (exited.getExitCode() != 0 && followsOomEvent));
  }

  private static Process toExited(
      Process current, ContainerInspectResponse.State docker, long fallbackTime) {
    Process started =
        current.getStartedAt() != 0
            ? current
            : current.toBuilder().setStartedAt(docker.getStartedAtNanos()).build();
    long finishedAt = docker.getFinishedAtNanos();
    return markExited(started, finishedAt != 0 ? finishedAt : fallbackTime)
        .setExitKind(ExitKind.REPORTED)
        .setExitCode(Objects.requireNonNull(docker.exitCode()))
        .setError(docker.error())
        .build();
  }

  /** Sets both times, since kubelet reads them even for a container that never ran. */
  private static Process.Builder markExited(Process current, long finishedAt) {
    long startedAt = current.getStartedAt() != 0 ? current.getStartedAt() : finishedAt;
    return current.toBuilder()
        .setState(ContainerState.CONTAINER_EXITED)
        .setPid(0)
        .setStartedAt(startedAt)
        .setFinishedAt(Math.max(startedAt, finishedAt));
  }
}

package io.dockline.shim.exec;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.dockline.shim.linux.Processes;
import io.dockline.shim.linux.Syscalls;
import java.io.IOException;
import java.nio.file.Files;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * A snapshot of {@code /proc/PID/stat}. {@code pid} and {@code startTime} together identify the
 * process, so a later process with the same PID is never signalled. Methods that read procfs or
 * send a signal must run on a platform thread.
 *
 * @param foregroundGroupId the foreground process group of its TTY, or -1
 */
record HostProcess(
    int pid,
    long startTime,
    boolean exited,
    int parentPid,
    int groupId,
    int sessionId,
    int foregroundGroupId) {

  static Optional<HostProcess> find(int pid) {
    try {
      return parse(
          pid, Files.readString(Processes.getProcDirectory(pid).resolve("stat"), ISO_8859_1));
    } catch (IOException _) {
      return Optional.empty();
    }
  }

  /** Returns an empty result for an empty {@code stat}, which a vanishing process can produce. */
  static Optional<HostProcess> parse(int pid, String stat) {
    if (stat.isEmpty()) {
      return Optional.empty();
    }
    // These fields follow the command name, which is in parentheses and may contain any character.
    String[] fields = stat.substring(stat.lastIndexOf(')') + 2).split(" ", 21);
    // A main thread that called pthread_exit is a zombie while the other threads run.
    boolean exited = "ZX".contains(fields[0]) && Integer.parseInt(fields[17]) <= 1;
    return Optional.of(
        new HostProcess(
            pid,
            Long.parseLong(fields[19]),
            exited,
            Integer.parseInt(fields[1]),
            Integer.parseInt(fields[2]),
            Integer.parseInt(fields[3]),
            Integer.parseInt(fields[5])));
  }

  /** Whether {@code other} is a snapshot of this process. */
  boolean isSameProcess(@Nullable HostProcess other) {
    return other != null && pid == other.pid && startTime == other.startTime;
  }

  /** Returns a new snapshot, unless the process has exited. */
  Optional<HostProcess> refreshSnapshot() {
    return find(pid).filter(current -> isSameProcess(current) && !current.exited);
  }

  boolean isAlive() {
    return refreshSnapshot().isPresent();
  }

  /** Whether the process has exited and its parent has waited for it. */
  boolean isReaped() {
    return find(pid).filter(this::isSameProcess).isEmpty();
  }

  /** Returns the timer slack of the main thread in nanoseconds, or 0 if the process is gone. */
  long readTimerSlack() {
    try {
      return Long.parseUnsignedLong(
          Files.readString(Processes.getProcDirectory(pid).resolve("timerslack_ns")).strip());
    } catch (IOException _) {
      return 0;
    }
  }

  void sendSignal(int signal) {
    if (isAlive()) {
      Syscalls.kill(pid, signal);
    }
  }
}

package io.dockline.shim.state;

import java.util.OptionalInt;

/**
 * What is known about a process's exit from sources other than Docker's inspect response.
 *
 * @param eventExitCode the exit code in the container's first {@code die} event
 * @param lastOomEventAt the time of the container's last {@code oom} event, or 0
 * @param cgroupOomKill whether the cgroup's {@code oom_kill} counter rose during the run
 */
public record ExitEvidence(OptionalInt eventExitCode, long lastOomEventAt, boolean cgroupOomKill) {
  public static final ExitEvidence NONE = new ExitEvidence(OptionalInt.empty(), 0, false);
}

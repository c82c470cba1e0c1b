package io.dockline.shim.exec;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.ToLongFunction;

/**
 * Identifies the descendants of one command, including a daemon that has left its parent and its
 * session. The tag is a distinct timer slack, because that is inherited through fork and exec, is
 * visible in procfs, and changes neither the environment, the cgroup nor the limits. It delays a
 * timer by up to 66 µs more than the default does.
 *
 * @param createdAtTicks the time since boot, in the unit of {@link HostProcess#startTime}
 */
record ProcessTag(int timerSlackNanos, long createdAtTicks) {
  /** Tags are odd, so none equals the default of 50 µs or a value that a program would choose. */
  private static final int MIN_SLACK_NANOS = 50_001;

  private static final int TAG_COUNT = 1 << 15;
  private static final Set<Integer> SLACKS_IN_USE = ConcurrentHashMap.newKeySet();

  /** Returns a tag that no other command has until {@link #release}. */
  static ProcessTag acquire() throws IOException {
    // The uptime has two decimals, and a tick is a hundredth of a second.
    String uptime = Files.readString(Path.of("/proc/uptime"));
    long ticks = Long.parseLong(uptime.substring(0, uptime.indexOf(' ')).replace(".", ""));
    while (true) {
      int slackNanos = MIN_SLACK_NANOS + 2 * ThreadLocalRandom.current().nextInt(TAG_COUNT);
      if (SLACKS_IN_USE.add(slackNanos)) {
        return new ProcessTag(slackNanos, ticks);
      }
    }
  }

  void release() {
    SLACKS_IN_USE.remove(timerSlackNanos);
  }

  /**
   * Returns the {@code candidates} that have this tag. If one of them is older than the tag, an
   * earlier command had the same value and left a daemon, so none is returned.
   */
  List<HostProcess> filterTagged(
      List<HostProcess> candidates, ToLongFunction<HostProcess> readSlack) {
    List<HostProcess> tagged =
        candidates.stream()
            .filter(process -> readSlack.applyAsLong(process) == timerSlackNanos)
            .toList();
    return tagged.stream().anyMatch(process -> process.startTime() < createdAtTicks)
        ? List.of()
        : tagged;
  }
}

package io.dockline.shim.exec;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.dockline.shim.linux.ChildProcesses;
import io.dockline.shim.util.TaskExecutors;
import java.io.IOException;
import java.time.Duration;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * Makes the server a subreaper, so that it becomes the parent of a command when the runtime exits,
 * and reaps the other orphans that it then receives: those of commands in the host's PID namespace,
 * and of CNI plugins. Thread-safe.
 */
final class OrphanReaper {
  private static final Duration SCAN_INTERVAL = Duration.ofSeconds(5);

  /** runc gives this mask to a container's first process, and its own to an exec. */
  private static final int CONTAINER_UMASK = 0022;

  @GuardedBy("this")
  private boolean started;

  /** Confined to the periodic task. */
  private Set<HostProcess> previousZombies = Set.of();

  /** Idempotent. The first exec calls it, so that the native calls do not delay the startup. */
  synchronized void start() throws IOException {
    if (!started) {
      ChildProcesses.becomeSubreaper();
      ChildProcesses.setUmask(CONTAINER_UMASK);
      TaskExecutors.scheduleWithFixedDelay(SCAN_INTERVAL, this::reapOrphans);
      started = true;
    }
  }

  /**
   * Reaps the children that were zombies at the previous scan too. A child for which a thread
   * waits, such as a CNI plugin, is reaped at once by that thread, which needs its exit code.
   */
  private void reapOrphans() {
    Set<HostProcess> zombies = ChildProcesses.hasZombieChild() ? listZombieChildren() : Set.of();
    for (HostProcess zombie : zombies) {
      if (previousZombies.contains(zombie)) {
        ChildProcesses.reapIfZombie(zombie.pid());
      }
    }
    previousZombies = zombies;
  }

  private static Set<HostProcess> listZombieChildren() {
    return ProcessHandle.current()
        .children()
        .flatMap(child -> HostProcess.find((int) child.pid()).stream())
        .filter(HostProcess::exited)
        .collect(Collectors.toSet());
  }
}

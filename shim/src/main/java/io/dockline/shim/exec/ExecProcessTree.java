package io.dockline.shim.exec;

import io.dockline.cgroups.Cgroup;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.linux.ChildProcesses;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.linux.Syscalls;
import io.dockline.shim.util.Deadline;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Queue;
import java.util.Set;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Finds and signals the processes that an exec started. The methods read procfs, so they must run
 * on a platform thread.
 *
 * <p>Only processes in the container's cgroup are candidates. A candidate is a member if it is the
 * root process of the exec, has the exec's {@link ProcessTag}, shares a session with a member, or
 * is the child of a member. Each exec creates a session, and a session is entered only by fork, so
 * no rule matches the container's own processes or those of another exec.
 */
final class ExecProcessTree {
  private static final int SIGCONT = 18;
  private static final int MAX_SCAN_COUNT = 100;
  private static final Duration EXIT_TIMEOUT = Duration.ofSeconds(2);
  private static final Duration EXIT_POLL_INTERVAL = Duration.ofMillis(2);
  private static final ProcFileReader PROC_FILES = new ProcFileReader(Duration.ofSeconds(2));

  private final Cgroups cgroups;
  private final String containerId;
  private final int firstPid;

  /** {@code firstPid} is the container's first process. */
  ExecProcessTree(Cgroups cgroups, String containerId, int firstPid) {
    this.cgroups = cgroups;
    this.containerId = containerId;
    this.firstPid = firstPid;
  }

  /**
   * Kills all members, and waits up to {@link #EXIT_TIMEOUT} for their exit.
   *
   * @param rootPid the server's child that runs the command; null if it has been reaped
   */
  void killAll(@Nullable Integer rootPid, ProcessTag tag) {
    HostProcess root = rootPid == null ? null : readProcess(rootPid).orElse(null);
    Optional<Cgroup> cgroup = findCgroup(root);
    // All members are stopped before any is killed. A stopped process cannot fork, keeps its
    // children, and cannot run the next command of a script when its current child dies.
    Map<Integer, HostProcess> stopped = new HashMap<>();
    try {
      boolean foundNewMember = true;
      for (int scan = 0; foundNewMember && scan < MAX_SCAN_COUNT; scan++) {
        foundNewMember = false;
        List<HostProcess> candidates = listProcesses(cgroup, root);
        Set<HostProcess> tagged =
            new HashSet<>(tag.filterTagged(candidates, HostProcess::readTimerSlack));
        Predicate<HostProcess> isKnownMember =
            process ->
                process.isSameProcess(root)
                    || process.isSameProcess(stopped.get(process.pid()))
                    || tagged.contains(process);
        for (HostProcess member : findMembers(candidates, isKnownMember)) {
          if (!member.isSameProcess(stopped.put(member.pid(), member))) {
            member.sendSignal(Syscalls.SIGSTOP);
            foundNewMember = true;
          }
        }
      }
    } finally {
      stopped.values().forEach(member -> member.sendSignal(Syscalls.SIGKILL));
    }
    Deadline deadline = Deadline.after(EXIT_TIMEOUT);
    for (HostProcess member : stopped.values()) {
      // ExecProcess reaps the root process. The new parent of an orphan may never reap it.
      deadline.waitUntil(
          () -> member.isSameProcess(root) ? member.isReaped() : !member.isAlive(),
          EXIT_POLL_INTERVAL);
    }
    // In the host's PID namespace, the orphans are now children of the server.
    stopped.values().stream()
        .filter(member -> !member.isSameProcess(root))
        .forEach(member -> ChildProcesses.reapIfZombie(member.pid()));
  }

  /**
   * Sends SIGHUP and SIGCONT to {@code sessionLeader} and its foreground process group, as the
   * kernel does on a TTY hangup. Background jobs are left to their shell, so {@code nohup} works.
   */
  void hangUpSession(HostProcess sessionLeader) {
    int foregroundGroupId =
        sessionLeader.refreshSnapshot().map(HostProcess::foregroundGroupId).orElse(-1);
    List<HostProcess> recipients = new ArrayList<>(List.of(sessionLeader));
    for (HostProcess process : listProcesses(findCgroup(sessionLeader), null)) {
      if (process.sessionId() == sessionLeader.pid()
          && process.groupId() == foregroundGroupId
          && process.pid() != sessionLeader.pid()) {
        recipients.add(process);
      }
    }
    for (HostProcess process : recipients) {
      process.sendSignal(Syscalls.SIGHUP);
      process.sendSignal(SIGCONT);
    }
  }

  /** Returns the transitive closure of the known members, in time linear in {@code candidates}. */
  private static List<HostProcess> findMembers(
      List<HostProcess> candidates, Predicate<HostProcess> isKnownMember) {
    Map<Integer, List<HostProcess>> byParent = new HashMap<>();
    Map<Integer, List<HostProcess>> bySession = new HashMap<>();
    Queue<HostProcess> pending = new ArrayDeque<>();
    for (HostProcess process : candidates) {
      byParent.computeIfAbsent(process.parentPid(), _ -> new ArrayList<>()).add(process);
      bySession.computeIfAbsent(process.sessionId(), _ -> new ArrayList<>()).add(process);
      if (isKnownMember.test(process)) {
        pending.add(process);
      }
    }
    Set<Integer> visitedPids = new HashSet<>();
    List<HostProcess> members = new ArrayList<>();
    while (!pending.isEmpty()) {
      HostProcess member = pending.remove();
      if (visitedPids.add(member.pid())) {
        members.add(member);
        pending.addAll(Objects.requireNonNullElse(byParent.remove(member.pid()), List.of()));
        pending.addAll(Objects.requireNonNullElse(bySession.remove(member.sessionId()), List.of()));
      }
    }
    return members;
  }

  /** A privileged process can leave the cgroup, so either of two processes may locate it. */
  private Optional<Cgroup> findCgroup(@Nullable HostProcess root) {
    return cgroups
        .findCgroupOfProcess(firstPid, containerId)
        .or(
            () ->
                Optional.ofNullable(root)
                    .flatMap(process -> cgroups.findCgroupOfProcess(process.pid(), containerId)));
  }

  private static List<HostProcess> listProcesses(
      Optional<Cgroup> cgroup, @Nullable HostProcess root) {
    Set<Integer> pids = new HashSet<>(cgroup.map(Cgroup::listProcesses).orElse(List.of()));
    if (root != null) {
      pids.add(root.pid());
    }
    return pids.stream().flatMap(pid -> readProcess(pid).stream()).toList();
  }

  /** Reads with a timeout, so that one blocked process does not prevent the others' signals. */
  private static Optional<HostProcess> readProcess(int pid) {
    return HostProcess.parse(
        pid, PROC_FILES.readOrEmpty(Processes.getProcDirectory(pid).resolve("stat")));
  }
}

package io.dockline.shim.cni;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.google.common.collect.Comparators;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Deadline;
import io.dockline.shim.util.TaskExecutors;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.stream.Stream;

/**
 * Kills plugin processes that outlived their ADD call, because it timed out or dockline was killed.
 * One that kept running after DEL could allocate an address that nothing would release.
 */
final class OrphanedPluginKiller {
  /** A plugin that exits by itself leaves no partial state, so SIGKILL is delayed by this much. */
  private static final Duration GRACE_PERIOD = Duration.ofSeconds(2);

  private static final Duration POLL_INTERVAL = Duration.ofMillis(20);
  private static final Duration ENVIRON_READ_TIMEOUT = Duration.ofSeconds(2);
  private static final Map<Path, CompletableFuture<String>> PENDING_READS =
      new ConcurrentHashMap<>();

  private OrphanedPluginKiller() {}

  static void killProcessTree(ProcessHandle process) {
    List<ProcessHandle> descendants = process.descendants().toList();
    process.destroyForcibly();
    descendants.forEach(ProcessHandle::destroyForcibly);
  }

  /** Returns once no process runs ADD for {@code sandboxId}, or throws at {@code deadline}. */
  static void terminateAddProcesses(String sandboxId, Deadline deadline) {
    Duration gracePeriod = Comparators.min(GRACE_PERIOD, deadline.getRemaining().dividedBy(2));
    boolean exited =
        Deadline.after(gracePeriod)
                .waitUntil(() -> findAddProcesses(sandboxId).isEmpty(), POLL_INTERVAL)
            || deadline.waitUntil(() -> killAddProcesses(sandboxId) == 0, POLL_INTERVAL);
    if (!exited) {
      throw Thread.currentThread().isInterrupted()
          ? new CriException(Code.CANCELLED, "CNI DEL: cancelled")
          : new CriException(
              Code.DEADLINE_EXCEEDED,
              "CNI DEL: processes "
                  + findAddProcesses(sandboxId)
                  + " are still running ADD after SIGKILL");
    }
  }

  /** Returns the number of processes that were found. */
  private static int killAddProcesses(String sandboxId) {
    List<ProcessHandle> processes = findAddProcesses(sandboxId);
    processes.forEach(OrphanedPluginKiller::killProcessTree);
    return processes.size();
  }

  private static List<ProcessHandle> findAddProcesses(String sandboxId) {
    try (Stream<ProcessHandle> processes = ProcessHandle.allProcesses()) {
      return processes.filter(process -> isRunningAdd(process, sandboxId)).toList();
    }
  }

  /** A plugin's children inherit its environment, so this matches delegated plugins too. */
  private static boolean isRunningAdd(ProcessHandle process, String sandboxId) {
    String environment =
        '\0' + readEnviron(Processes.getProcDirectory((int) process.pid()).resolve("environ"));
    return environment.contains("\0CNI_CONTAINERID=" + sandboxId + '\0')
        && environment.contains("\0CNI_COMMAND=ADD\0");
  }

  /**
   * Returns the content of a {@code /proc/PID/environ} file, or an empty string on a failure or
   * timeout. The read takes the process's memory lock, which a process that is blocked on an
   * unresponsive mount can hold forever. Such a process occupies at most one thread.
   */
  static String readEnviron(Path file) {
    CompletableFuture<String> content = new CompletableFuture<>();
    CompletableFuture<String> pending = PENDING_READS.putIfAbsent(file, content);
    if (pending != null) {
      return pending.join();
    }
    Future<?> timeout = TaskExecutors.schedule(ENVIRON_READ_TIMEOUT, () -> content.complete(""));
    TaskExecutors.BLOCKING.execute(
        () -> {
          String text = readOrEmpty(file);
          PENDING_READS.remove(file);
          timeout.cancel(false);
          content.complete(text);
        });
    return content.join();
  }

  private static String readOrEmpty(Path file) {
    try {
      return Files.readString(file, ISO_8859_1);
    } catch (IOException _) {
      return "";
    }
  }
}

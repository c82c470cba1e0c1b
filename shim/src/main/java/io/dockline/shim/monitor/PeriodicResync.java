package io.dockline.shim.monitor;

import io.dockline.shim.adoption.Adoption;
import io.dockline.shim.docker.ContainerApi;
import io.dockline.shim.docker.ContainerClient.Summary;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.docker.DockerEngine;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.lifecycle.PinnedSandboxRecovery;
import io.dockline.shim.lifecycle.ProcessTable;
import io.dockline.shim.persistence.format.Process;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Entry;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.Deadline;
import io.dockline.shim.util.Parallel;
import io.dockline.shim.util.RateLimitedLogger;
import io.dockline.shim.util.TaskExecutors;
import io.dockline.shim.util.Telemetry;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import org.slf4j.LoggerFactory;

/**
 * Compares the store with Docker's container list, after each connection and periodically, to catch
 * the events that Docker drops. A difference only triggers an inspect. Thread-safe.
 */
public final class PeriodicResync {
  private static final Duration INTERVAL = Duration.ofSeconds(60);
  private static final Duration STALL_TIMEOUT = Duration.ofSeconds(1);

  /** An unlisted container has no cached status, and kubelet replaces what a list omits. */
  private static final Duration UNLISTED_STALL_TIMEOUT = Duration.ofSeconds(15);

  private final RateLimitedLogger logger =
      new RateLimitedLogger(LoggerFactory.getLogger(PeriodicResync.class));
  private final StateStore store;
  private final ContainerApi docker;
  private final DockerEngine engine;
  private final ProcessTable processes;
  private final RefreshQueue refreshQueue;
  private final OrphanCollector orphanCollector;
  private final PinnedSandboxRecovery pinnedSandboxes;
  private final Runnable onInitialSync;
  private final List<Runnable> tasks;
  private final Telemetry telemetry;
  private final Set<Runnable> runningTasks = ConcurrentHashMap.newKeySet();
  private final Runnable resyncTask = this::resync;
  private volatile boolean synced;
  private volatile Deadline nextRun = Deadline.after(Duration.ZERO);

  /**
   * Creates the resync.
   *
   * @param onInitialSync runs once, before any RPC can change the store
   * @param tasks run in the background after each connection, and with each periodic resync
   */
  public PeriodicResync(
      StateStore store,
      ContainerApi docker,
      DockerEngine engine,
      ProcessTable processes,
      RefreshQueue refreshQueue,
      OrphanCollector orphanCollector,
      PinnedSandboxRecovery pinnedSandboxes,
      Runnable onInitialSync,
      List<Runnable> tasks,
      Telemetry telemetry) {
    this.store = store;
    this.docker = docker;
    this.engine = engine;
    this.processes = processes;
    this.refreshQueue = refreshQueue;
    this.orphanCollector = orphanCollector;
    this.pinnedSandboxes = pinnedSandboxes;
    this.onInitialSync = onInitialSync;
    this.tasks = tasks;
    this.telemetry = telemetry;
  }

  /** Starts the sync of a new connection. Refreshes wait for {@code info}, which they need. */
  Future<?> syncAfterConnect(CompletableFuture<EngineInfo> info) {
    return CompletableFuture.runAsync(
        () -> {
          if (synced) {
            Parallel.join(info);
            compareWithDocker();
          } else {
            List<Summary> summaries = docker.list();
            Parallel.join(info);
            runInitialSync(summaries);
          }
        },
        TaskExecutors.BLOCKING);
  }

  /** Called once the result of {@link #syncAfterConnect} is known to be complete. */
  void onSynced() {
    if (!synced) {
      synced = true;
      onInitialSync.run();
    }
    // Docker responds to a subscription before it takes effect, so the next run is due at once.
    nextRun = Deadline.after(Duration.ZERO);
    tasks.forEach(this::runInBackground);
  }

  /** Starts a resync if the interval has passed, or a failed request may have taken effect. */
  void runIfDue() {
    if (!runningTasks.contains(resyncTask)
        && (docker.getAndClearMutationFailure() || nextRun.isExpired())) {
      nextRun = Deadline.after(INTERVAL);
      runInBackground(resyncTask);
    }
  }

  private void runInitialSync(List<Summary> summaries) {
    pinnedSandboxes.discoverSandboxes();
    pinnedSandboxes.checkSandboxes();
    Map<String, String> differences = findDifferences(store.listEntries(), summaries);
    Map<String, String> unlisted = new HashMap<>(differences);
    unlisted.keySet().removeIf(id -> store.getEntry(id) != null);
    differences.keySet().removeAll(unlisted.keySet());
    refreshQueue.refreshAll(unlisted, UNLISTED_STALL_TIMEOUT);
    refreshQueue.refreshAll(differences, STALL_TIMEOUT);
    orphanCollector.findOrphans(toIds(summaries));
  }

  private void resync() {
    tasks.forEach(this::runInBackground);
    pinnedSandboxes.checkSandboxes();
    engine.refresh();
    compareWithDocker();
    orphanCollector.collect();
  }

  private void compareWithDocker() {
    // Read first, so that an entry created meanwhile does not appear to be missing from Docker.
    List<Entry> entries = store.listEntries();
    List<Summary> summaries = docker.list();
    Map<String, String> differences = findDifferences(entries, summaries);
    Map<String, Optional<Process>> before = new HashMap<>();
    differences.keySet().forEach(id -> before.put(id, findProcess(id)));
    refreshQueue.refreshAll(differences, STALL_TIMEOUT);
    Set<String> dockerIds = toIds(summaries);
    before.forEach(
        (id, process) -> {
          if (!findProcess(id).equals(process)) {
            telemetry.recordResyncChange(
                process.isEmpty() ? "found" : dockerIds.contains(id) ? "state" : "gone");
          }
        });
  }

  /** Returns the Docker names, by ID, of the containers that need an inspect. */
  private Map<String, String> findDifferences(List<Entry> entries, List<Summary> summaries) {
    Set<String> runningIds = new HashSet<>();
    Map<String, String> namesById = new HashMap<>();
    for (Summary summary : summaries) {
      if (ContainerInspectResponse.isRunningStatus(summary.state())) {
        runningIds.add(summary.id());
      }
      for (String path : summary.names()) {
        String name = ContainerInspectResponse.toPlainName(path);
        if (store.getEntry(summary.id()) == null && refreshQueue.isRelevant(name)) {
          namesById.put(summary.id(), name);
        }
      }
    }
    for (Entry entry : entries) {
      if (needsInspect(entry, runningIds.contains(entry.id()))) {
        namesById.put(entry.id(), entry.name());
      }
    }
    return namesById;
  }

  private boolean needsInspect(Entry entry, boolean runningInDocker) {
    if (entry instanceof Sandbox sandbox && !sandbox.hasPauseContainer()) {
      return false;
    }
    if (entry.hasExited()) {
      return entry instanceof Container && runningInDocker;
    }
    // Docker's list shows neither a failed start nor a restart.
    return !entry.isRunning()
        || !runningInDocker
        || !processes.isAlive(entry)
        || (entry instanceof Sandbox sandbox && Adoption.isAdoptionIncomplete(sandbox.record()));
  }

  private Optional<Process> findProcess(String id) {
    return Optional.ofNullable(store.getEntry(id)).map(Entry::process);
  }

  private static Set<String> toIds(List<Summary> summaries) {
    return summaries.stream().map(Summary::id).collect(Collectors.toSet());
  }

  /** Does nothing if the previous run of {@code task} has not finished. */
  private void runInBackground(Runnable task) {
    if (runningTasks.add(task)) {
      TaskExecutors.BLOCKING.execute(
          () -> {
            try {
              task.run();
            } catch (RuntimeException e) {
              logger.warn("resync with Docker: " + e);
            } finally {
              runningTasks.remove(task);
            }
          });
    }
  }
}

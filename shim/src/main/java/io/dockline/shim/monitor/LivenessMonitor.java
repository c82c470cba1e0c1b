package io.dockline.shim.monitor;

import io.dockline.shim.adoption.Adoption;
import io.dockline.shim.lifecycle.ProcessTable;
import io.dockline.shim.lifecycle.StatusUpdater;
import io.dockline.shim.state.Entry;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.TaskExecutors;
import io.dockline.shim.util.Telemetry;
import java.time.Duration;
import java.util.HashSet;
import java.util.Set;

/**
 * Polls the kernel for exits that Docker has not reported, and retries failed background work. It
 * sends Docker no request while all processes are alive.
 */
public final class LivenessMonitor {
  private static final Duration POLL_INTERVAL = Duration.ofSeconds(2);

  private final StateStore store;
  private final ProcessTable processes;
  private final StatusUpdater statusUpdater;
  private final RefreshQueue refreshQueue;
  private final Telemetry telemetry;

  /** The result of the previous poll. Polls do not overlap. */
  private Set<String> previouslyDeadIds = Set.of();

  public LivenessMonitor(
      StateStore store,
      ProcessTable processes,
      StatusUpdater statusUpdater,
      RefreshQueue refreshQueue,
      Telemetry telemetry) {
    this.store = store;
    this.processes = processes;
    this.statusUpdater = statusUpdater;
    this.refreshQueue = refreshQueue;
    this.telemetry = telemetry;
  }

  public void start() {
    TaskExecutors.scheduleWithFixedDelay(POLL_INTERVAL, this::poll);
  }

  private void poll() {
    Set<String> deadIds = new HashSet<>();
    for (Entry entry : store.listEntries()) {
      if (entry.isRunning() && isDead(entry)) {
        deadIds.add(entry.id());
        if (!previouslyDeadIds.contains(entry.id())) {
          telemetry.recordResyncChange("state");
        }
        if (entry instanceof Sandbox) {
          // Nothing reads a pause process's exit code, so there is no need to wait for Docker.
          statusUpdater.recordProcessExit(entry.id());
        } else {
          refreshQueue.enqueue(entry.id(), entry.name());
        }
      } else if (entry instanceof Sandbox sandbox
          && Adoption.isAdoptionIncomplete(sandbox.record())) {
        refreshQueue.enqueue(entry.id(), entry.name());
      }
    }
    previouslyDeadIds = deadIds;
    refreshQueue.retryFailed();
    store.rewriteDirtyRecords();
  }

  /**
   * A PID's existence costs one system call, and the full check six. {@link PeriodicResync} makes
   * the full check, which also detects a zombie and a reused PID.
   */
  private boolean isDead(Entry entry) {
    return statusUpdater.hasUnreportedExit(entry.id()) || !processes.exists(entry);
  }
}

package io.dockline.shim.monitor;

import io.dockline.shim.lifecycle.ContainerLogController;
import io.dockline.shim.lifecycle.OomTracker;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.LifecycleEvent;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.TaskExecutors;
import java.util.List;

/** Resumes, after the initial sync, the per-container work that the previous process was doing. */
public final class StartupRecovery {
  private final StateStore store;
  private final ContainerLogController logs;
  private final OomTracker oomTracker;

  public StartupRecovery(StateStore store, ContainerLogController logs, OomTracker oomTracker) {
    this.store = store;
    this.logs = logs;
    this.oomTracker = oomTracker;
  }

  /** Must run before any RPC can stop a container. Does its slow work in the background. */
  public void resumeContainers() {
    List<Container> containers = store.listContainers();
    for (Container container : containers) {
      if (container.phase() == Container.Phase.STOPPING) {
        store.transition(container.id(), container.version(), new LifecycleEvent.StopFailed());
      }
    }
    for (boolean running : List.of(true, false)) {
      TaskExecutors.BLOCKING.execute(
          () ->
              containers.stream()
                  .filter(container -> container.isRunning() == running)
                  .forEach(this::resume));
    }
  }

  private void resume(Container container) {
    if (container.isRunning()) {
      oomTracker.startTracking(container);
    }
    logs.resume(container.id());
  }
}

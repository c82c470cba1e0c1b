package io.dockline.shim.monitor;

import io.dockline.shim.container.PodFiles;
import io.dockline.shim.lifecycle.LifecycleLocks;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.KeyedLocks;

/** Recreates the files that something else has deleted from the state directory. */
public record StateFileRestorer(StateStore store, LifecycleLocks locks, PodFiles podFiles) {
  public void restoreLostFiles() {
    store.rewriteLostRecords();
    for (Sandbox snapshot : store.listSandboxes()) {
      if (snapshot.isReady()) {
        // The lock keeps RemovePodSandbox from deleting the directory just before it is recreated.
        try (KeyedLocks.Guard _ = locks.lockSandboxShared(snapshot.id())) {
          store.findSandbox(snapshot.id()).ifPresent(podFiles::restoreMissing);
        }
      }
    }
  }
}

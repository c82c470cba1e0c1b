package io.dockline.shim.lifecycle;

import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.KeyedLocks;

/**
 * The locks that order the calls on one pod. None spans pods. They are acquired in the order name,
 * sandbox, container, and before the locks of {@link ContainerLogController} and {@link
 * StateStore}.
 */
public final class LifecycleLocks {
  private final KeyedLocks names = new KeyedLocks();
  private final KeyedLocks sandboxes = new KeyedLocks();
  private final KeyedLocks containers = new KeyedLocks();

  /** Held while an entry with this Docker name is created or discovered. */
  public KeyedLocks.Guard lockName(String name) {
    return names.lockExclusive(name);
  }

  /** Held while a sandbox is set up or torn down. */
  public KeyedLocks.Guard lockSandboxExclusive(String sandboxId) {
    return sandboxes.lockExclusive(sandboxId);
  }

  /** Prevents a sandbox's teardown while one of its containers is created or started. */
  public KeyedLocks.Guard lockSandboxShared(String sandboxId) {
    return sandboxes.lockShared(sandboxId);
  }

  /** Held while a container is started, updated or removed. */
  public KeyedLocks.Guard lockContainer(String id) {
    return containers.lockExclusive(id);
  }
}

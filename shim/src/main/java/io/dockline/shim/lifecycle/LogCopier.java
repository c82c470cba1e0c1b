package io.dockline.shim.lifecycle;

import io.dockline.shim.state.Container;

/** Copies containers' output from Docker to their CRI logs. Each method is idempotent. */
public interface LogCopier {
  /** Starts copying, before the container starts or for one that is running. */
  void follow(Container container);

  /** Continues in a new file, after kubelet has renamed the current one. */
  void reopen(Container container);

  /** Copies the remaining output of an exited container, and stops following it. */
  void finish(Container container);

  /** Releases everything that is held for a removed container. */
  void forget(Container container);
}

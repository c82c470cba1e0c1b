package io.dockline.shim.container;

import io.dockline.shim.docker.ContainerClient;
import io.dockline.shim.lifecycle.PinnedSandboxRecovery;
import io.dockline.shim.linux.NetworkNamespaces;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.linux.Sysfs;
import io.dockline.shim.oci.WrappedContainer;
import io.dockline.shim.oci.WrappedStarter;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import java.io.IOException;
import java.nio.file.Path;

/** Sends Docker's start request for a container of a pod, in the way that its sandbox needs. */
public final class ContainerLauncher {
  private final StateStore store;
  private final ContainerClient docker;
  private final WrappedStarter wrappedStarter;
  private final SharedMemorySizer sharedMemory;

  public ContainerLauncher(
      StateStore store,
      ContainerClient docker,
      WrappedStarter wrappedStarter,
      SharedMemorySizer sharedMemory) {
    this.store = store;
    this.docker = docker;
    this.wrappedStarter = wrappedStarter;
    this.sharedMemory = sharedMemory;
  }

  /** Returns the sandbox in which {@code container} can start, or throws. */
  Sandbox prepareSandbox(Container container) {
    PinnedSandboxRecovery.checkPins(store, store.getSandboxOrThrow(container.sandboxId()));
    Sandbox sandbox = store.getReadySandboxOrThrow(container.sandboxId());
    if (container.usesWrapper() && container.phase() == Container.Phase.UNCLAIMED) {
      throw new CriException(
          Code.FAILED_PRECONDITION,
          "its state file, which has the settings of its mounts, is lost; create it again");
    }
    if (container.config().getLinux().getSecurityContext().getPrivileged()
        && !sandbox.usesHostNetwork()) {
      makeSysfsWritable(sandbox);
    }
    if (sandbox.hasOwnSharedMemory()) {
      sharedMemory.resize(sandbox, container);
    }
    return sandbox;
  }

  void start(Container container, Sandbox sandbox) {
    if (container.usesWrapper()) {
      wrappedStarter.start(
          new WrappedContainer(container.id(), container.config(), sandbox.id(), sandbox.record()));
    } else {
      docker.start(container.id());
    }
  }

  /** Deletes what {@link #start} has left, once Docker has removed {@code container}. */
  void deleteFiles(Container container) {
    if (container.usesWrapper()) {
      wrappedStarter.deleteFiles(container.sandboxId(), container.id());
    }
  }

  /** An unprivileged container that mounted the pod's sysfs first has made it read-only. */
  private static void makeSysfsWritable(Sandbox sandbox) {
    Path namespace =
        NetworkNamespaces.isPinned(sandbox.id())
            ? NetworkNamespaces.getPinPath(sandbox.id())
            : Processes.getNetworkNamespace(sandbox.process().getPid());
    try {
      Sysfs.makeWritable(namespace);
    } catch (IOException e) {
      throw CriException.fromIoException("make /sys writable for a privileged container", e);
    }
  }
}

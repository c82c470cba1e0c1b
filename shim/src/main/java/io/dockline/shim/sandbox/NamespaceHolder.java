package io.dockline.shim.sandbox;

import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.state.Sandbox;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/** What keeps a sandbox's namespaces in existence: a pause process, or bind mounts. */
public interface NamespaceHolder {
  /** Returns the ID of a new sandbox. {@code pauseSpec} is empty if it has no pause container. */
  String allocateId(String name, Optional<ContainerSpec> pauseSpec);

  /** Starts to create the namespaces. The result is {@code sandbox} with its process, if any. */
  CompletableFuture<Sandbox> start(Sandbox sandbox);

  /** Returns when the pod's network namespace is pinned, and CNI ADD may run in it. */
  void awaitNetworkNamespace(Sandbox sandbox, CompletableFuture<Sandbox> started);

  /** Throws if the namespaces have been lost since {@link #start}. */
  void checkAlive(Sandbox sandbox);

  /** Releases the namespaces, apart from the network's pin. Idempotent. */
  void stop(Sandbox sandbox);

  /** Deletes what is left of a stopped sandbox, after its containers. Idempotent. */
  void remove(Sandbox sandbox);
}

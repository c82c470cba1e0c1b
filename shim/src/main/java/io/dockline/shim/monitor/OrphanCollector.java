package io.dockline.shim.monitor;

import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.adoption.Adoption;
import io.dockline.shim.docker.ContainerClient;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.oci.RuntimePaths;
import io.dockline.shim.persistence.StateDirectory;
import io.dockline.shim.sandbox.SandboxNetwork;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.RateLimitedLogger;
import io.dockline.shim.util.TaskExecutors;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.slf4j.LoggerFactory;

/**
 * Frees what has lost both its record and its container, and so appears in no list: a state
 * directory of dockline's, or a checkpoint of cri-dockerd's. Either may hold an IP address.
 * Thread-safe.
 */
public final class OrphanCollector {
  private static final Duration NETWORK_GC_INTERVAL = Duration.ofMinutes(5);

  private final RateLimitedLogger logger =
      new RateLimitedLogger(LoggerFactory.getLogger(OrphanCollector.class));
  private final Map<String, Runnable> cleanupsById = new ConcurrentHashMap<>();
  private final StateStore store;
  private final StateDirectory stateDirectory;
  private final ContainerClient docker;
  private final Adoption adoption;
  private final SandboxNetwork network;

  public OrphanCollector(
      StateStore store,
      StateDirectory stateDirectory,
      ContainerClient docker,
      Adoption adoption,
      SandboxNetwork network) {
    this.store = store;
    this.stateDirectory = stateDirectory;
    this.docker = docker;
    this.adoption = adoption;
    this.network = network;
  }

  /** Starts the periodic CNI GC. The store must be complete, or live pods would lose their IPs. */
  public void startNetworkGarbageCollection() {
    TaskExecutors.scheduleWithFixedDelay(
        NETWORK_GC_INTERVAL, () -> network.collectGarbage(store.listSandboxes()));
  }

  /** Records the candidates for {@link #collect}. {@code dockerIds} are those in Docker's list. */
  void findOrphans(Set<String> dockerIds) {
    try {
      for (String id : stateDirectory.listIds()) {
        cleanupsById.put(id, () -> release(id, Optional.empty()));
      }
    } catch (IOException e) {
      logger.warn(CriException.fromIoException("list the state directory", e).getMessage());
    }
    try {
      for (String id : adoption.listCheckpointedIds()) {
        cleanupsById.put(id, () -> releaseCheckpoint(id));
      }
    } catch (IOException e) {
      logger.warn(
          CriException.fromIoException("list --cri-dockerd-root-directory", e).getMessage());
    }
    cleanupsById.keySet().removeIf(id -> dockerIds.contains(id) || store.getEntry(id) != null);
  }

  /** Frees the orphans. A cleanup that fails is retried by the next call. */
  void collect() {
    for (Map.Entry<String, Runnable> orphan : List.copyOf(cleanupsById.entrySet())) {
      try {
        if (isStillOrphan(orphan.getKey())) {
          orphan.getValue().run();
        }
        cleanupsById.remove(orphan.getKey());
      } catch (CriException e) {
        logger.warn("free the orphan " + orphan.getKey() + ": " + e.getMessage());
      }
    }
  }

  /** cri-dockerd may still be running, on this engine or on another, so this is checked late. */
  private boolean isStillOrphan(String id) {
    return store.getEntry(id) == null
        && docker.inspect(id).isEmpty()
        && !Processes.hasAnyProcess(id);
  }

  private void releaseCheckpoint(String id) {
    release(id, adoption.findCheckpointedConfig(id));
    adoption.deleteCheckpoint(id);
  }

  private void release(String id, Optional<PodSandboxConfig> config) {
    network.releaseOrphan(id, config);
    RuntimePaths.deleteSandboxDirectory(id);
    store.delete(id);
  }
}

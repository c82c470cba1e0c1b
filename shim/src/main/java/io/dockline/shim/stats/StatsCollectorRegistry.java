package io.dockline.shim.stats;

import io.dockline.cgroups.Cgroup;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.spec.CgroupParents;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Entry;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.TaskExecutors;
import io.dockline.shim.util.Timestamps;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** Holds a collector for each running container and a sampler for each ready pod. Thread-safe. */
final class StatsCollectorRegistry {
  private final Map<String, ContainerStatsCollector> containers = new ConcurrentHashMap<>();
  private final Map<String, CgroupSampler> pods = new ConcurrentHashMap<>();
  private final StateStore store;
  private final Cgroups cgroups;
  private final DiskUsageScheduler scheduler;
  private final DockerLayerSizeReader sizeReader;

  StatsCollectorRegistry(
      StateStore store,
      Cgroups cgroups,
      DiskUsageScheduler scheduler,
      DockerLayerSizeReader sizeReader) {
    this.store = store;
    this.cgroups = cgroups;
    this.scheduler = scheduler;
    this.sizeReader = sizeReader;
  }

  void start() {
    store.addListener(this::onStoreChange);
    store.listEntries().forEach(entry -> syncEntry(entry.id()));
  }

  @Nullable ContainerStatsCollector getCollector(String id) {
    return containers.get(id);
  }

  /** Null unless the pod is ready. Its samples are empty while the pod has no cgroup. */
  @Nullable CgroupSampler getPodSampler(String id) {
    return pods.get(id);
  }

  static boolean hasOwnCgroup(Sandbox sandbox) {
    return findChildCgroupPath(sandbox).isPresent();
  }

  /** The cgroup that a container with the sandbox's ID would have. It need not exist. */
  private static Optional<String> findChildCgroupPath(Sandbox sandbox) {
    return CgroupParents.getContainerCgroupPath(sandbox.record().getCgroupParent(), sandbox.id());
  }

  private void onStoreChange(@Nullable Entry before, @Nullable Entry after) {
    Entry entry = after == null ? before : after;
    if (entry != null) {
      syncEntry(entry.id());
    }
  }

  private synchronized void syncEntry(String id) {
    Entry entry = store.getEntry(id);
    Container running = entry instanceof Container c && c.isRunning() ? c : null;
    ContainerStatsCollector collector = containers.get(id);
    if (collector != null && (running == null || !collector.isRunOf(running))) {
      containers.remove(id);
      // close() waits for a sample in progress, which must not block the store's listener.
      TaskExecutors.BLOCKING.execute(collector::close);
    }
    if (running != null) {
      containers.computeIfAbsent(id, _ -> createCollector(running));
    }
    if (entry instanceof Sandbox sandbox && sandbox.isReady()) {
      pods.computeIfAbsent(
          id, _ -> new CgroupSampler(() -> findPodCgroup(sandbox), Timestamps::now));
    } else {
      Optional.ofNullable(pods.remove(id))
          .ifPresent(sampler -> TaskExecutors.BLOCKING.execute(sampler::close));
    }
  }

  private ContainerStatsCollector createCollector(Container container) {
    ContainerStatsCollector collector = new ContainerStatsCollector(container, cgroups, sizeReader);
    scheduler.submitJob(collector.getLayerJob());
    // The OCI runtime creates the pod's cgroup in each hierarchy that kubelet has not.
    Optional.ofNullable(pods.get(container.sandboxId())).ifPresent(CgroupSampler::requestReopen);
    return collector;
  }

  private Optional<Cgroup> findPodCgroup(Sandbox sandbox) {
    return findChildCgroupPath(sandbox).map(path -> cgroups.getCgroup(path).getParent());
  }
}

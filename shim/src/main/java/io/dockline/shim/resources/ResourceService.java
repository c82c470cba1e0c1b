package io.dockline.shim.resources;

import io.dockline.api.v1.ContainerState;
import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.api.v1.UpdateContainerResourcesRequest;
import io.dockline.api.v1.UpdatePodSandboxResourcesRequest;
import io.dockline.cgroups.Cgroup;
import io.dockline.cgroups.CgroupSetting;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.docker.ContainerClient;
import io.dockline.shim.lifecycle.LifecycleLocks;
import io.dockline.shim.lifecycle.StatusUpdater;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.linux.SystemdManager;
import io.dockline.shim.spec.CgroupParents;
import io.dockline.shim.spec.CgroupSettings;
import io.dockline.shim.spec.HostInfo;
import io.dockline.shim.spec.ResourceTranslator;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.LifecycleEvent;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.KeyedLocks;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The RPCs that change resource limits, and the enforcement of limits at a start. Thread-safe. */
public final class ResourceService {
  private static final Logger LOG = LoggerFactory.getLogger(ResourceService.class);
  private static final String CREATE_FIELD = "config.linux.resources.";
  private static final String UPDATE_FIELD = "linux.";

  private final StateStore store;
  private final LifecycleLocks locks;
  private final StatusUpdater statusUpdater;
  private final HostInfo host;
  private final Cgroups cgroups;
  private final CgroupEnforcer enforcer;
  private final ResourceSynchronizer synchronizer;

  public ResourceService(
      StateStore store,
      LifecycleLocks locks,
      ContainerClient docker,
      StatusUpdater statusUpdater,
      HostInfo host,
      Cgroups cgroups) {
    this(
        store, locks, docker, statusUpdater, host, cgroups, SystemdManager.HOST, Scheduler.DEFAULT);
  }

  ResourceService(
      StateStore store,
      LifecycleLocks locks,
      ContainerClient docker,
      StatusUpdater statusUpdater,
      HostInfo host,
      Cgroups cgroups,
      SystemdManager systemd,
      Scheduler scheduler) {
    this.store = store;
    this.locks = locks;
    this.statusUpdater = statusUpdater;
    this.host = host;
    this.cgroups = cgroups;
    this.enforcer = new CgroupEnforcer(store, cgroups, systemd, scheduler);
    this.synchronizer = new ResourceSynchronizer(store, locks, docker, enforcer, scheduler);
  }

  /** Resumes the background work of an earlier process. Must precede the first update. */
  public void startEnforcement() {
    synchronizer.resume();
    enforcer.resume();
  }

  /**
   * UpdateContainerResources. It writes the cgroup and leaves Docker to {@link
   * ResourceSynchronizer}, where {@link ContainerCgroup#planDirectUpdate} allows that. A rejected
   * update changes nothing.
   */
  public void updateContainerResources(UpdateContainerResourcesRequest request) {
    Container target = store.getContainerOrThrow(request.getContainerId());
    try (KeyedLocks.Guard _ = locks.lockContainer(target.id());
        KeyedLocks.Guard _ = enforcer.suspend(target.id())) {
      if (request.getWindows().getSerializedSize() > 0) {
        throw CriException.invalidArgument("windows", "dockline runs on Linux only");
      }
      Container container = store.getContainerOrThrow(target.id());
      LinuxContainerResources next = mergeResources(container, request.getLinux());
      if (!next.equals(container.resources())) {
        applyResources(container, next);
      }
    } catch (CriException e) {
      throw e.withContext("update " + target);
    }
  }

  /** UpdatePodSandboxResources. Kubelet sizes the pod's cgroup, so the values are only recorded. */
  public void updatePodSandboxResources(UpdatePodSandboxResourcesRequest request) {
    String id = store.getSandboxOrThrow(request.getPodSandboxId()).id();
    store.transition(id, StateStore.ANY_VERSION, new LifecycleEvent.PodResourcesUpdated(request));
  }

  /**
   * Creates the cgroup with its limits before the container starts, where its path is known. The
   * OCI runtime reuses an existing cgroup. The caller holds the container's lock.
   */
  public void prepareCgroup(Container container) {
    Optional<Cgroup> cgroup = findPlannedCgroup(container);
    try {
      if (cgroup.isPresent()) {
        cgroup
            .get()
            .createWithSettings(CgroupSettings.of(CREATE_FIELD, container.resources(), cgroups));
      }
    } catch (IOException e) {
      throw CriException.fromIoException("write the cgroup limits", e);
    }
  }

  /** Writes the limits of a container that has started. The caller holds the container's lock. */
  public void enforceLimits(Container container) {
    enforcer.enforce(container);
  }

  /** Removes the cgroup of {@link #prepareCgroup}, which remains if the OCI runtime never ran. */
  public void removeCgroup(Container container) {
    Optional<Cgroup> cgroup = findPlannedCgroup(container);
    try {
      if (cgroup.isPresent()) {
        cgroup.get().remove();
      }
    } catch (IOException e) {
      LOG.debug("remove the cgroup of {}: {}", container, e.toString());
    }
  }

  private LinuxContainerResources mergeResources(
      Container container, LinuxContainerResources requested) {
    LinuxContainerResources next =
        ResourceTranslator.merge(UPDATE_FIELD, container.resources(), requested);
    if (!container.usesWrapper()) {
      ResourceTranslator.checkDockerMinimum(UPDATE_FIELD, requested);
    }
    if (requested.getOomScoreAdj() == 0) {
      return next;
    }
    long score = host.clampOomScore(next.getOomScoreAdj());
    if (score != container.resources().getOomScoreAdj()
        && container.state() == ContainerState.CONTAINER_CREATED) {
      throw CriException.invalidArgument(
          UPDATE_FIELD + "oom_score_adj", "Docker cannot change it before the container starts");
    }
    return next.toBuilder().setOomScoreAdj(score).build();
  }

  private void applyResources(Container container, LinuxContainerResources next) {
    String id = container.id();
    LinuxContainerResources current = container.resources();
    List<CgroupSetting> settings = new ArrayList<>(CgroupSettings.of(UPDATE_FIELD, next, cgroups));
    settings.removeAll(CgroupSettings.of(UPDATE_FIELD, current, cgroups));
    Optional<ContainerCgroup> cgroup = enforcer.findCgroup(container);
    cgroup.ifPresent(target -> target.checkOomGroupChange(UPDATE_FIELD, settings));
    boolean dockerFieldsChanged = ResourceTranslator.differInDockerFields(current, next);
    Optional<List<CgroupSetting>> directSettings =
        dockerFieldsChanged
            ? cgroup.flatMap(target -> target.planDirectUpdate(current, next))
            : Optional.of(List.of());
    // The memory limit is last: a process that it kills cannot be rolled back.
    directSettings.ifPresent(settings::addAll);

    if (directSettings.isPresent()) {
      synchronizer.awaitOutstandingRequest(id);
    } else {
      synchronizer.flush(id);
    }
    boolean wasSynced = !store.getContainerOrThrow(id).record().getResourcesUnsynced();
    store.transition(id, StateStore.ANY_VERSION, new LifecycleEvent.ResourceUpdateRequested());
    boolean fullyApplied = true;
    try {
      // The cgroup goes first: only the kernel can validate these values, and they can be rolled
      // back if Docker then rejects its part.
      Runnable rollback = cgroup.isPresent() ? cgroup.get().update(settings) : () -> {};
      try {
        fullyApplied = directSettings.isPresent() || synchronizer.send(container, current, next);
      } catch (CriException e) {
        throw e.runCleanup(rollback);
      }
      store.transition(id, StateStore.ANY_VERSION, new LifecycleEvent.ResourcesUpdated(next));
      if (directSettings.isEmpty() || (wasSynced && !dockerFieldsChanged)) {
        store.transition(id, StateStore.ANY_VERSION, new LifecycleEvent.ResourcesSynced());
      }
    } finally {
      synchronizer.scheduleIfUnsynced(id);
      // Docker and systemd reset some settings whenever they apply others.
      enforcer.enforceOrWarn(id);
    }
    if (next.getOomScoreAdj() != current.getOomScoreAdj()) {
      cgroup.ifPresent(
          target ->
              updateOomScores(target.getCgroup(), current.getOomScoreAdj(), next.getOomScoreAdj()));
    }
    if (!fullyApplied) {
      statusUpdater.refresh(id);
    }
  }

  /** Changes only the processes that have {@code oldScore}; the others chose their own. */
  private static void updateOomScores(Cgroup cgroup, long oldScore, long newScore) {
    for (int pid : cgroup.listProcesses()) {
      Path file = Processes.getProcDirectory(pid).resolve("oom_score_adj");
      try {
        if (Long.parseLong(Files.readString(file).strip()) == oldScore) {
          Files.writeString(file, Long.toString(newScore));
        }
      } catch (IOException _) {
        // The process has exited.
      }
    }
  }

  private Optional<Cgroup> findPlannedCgroup(Container container) {
    return CgroupParents.getContainerCgroupPath(
            container.record().getCgroupParent(), container.id())
        .map(cgroups::getCgroup);
  }
}

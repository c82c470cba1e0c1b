package io.dockline.shim.resources;

import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.cgroups.CgroupSetting;
import io.dockline.cgroups.Cgroups;
import io.dockline.cgroups.EnforcedSettings;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.linux.SystemdManager;
import io.dockline.shim.spec.CgroupSettings;
import io.dockline.shim.spec.CgroupUpdates;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Entry;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.KeyedLocks;
import io.dockline.shim.util.RateLimitedLogger;
import java.io.IOException;
import java.nio.file.Files;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/**
 * Writes the limits that Docker has no field for to running containers' cgroups. It polls only
 * those that Docker or systemd can reset, and has no timer while there are none. Thread-safe.
 */
final class CgroupEnforcer implements StateStore.Listener {
  private static final Duration POLL_INTERVAL = Duration.ofSeconds(3);

  private sealed interface PollState {}

  /** The next poll determines which settings can be reset. */
  private record Unclassified() implements PollState {}

  private record Resettable(LinuxContainerResources resources, EnforcedSettings settings)
      implements PollState {}

  private final RateLimitedLogger logger =
      new RateLimitedLogger(LoggerFactory.getLogger(CgroupEnforcer.class));
  private final KeyedLocks cgroupLocks = new KeyedLocks();
  private final Map<String, PollState> polled = new ConcurrentHashMap<>();
  private final Set<String> suspendedIds = ConcurrentHashMap.newKeySet();
  private final AtomicBoolean pollScheduled = new AtomicBoolean();
  private final StateStore store;
  private final Cgroups cgroups;
  private final SystemdManager systemd;
  private final Scheduler scheduler;

  CgroupEnforcer(StateStore store, Cgroups cgroups, SystemdManager systemd, Scheduler scheduler) {
    this.store = store;
    this.cgroups = cgroups;
    this.systemd = systemd;
    this.scheduler = scheduler;
  }

  /** Writes the settings of the containers of an earlier process, in the background. */
  void resume() {
    store.addListener(this);
    store.listContainers().forEach(container -> polled.put(container.id(), new Unclassified()));
    schedulePoll(Duration.ZERO);
  }

  /** Polls a container that Docker has started, also if no StartContainer call waits for that. */
  @Override
  public void onChange(@Nullable Entry before, @Nullable Entry after) {
    if (after instanceof Container container
        && container.isRunning()
        && (before == null || !before.isRunning())) {
      polled.put(container.id(), new Unclassified());
      schedulePoll(POLL_INTERVAL);
    }
  }

  /** Writes a running container's settings. Does not fail for one that has just exited. */
  void enforce(Container container) {
    List<CgroupSetting> settings = getSettings(container);
    if (settings.isEmpty()) {
      return;
    }
    try (KeyedLocks.Guard _ = cgroupLocks.lockExclusive(container.id())) {
      Optional<ContainerCgroup> cgroup = findCgroup(container);
      if (cgroup.isPresent()) {
        if (cgroup.get().isUnifiedScope()
            || settings.stream().anyMatch(item -> CgroupUpdates.isWrittenByDocker(item.file()))) {
          polled.put(container.id(), new Unclassified());
          schedulePoll(POLL_INTERVAL);
        }
        cgroup.get().writeFiles(settings);
      } else if (!settings.stream().allMatch(CgroupSetting::optional)) {
        throw new IOException(
            "the OCI runtime gave PID " + container.process().getPid() + " no cgroup of its own");
      }
    } catch (IOException e) {
      // An exiting process leaves its namespaces before it leaves its cgroup.
      if (Files.exists(Processes.getNetworkNamespace(container.process().getPid()))) {
        throw CriException.fromIoException("write the cgroup limits", e);
      }
    }
  }

  /** As {@link #enforce}, for the current snapshot if that is running. Logs a failure. */
  void enforceOrWarn(String id) {
    try {
      store.findContainer(id).filter(Container::isRunning).ifPresent(this::enforce);
    } catch (CriException e) {
      warn(id, e);
    }
  }

  /** Gives a running container's cgroup and scope all of its recorded limits. Logs a failure. */
  void restoreRecordedLimits(Container container) {
    try {
      findCgroup(container)
          .ifPresent(
              cgroup -> {
                List<CgroupSetting> settings = new ArrayList<>(getSettings(container));
                LinuxContainerResources.Builder unset = LinuxContainerResources.newBuilder();
                if (cgroups.getLayout() == Cgroups.Layout.V2) {
                  // Only the OCI runtime has changed these.
                  unset.setCpuShares(container.resources().getCpuShares());
                }
                cgroup
                    .planDirectUpdate(unset.build(), container.resources())
                    .ifPresent(settings::addAll);
                cgroup.update(settings);
              });
    } catch (CriException e) {
      warn(container.id(), e);
    }
  }

  Optional<ContainerCgroup> findCgroup(Container container) {
    return ContainerCgroup.find(container, cgroups, systemd);
  }

  /** Excludes a container from polls while an update changes its cgroup. Not reentrant. */
  KeyedLocks.Guard suspend(String id) {
    try (KeyedLocks.Guard _ = cgroupLocks.lockExclusive(id)) {
      suspendedIds.add(id);
    }
    return () -> suspendedIds.remove(id);
  }

  private void schedulePoll(Duration delay) {
    if (!polled.isEmpty() && pollScheduled.compareAndSet(false, true)) {
      scheduler.schedule(delay, this::pollAll);
    }
  }

  private void pollAll() {
    try {
      polled.keySet().forEach(this::poll);
    } finally {
      pollScheduled.set(false);
      schedulePoll(POLL_INTERVAL);
    }
  }

  private void poll(String id) {
    try (KeyedLocks.Guard _ = cgroupLocks.lockExclusive(id)) {
      if (suspendedIds.contains(id)) {
        return;
      }
      Container container = store.findContainer(id).orElse(null);
      if (container == null || !container.isRunning()) {
        polled.remove(id);
        // It may have started since the check, and onChange takes no lock.
        onChange(null, store.getEntry(id));
      } else if (polled.get(id) instanceof Resettable resettable
          && resettable.resources.equals(container.resources())) {
        resettable.settings.restore();
      } else {
        classify(container);
      }
    } catch (IOException | CriException e) {
      warn(id, e);
    }
  }

  /** Gives systemd what it can hold, and keeps the container in {@link #polled} for the rest. */
  private void classify(Container container) throws IOException {
    List<CgroupSetting> settings = getSettings(container);
    ContainerCgroup cgroup = settings.isEmpty() ? null : findCgroup(container).orElse(null);
    if (cgroup == null) {
      polled.remove(container.id());
      return;
    }
    try {
      // The edit of the OCI spec has done that for a container behind the wrapper.
      if (!container.usesWrapper()) {
        cgroup.setProperties(settings);
      }
    } finally {
      cgroup.writeFiles(settings);
    }
    List<CgroupSetting> resettable = new ArrayList<>();
    for (CgroupSetting setting : settings) {
      if (cgroup.canBeReset(setting)) {
        resettable.add(setting);
      }
    }
    EnforcedSettings enforced = EnforcedSettings.write(cgroup.getCgroup(), resettable);
    if (enforced.isEmpty()) {
      polled.remove(container.id());
    } else {
      polled.put(container.id(), new Resettable(container.resources(), enforced));
    }
  }

  private List<CgroupSetting> getSettings(Container container) {
    return CgroupSettings.of("", container.resources(), cgroups);
  }

  private void warn(String id, Exception failure) {
    store
        .findContainer(id)
        .ifPresent(
            container ->
                logger.warn(
                    "restore the cgroup limits of " + container + ": " + failure.getMessage()));
  }
}

package io.dockline.shim.resources;

import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.cgroups.Cgroup;
import io.dockline.cgroups.CgroupSetting;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.linux.SystemdManager;
import io.dockline.shim.linux.SystemdManager.Property;
import io.dockline.shim.spec.CgroupUpdates;
import io.dockline.shim.spec.SystemdProperties;
import io.dockline.shim.state.Container;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** A running container's cgroup, with the systemd scope that rewrites it. Immutable. */
final class ContainerCgroup {
  /**
   * crun runs the container in this child of its scope, and limits both. See {@code
   * find_systemd_subgroup} in
   * https://github.com/containers/crun/blob/main/src/libcrun/cgroup-systemd.c.
   */
  private static final String CRUN_SUBGROUP = "container";

  private record Write(Cgroup cgroup, CgroupSetting setting) {}

  private final String containerId;
  private final Cgroups.Layout layout;
  private final SystemdManager systemd;
  private final Cgroup cgroup;

  /** {@link #cgroup}, and crun's subgroup if there is one. */
  private final List<Cgroup> limitedCgroups;

  private ContainerCgroup(
      Container container, Cgroups.Layout layout, SystemdManager systemd, Cgroup cgroup) {
    this.containerId = container.id();
    this.layout = layout;
    this.systemd = systemd;
    this.cgroup = cgroup;
    Cgroup subgroup = cgroup.getChild(CRUN_SUBGROUP);
    limitedCgroups =
        subgroup.hasFile("cgroup.procs")
                && subgroup.listProcesses().contains(container.process().getPid())
            ? List.of(cgroup, subgroup)
            : List.of(cgroup);
  }

  /** Empty if the container is not running, or its OCI runtime gave it no cgroup of its own. */
  static Optional<ContainerCgroup> find(
      Container container, Cgroups cgroups, SystemdManager systemd) {
    return container.isRunning()
        ? cgroups
            .findCgroupOfProcess(container.process().getPid(), container.id())
            .map(cgroup -> new ContainerCgroup(container, cgroups.getLayout(), systemd, cgroup))
        : Optional.empty();
  }

  Cgroup getCgroup() {
    return cgroup;
  }

  /** Whether systemd rewrites the cgroup from properties that {@link #setProperties} can set. */
  boolean isUnifiedScope() {
    return isScope() && layout == Cgroups.Layout.V2;
  }

  /**
   * Returns the writes that change Docker's limits from {@code current} to {@code next}. Empty if
   * only the OCI runtime can make that change last.
   */
  Optional<List<CgroupSetting>> planDirectUpdate(
      LinuxContainerResources current, LinuxContainerResources next) {
    // Under another name, such as Kata's, the cgroup need not be what limits the workload.
    if (limitedCgroups.size() > 1 || !(isScope() || cgroup.getName().equals(containerId))) {
      return Optional.empty();
    }
    if (isUnifiedScope() && getSystemdVersion() < SystemdProperties.CPUSET_VERSION) {
      return Optional.empty();
    }
    return CgroupUpdates.of(current, next, layout)
        .filter(settings -> settings.stream().allMatch(this::canWriteDirectly));
  }

  /** Rejects turning {@code memory.oom.group} off where systemd would go on killing the group. */
  void checkOomGroupChange(String field, List<CgroupSetting> settings) {
    try {
      for (CgroupSetting setting : settings) {
        if (setting.file().equals(CgroupSetting.OOM_GROUP)
            && !SystemdProperties.enablesOomGroup(setting)
            && isUnifiedScope()
            && hasKillPolicy()) {
          throw CriException.invalidArgument(
              field + "unified",
              "\"memory.oom.group\" must stay 1: systemd cannot change a running scope's OOMPolicy");
        }
      }
    } catch (IOException e) {
      throw CriException.fromIoException("read the OOMPolicy of " + cgroup.getName(), e);
    }
  }

  /**
   * Writes {@code settings} in order and gives them to systemd, or throws and changes nothing. Does
   * not fail for a container that has just exited. Returns the action that undoes the change.
   */
  Runnable update(List<CgroupSetting> settings) {
    List<Write> undoLog = new ArrayList<>();
    try {
      for (CgroupSetting setting : settings) {
        for (Cgroup target : limitedCgroups) {
          List<CgroupSetting> previous = target.getRollbackSettings(List.of(setting));
          // Also undone if it fails, since it may have several lines.
          previous.forEach(value -> undoLog.addFirst(new Write(target, value)));
          writeOrReject(target, setting);
        }
      }
      setPropertiesOrThrow(settings);
    } catch (CriException e) {
      if (!cgroup.listProcesses().isEmpty()) {
        throw e.runCleanup(() -> rollBack(undoLog));
      }
    }
    return () -> rollBack(undoLog);
  }

  /** Writes {@code settings} to the cgroup's files only. */
  void writeFiles(List<CgroupSetting> settings) throws IOException {
    for (Cgroup target : limitedCgroups) {
      for (CgroupSetting setting : settings) {
        target.writeSetting(setting);
      }
    }
  }

  /** Gives systemd those of {@code settings} for which it has a property. */
  void setProperties(List<CgroupSetting> settings) throws IOException {
    List<Property> properties =
        isUnifiedScope()
            ? settings.stream().flatMap(setting -> SystemdProperties.of(setting).stream()).toList()
            : List.of();
    if (!properties.isEmpty()) {
      systemd.setProperties(cgroup.getName(), properties);
    }
  }

  /** Whether Docker or systemd can reset {@code setting}, even after {@link #setProperties}. */
  boolean canBeReset(CgroupSetting setting) throws IOException {
    if (CgroupUpdates.isWrittenByDocker(setting.file())) {
      return true;
    }
    if (!isUnifiedScope()) {
      return false;
    }
    return setting.file().equals(CgroupSetting.OOM_GROUP)
        ? SystemdProperties.enablesOomGroup(setting) && !hasKillPolicy()
        : SystemdProperties.of(setting).isEmpty();
  }

  private boolean isScope() {
    return cgroup.getName().endsWith(containerId + ".scope");
  }

  /**
   * On cgroup v1, systemd leaves only the cpuset alone. Setting a property there also rewrites the
   * device rules, during which the OCI runtime freezes the container. See {@code freezeBeforeSet}
   * in https://github.com/opencontainers/runc/blob/v1.1.5/libcontainer/cgroups/systemd/v1.go.
   */
  private boolean canWriteDirectly(CgroupSetting setting) {
    if (!setting.optional() && !cgroup.hasFile(setting.file())) {
      return false;
    }
    return isUnifiedScope()
        ? !SystemdProperties.of(setting).isEmpty()
        : !isScope() || setting.file().startsWith("cpuset.");
  }

  private boolean hasKillPolicy() throws IOException {
    return systemd.getVersion() >= SystemdProperties.OOM_POLICY_VERSION
        && systemd.getOomPolicy(cgroup.getName()).equals("kill");
  }

  private int getSystemdVersion() {
    try {
      return systemd.getVersion();
    } catch (IOException e) {
      throw CriException.fromIoException("read systemd's version", e);
    }
  }

  private void setPropertiesOrThrow(List<CgroupSetting> settings) {
    try {
      setProperties(settings);
    } catch (IOException e) {
      throw CriException.fromIoException("set the properties of " + cgroup.getName(), e);
    }
  }

  private static void writeOrReject(Cgroup target, CgroupSetting setting) {
    try {
      target.writeSetting(setting);
    } catch (IOException e) {
      String message =
          "the kernel rejected %s: %s".formatted(Text.quote(setting.value()), e.getMessage());
      if (setting.file().endsWith(".limit_in_bytes") && setting.file().startsWith("memory.")) {
        // cgroup v1 rejects a limit below the usage that it cannot reclaim.
        String usage = target.readFile(setting.file().replace("limit", "usage")).orElse("unknown");
        throw new CriException(
            Code.FAILED_PRECONDITION, message + " (current usage: " + usage + " bytes)", e);
      }
      throw new CriException(Code.INVALID_ARGUMENT, message, e);
    }
  }

  /** Attempts every step, and throws the failures at the end. */
  private void rollBack(List<Write> undoLog) {
    CriException failure = new CriException(Code.INTERNAL, "roll back the limits of " + cgroup);
    for (Write write : undoLog) {
      failure.runCleanup(() -> writeOrReject(write.cgroup, write.setting));
    }
    failure.runCleanup(() -> setPropertiesOrThrow(undoLog.stream().map(Write::setting).toList()));
    if (failure.getSuppressed().length > 0) {
      throw failure;
    }
  }
}

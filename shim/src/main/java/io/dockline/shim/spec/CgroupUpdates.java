package io.dockline.shim.spec;

import static io.dockline.shim.spec.ResourceTranslator.UNLIMITED;

import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.cgroups.CgroupSetting;
import io.dockline.cgroups.Cgroups;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/** Translates a change of Docker's own limits to the cgroup writes that an OCI runtime makes. */
public final class CgroupUpdates {
  public static final String V1_MEMORY_LIMIT = "memory.limit_in_bytes";
  public static final String V1_SWAP_LIMIT = "memory.memsw.limit_in_bytes";

  private static final long DEFAULT_PERIOD_MICROS = 100_000;

  /** The cgroup v2 files that Docker's update writes, other than {@code memory.swap.max}. */
  private static final Set<String> DOCKER_FILES =
      Set.of("cpu.idle", "cpu.max", "cpu.weight", "cpuset.cpus", "cpuset.mems", "memory.max");

  private CgroupUpdates() {}

  /** Whether Docker's update can overwrite the {@code unified} key {@code file}. */
  public static boolean isWrittenByDocker(String file) {
    return DOCKER_FILES.contains(file);
  }

  /**
   * Returns the writes, in order, that change the effective limits {@code current} to {@code next}.
   * On cgroup v2, swap is among {@link CgroupSettings#of}. Empty if a later {@code docker update}
   * to {@code next} could leave other values.
   */
  public static Optional<List<CgroupSetting>> of(
      LinuxContainerResources current, LinuxContainerResources next, Cgroups.Layout layout) {
    boolean v2 = layout == Cgroups.Layout.V2;
    boolean sharesChanged = next.getCpuShares() != current.getCpuShares();
    // The conversion of shares to cpu.weight depends on the OCI runtime's version. Docker cannot
    // remove a memory limit, and gets a substitute value.
    if ((v2 && sharesChanged)
        || (next.getMemoryLimitInBytes() == 0 && current.getMemoryLimitInBytes() != 0)
        || next.getUnifiedMap().keySet().stream().anyMatch(DOCKER_FILES::contains)
        || hasOversizedCpuset(current)
        || hasOversizedCpuset(next)) {
      return Optional.empty();
    }
    List<CgroupSetting> settings = new ArrayList<>();
    if (!next.getCpusetCpus().equals(current.getCpusetCpus())) {
      settings.add(new CgroupSetting("cpuset.cpus", next.getCpusetCpus(), false));
    }
    if (!next.getCpusetMems().equals(current.getCpusetMems())) {
      settings.add(new CgroupSetting("cpuset.mems", next.getCpusetMems(), false));
    }
    if (sharesChanged) {
      settings.add(createSetting("cpu.shares", next.getCpuShares()));
    }
    settings.addAll(translateBandwidth(current, next, v2));
    settings.addAll(translateMemory(current, next, v2));
    return Optional.of(settings);
  }

  private static List<CgroupSetting> translateBandwidth(
      LinuxContainerResources current, LinuxContainerResources next, boolean v2) {
    boolean periodChanged = next.getCpuPeriod() != current.getCpuPeriod();
    if (!periodChanged && next.getCpuQuota() == current.getCpuQuota()) {
      return List.of();
    }
    long quota = next.getCpuQuota() > 0 ? next.getCpuQuota() : UNLIMITED;
    long period = next.getCpuPeriod() > 0 ? next.getCpuPeriod() : DEFAULT_PERIOD_MICROS;
    if (v2) {
      String value = (quota == UNLIMITED ? "max" : Long.toString(quota)) + " " + period;
      return List.of(new CgroupSetting("cpu.max", value, false));
    }
    CgroupSetting newQuota = createSetting("cpu.cfs_quota_us", quota);
    // The kernel checks each write against the parent's quota, which a mix of old and new values
    // can exceed. Without a quota of its own, the cgroup has the parent's.
    return periodChanged
        ? List.of(
            createSetting("cpu.cfs_quota_us", UNLIMITED),
            createSetting("cpu.cfs_period_us", period),
            newQuota)
        : List.of(newQuota);
  }

  private static List<CgroupSetting> translateMemory(
      LinuxContainerResources current, LinuxContainerResources next, boolean v2) {
    long memory = next.getMemoryLimitInBytes();
    long swap = next.getMemorySwapLimitInBytes();
    boolean memoryChanged = memory != current.getMemoryLimitInBytes();
    if (v2) {
      return memoryChanged ? List.of(createSetting("memory.max", memory)) : List.of();
    }
    if (memory == 0 || (!memoryChanged && swap == current.getMemorySwapLimitInBytes())) {
      return List.of();
    }
    // After each write, the limit on memory must not exceed that on memory and swap together.
    return List.of(
        new CgroupSetting(V1_SWAP_LIMIT, Long.toString(UNLIMITED), true),
        createSetting(V1_MEMORY_LIMIT, memory),
        new CgroupSetting(V1_SWAP_LIMIT, Long.toString(swap), true));
  }

  private static boolean hasOversizedCpuset(LinuxContainerResources limits) {
    return Math.max(limits.getCpusetCpus().length(), limits.getCpusetMems().length())
        > CgroupSetting.MAX_VALUE_LENGTH;
  }

  private static CgroupSetting createSetting(String file, long value) {
    return new CgroupSetting(file, Long.toString(value), false);
  }
}

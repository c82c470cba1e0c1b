package io.dockline.shim.spec;

import static io.dockline.shim.spec.ResourceTranslator.UNLIMITED;
import static io.dockline.shim.util.CriException.invalidArgument;

import io.dockline.api.v1.HugepageLimit;
import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.cgroups.CgroupSetting;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.util.Text;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** The limits for which Docker has no field, as values for the files of a container's cgroup. */
public final class CgroupSettings {
  private CgroupSettings() {}

  /** Rejects limits that {@code cgroups} cannot enforce. {@code field} is their request path. */
  public static List<CgroupSetting> of(
      String field, LinuxContainerResources limits, Cgroups cgroups) {
    List<CgroupSetting> settings = new ArrayList<>();
    for (HugepageLimit hugepageLimit : limits.getHugepageLimitsList()) {
      try {
        settings.addAll(
            CgroupSetting.ofHugetlb(
                cgroups, hugepageLimit.getPageSize(), hugepageLimit.getLimit()));
      } catch (IllegalArgumentException e) {
        throw invalidArgument(
            field + "hugepage_limits",
            Text.quote(hugepageLimit.getPageSize()) + ": " + e.getMessage());
      }
    }
    Map<String, String> unified = new TreeMap<>(limits.getUnifiedMap());
    long swap = ResourceTranslator.getSwapOnlyLimit(limits);
    if (limits.getMemorySwapLimitInBytes() != 0) {
      // Some runc versions do not pass a zero swap limit to systemd, which then removes it.
      unified.putIfAbsent(CgroupSetting.SWAP_MAX, swap == UNLIMITED ? "max" : Long.toString(swap));
    }
    for (Map.Entry<String, String> entry : unified.entrySet()) {
      try {
        CgroupSetting setting = CgroupSetting.ofUnified(cgroups, entry.getKey(), entry.getValue());
        if (cgroups.getLayout() == Cgroups.Layout.V2) {
          settings.add(setting);
        } else if (setting.file().equals(CgroupSetting.SWAP_MAX)
            && limits.getMemoryLimitInBytes() == 0
            && CgroupSetting.parseAmount(setting.value()).orElse(0) > 0) {
          throw new IllegalArgumentException("cgroup v1 limits swap only together with memory");
        }
      } catch (IllegalArgumentException e) {
        throw invalidArgument(
            field + "unified", Text.quote(entry.getKey()) + ": " + e.getMessage());
      }
    }
    return settings;
  }
}

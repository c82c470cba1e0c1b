package io.dockline.cgroups;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** Settings that are written again when something else resets them. Not thread-safe. */
public final class EnforcedSettings {
  /**
   * {@code readBack} is the file's content after the write: the kernel rounds and reformats values.
   */
  private record AppliedSetting(Cgroup cgroup, CgroupSetting setting, Optional<String> readBack) {
    AppliedSetting(Cgroup cgroup, CgroupSetting setting) {
      this(cgroup, setting, cgroup.readFile(setting.file()));
    }
  }

  private final List<AppliedSetting> appliedSettings;

  private EnforcedSettings(List<AppliedSetting> appliedSettings) {
    this.appliedSettings = appliedSettings;
  }

  public static EnforcedSettings write(Cgroup cgroup, List<CgroupSetting> settings)
      throws IOException {
    List<AppliedSetting> appliedSettings = new ArrayList<>();
    for (CgroupSetting setting : settings) {
      cgroup.writeSetting(setting);
      // Neither systemd nor a runtime's update touches the limits on huge pages.
      if (!setting.file().startsWith("hugetlb.")) {
        appliedSettings.add(new AppliedSetting(cgroup, setting));
      }
    }
    return new EnforcedSettings(appliedSettings);
  }

  /** Whether {@link #restore} has nothing to check. */
  public boolean isEmpty() {
    return appliedSettings.isEmpty();
  }

  /** Rewrites each setting whose file has changed. Does nothing if the cgroup was removed. */
  public void restore() throws IOException {
    for (int i = 0; i < appliedSettings.size(); i++) {
      AppliedSetting applied = appliedSettings.get(i);
      Optional<String> current = applied.cgroup.readFile(applied.setting.file());
      if (current.isPresent() && !current.equals(applied.readBack)) {
        applied.cgroup.writeSetting(applied.setting);
        appliedSettings.set(i, new AppliedSetting(applied.cgroup, applied.setting));
      }
    }
  }
}

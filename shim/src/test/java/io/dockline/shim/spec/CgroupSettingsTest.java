package io.dockline.shim.spec;

import static java.util.Map.entry;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.cgroups.CgroupSetting;
import io.dockline.cgroups.Cgroups;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class CgroupSettingsTest {
  private static final String V1 = "/sys/fs/cgroup/memory rw - cgroup cgroup rw,memory";
  private static final String V2 = "/sys/fs/cgroup rw - cgroup2 cgroup2 rw";

  @TempDir Path root;

  private final LinuxContainerResources.Builder limits = LinuxContainerResources.newBuilder();

  @Test
  void defaultKubeletLimitsYieldOnlyOptionalSettings() throws IOException {
    limits.putUnified("memory.oom.group", "1").putUnified("memory.swap.max", "0");
    limits.addHugepageLimitsBuilder().setPageSize("2MB");

    assertThat(createSettings(V1)).isEmpty();
    assertThat(createSettings(V2)).hasSize(4).allMatch(CgroupSetting::optional);
  }

  @Test
  void systemdAnnotationsHoldLimitsThatSystemdResets() throws IOException {
    limits.setMemoryLimitInBytes(8192).setMemorySwapLimitInBytes(8192);
    limits.putUnified("memory.high", "1k").putUnified("memory.low", "nonsense");
    limits.putUnified("memory.oom.group", "1");

    assertThat(SystemdProperties.toAnnotations(createSettings(V2)))
        .containsOnly(
            entry("org.systemd.property.MemoryHigh", "uint64 1024"),
            entry("org.systemd.property.MemorySwapMax", "uint64 0"));
  }

  @Test
  void unsupportedLimitsOnCgroupV1AreRejectedByField() {
    limits.putUnified("memory.swap.max", "4096");
    assertThatThrownBy(() -> createSettings(V1))
        .hasMessageContainingAll("unified", "memory.swap.max");

    limits.clear().putUnified("memory.high", "4096");
    assertThatThrownBy(() -> createSettings(V1))
        .hasMessageContainingAll("memory.high", "cgroup v2");
  }

  private List<CgroupSetting> createSettings(String mount) throws IOException {
    Path proc = Files.createDirectories(root.resolve("proc/self"));
    Files.writeString(proc.resolve("mountinfo"), "32 24 0:27 / " + mount + "\n");
    Path cgroupRoot = Files.createDirectories(root.resolve("sys/fs/cgroup"));
    Files.writeString(cgroupRoot.resolve("cgroup.controllers"), "memory hugetlb\n");
    return CgroupSettings.of("", limits.build(), Cgroups.detect(root));
  }
}

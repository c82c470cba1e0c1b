package io.dockline.cgroups;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class SettingTest {
  @TempDir Path root;

  @ParameterizedTest
  @ValueSource(
      strings = {
        "",
        "memory",
        "../memory.max",
        "/memory.max",
        "a/memory.max",
        "memory..",
        "memory.max\n",
        "cgroup.procs",
        "cgroup.threads",
        "cgroup.subtree_control",
        "cgroup.kill",
        "cpuset.cpus.partition",
        "memory.reclaim",
        "nothing.max"
      })
  void unifiedRejectsKeyThatIsNotAContainerLimit(String key) throws IOException {
    Cgroups cgroups = FakeHost.createV2(root).detectCgroups();

    assertThatIllegalArgumentException()
        .isThrownBy(() -> CgroupSetting.ofUnified(cgroups, key, "1"));
  }

  @Test
  void factoriesOnV1SkipUnenforcedLimitsAndRejectV2Keys() throws IOException {
    FakeHost host = FakeHost.createHybrid(root);
    Cgroups cgroups = host.detectCgroups();

    host.getCgroup().writeSetting(CgroupSetting.ofUnified(cgroups, "memory.oom.group", "1"));

    assertThat(host.getFile("memory.oom.group")).doesNotExist();
    assertThat(CgroupSetting.ofHugetlb(cgroups, "2MB", 0)).isEmpty();
    assertThat(CgroupSetting.ofHugetlb(cgroups, "2MB", 1)).isEmpty();
    assertThatIllegalArgumentException()
        .isThrownBy(() -> CgroupSetting.ofUnified(cgroups, "memory.high", "1"))
        .withMessageContaining("v2");
  }

  @Test
  void hugetlbUsesFileNamesOfHierarchyWithController() throws IOException {
    FakeHost host = FakeHost.createHybrid(root);
    host.writeFile("sys/fs/cgroup/unified/cgroup.subtree_control", "hugetlb\n");
    assertThat(CgroupSetting.ofHugetlb(host.detectCgroups(), "1GB", 5).getFirst())
        .isEqualTo(new CgroupSetting("hugetlb.1GB.max", "5", false));

    host.writeFile(
        "proc/self/mountinfo", "1 0 0:1 / /sys/fs/cgroup/hugetlb rw - cgroup cgroup rw,hugetlb\n");
    assertThat(CgroupSetting.ofHugetlb(host.detectCgroups(), "2MB", 5))
        .extracting(CgroupSetting::file)
        .containsExactly("hugetlb.2MB.limit_in_bytes", "hugetlb.2MB.rsvd.limit_in_bytes");
  }

  @Test
  void restoreRewritesResetKeyAndWriteNamesUnknownKey() throws IOException {
    FakeHost host = FakeHost.createV2(root);
    Cgroup cgroup = host.getCgroup();
    List<CgroupSetting> settings =
        List.of(CgroupSetting.ofUnified(host.detectCgroups(), "memory.high", " 4096\r\n"));
    assertThat(cgroup.getRollbackSettings(settings))
        .extracting(CgroupSetting::value)
        .containsExactly("209715200");
    EnforcedSettings enforced = EnforcedSettings.write(cgroup, settings);
    host.writeCgroupFile("memory.high", "max\n");

    enforced.restore();

    assertThat(host.getFile("memory.high")).hasContent("4096");
    CgroupSetting unknown = CgroupSetting.ofUnified(host.detectCgroups(), "memory.bogus", "1");
    assertThatIOException()
        .isThrownBy(() -> cgroup.writeSetting(unknown))
        .withMessageContaining("memory.bogus");
  }
}

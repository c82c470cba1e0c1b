package io.dockline.shim.spec;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.cgroups.CgroupSetting;
import io.dockline.cgroups.Cgroups.Layout;
import io.dockline.shim.linux.SystemdManager.Amount;
import io.dockline.shim.linux.SystemdManager.Mask;
import java.util.BitSet;
import java.util.HashMap;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;

class CgroupUpdatesTest {
  private static final long MIB = 1 << 20;
  private static final LinuxContainerResources NONE = LinuxContainerResources.getDefaultInstance();

  private final Random random = new Random(15);

  @Test
  void everyV1WriteIsValidForKernelAndLastOneYieldsLimits() {
    Map<String, Long> files = new HashMap<>();
    LinuxContainerResources current = NONE;
    for (int i = 0; i < 2000; i++) {
      long period = random.nextLong(1, 4) * 50_000;
      long memory = random.nextLong(1, 4) * 64 * MIB;
      LinuxContainerResources next =
          NONE.toBuilder()
              .setCpuPeriod(period)
              .setCpuQuota(random.nextInt(4) == 0 ? -1 : period / random.nextLong(1, 3))
              .setMemoryLimitInBytes(memory)
              .setMemorySwapLimitInBytes(random.nextBoolean() ? -1 : memory * random.nextInt(1, 3))
              .build();

      for (CgroupSetting setting : CgroupUpdates.of(current, next, Layout.HYBRID).orElseThrow()) {
        files.put(setting.file(), Long.parseLong(setting.value()));
        // The parent has a quota of one CPU.
        assertThat(files.get("cpu.cfs_quota_us"))
            .isLessThanOrEqualTo(files.getOrDefault("cpu.cfs_period_us", 100_000L));
        assertThat(
                Long.compareUnsigned(
                    files.getOrDefault("memory.limit_in_bytes", -1L),
                    files.getOrDefault("memory.memsw.limit_in_bytes", -1L)))
            .isNotPositive();
      }

      assertThat(files)
          .isEqualTo(
              Map.of(
                  "cpu.cfs_period_us",
                  period,
                  "cpu.cfs_quota_us",
                  next.getCpuQuota(),
                  "memory.limit_in_bytes",
                  memory,
                  "memory.memsw.limit_in_bytes",
                  next.getMemorySwapLimitInBytes()));
      current = next;
    }
  }

  @Test
  void changesThatDockerWouldRewriteHaveNoDirectWrites() {
    LinuxContainerResources shares = NONE.toBuilder().setCpuShares(512).build();
    LinuxContainerResources memory = NONE.toBuilder().setMemoryLimitInBytes(64 * MIB).build();

    assertThat(CgroupUpdates.of(NONE, shares, Layout.V1)).isPresent();
    assertThat(CgroupUpdates.of(NONE, shares, Layout.V2)).isEmpty();
    assertThat(CgroupUpdates.of(NONE, memory, Layout.V2)).isPresent();
    assertThat(CgroupUpdates.of(memory, NONE, Layout.V2)).isEmpty();
    assertThat(
            CgroupUpdates.of(
                NONE, memory.toBuilder().putUnified("memory.max", "1G").build(), Layout.V2))
        .isEmpty();
  }

  @Test
  void systemdPropertiesHoldCpusetsAndAtLeastTheQuota() {
    for (int i = 0; i < 2000; i++) {
      int first = random.nextInt(200);
      int last = first + random.nextInt(70);
      int single = random.nextInt(300);
      BitSet expected = new BitSet();
      expected.set(first, last + 1);
      expected.set(single);
      long quota = random.nextLong(1000, 1L << 44);
      long period = random.nextLong(1000, 1_000_001);

      assertThat(
              SystemdProperties.of(
                  new CgroupSetting("cpuset.cpus", first + "-" + last + "," + single, false)))
          .containsExactly(new Mask("AllowedCPUs", expected));
      Amount perSecond =
          (Amount)
              SystemdProperties.of(new CgroupSetting("cpu.max", quota + " " + period, false))
                  .getLast();
      assertThat(perSecond.value() % 10_000).isZero();
      assertThat(perSecond.value() / 10_000 * period - 100 * quota).isBetween(0L, period - 1);
    }
  }
}

package io.dockline.shim.spec;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.dockline.api.v1.HugepageLimit;
import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.docker.Resources;
import io.dockline.shim.util.CriException;
import java.util.Random;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;

class ResourceTranslatorTest {
  private static final long MIB = 1 << 20;
  private static final LinuxContainerResources NONE = LinuxContainerResources.getDefaultInstance();

  private final Random random = new Random(4);

  @Test
  void mergeIsIdempotentAndChangesOnlyRequestedLimits() {
    LinuxContainerResources current = NONE;
    for (int i = 0; i < 5000; i++) {
      LinuxContainerResources requested = createRandomRequest();
      LinuxContainerResources next = merge(current, requested);

      assertThat(merge(next, requested)).isEqualTo(next);
      assertThat(merge(next, NONE)).isEqualTo(next);
      assertThat(next.getCpuShares())
          .isEqualTo(getOrDefault(requested.getCpuShares(), current.getCpuShares()));
      assertThat(next.getCpuQuota())
          .isEqualTo(getOrDefault(requested.getCpuQuota(), current.getCpuQuota()));
      assertThat(next.getMemoryLimitInBytes())
          .isEqualTo(
              Math.max(
                  0,
                  getOrDefault(
                      requested.getMemoryLimitInBytes(), current.getMemoryLimitInBytes())));
      assertThat(next.getCpusetCpus())
          .isEqualTo((requested.getCpusetCpus().isEmpty() ? current : requested).getCpusetCpus());
      assertThat(next.getHugepageLimitsList())
          .containsAll(requested.getHugepageLimitsList())
          .extracting(HugepageLimit::getPageSize)
          .doesNotHaveDuplicates();
      boolean requestsSwap =
          requested.getMemorySwapLimitInBytes() != 0 || requested.getUnifiedCount() > 0;
      if (!requestsSwap
          && current.getMemoryLimitInBytes() > 0
          && next.getMemoryLimitInBytes() > 0) {
        assertThat(ResourceTranslator.getSwapOnlyLimit(next))
            .isEqualTo(ResourceTranslator.getSwapOnlyLimit(current));
      }
      current = random.nextInt(10) == 0 ? NONE : next;
    }
  }

  @Test
  void toUpdateIsValidForDockerAndYieldsEffectiveLimits() {
    for (int run = 0; run < 500; run++) {
      LinuxContainerResources current = merge(NONE, createRandomRequest());
      Resources dockerLimits = ResourceTranslator.toDocker(current);
      // Docker would make an unset swap limit twice the memory.
      assertThat(dockerLimits.memorySwap() == 0).isEqualTo(dockerLimits.memory() == 0);
      for (int step = 0; step < 10; step++) {
        assertThat(
                ResourceTranslator.applyInspectedLimits(current, toInspectResponse(dockerLimits)))
            .isEqualTo(current);
        LinuxContainerResources next = merge(current, createRandomRequest());
        Resources update = ResourceTranslator.toUpdate(current, next);

        // Docker rejects a negative memory limit, and does not pass a negative swap limit on.
        assertThat(update.memory()).isBetween(0L, update.memorySwap());
        dockerLimits = applyUpdate(dockerLimits, update);
        current = next;
      }
    }
  }

  @Test
  void toDockerMapsSwapToNoneUnlimitedOrRequested() {
    assertThat(getDockerSwap(_ -> {})).isEqualTo(64 * MIB);
    assertThat(getDockerSwap(r -> r.setMemorySwapLimitInBytes(-1))).isEqualTo(-1);
    assertThat(getDockerSwap(r -> r.setMemorySwapLimitInBytes(128 * MIB))).isEqualTo(128 * MIB);
    assertThat(
            getDockerSwap(r -> r.setMemorySwapLimitInBytes(-1).putUnified("memory.swap.max", "1m")))
        .isEqualTo(65 * MIB);
    assertThat(getDockerSwap(r -> r.putUnified("memory.swap.max", "max\n"))).isEqualTo(-1);
    assertThat(getDockerSwap(r -> r.putUnified("memory.swap.max", "" + Long.MAX_VALUE)))
        .isEqualTo(-1);
  }

  @Test
  void mergeRejectsInvalidValuesByField() {
    assertRejected("cpu_shares", r -> r.setCpuShares(1));
    assertRejected("cpu_shares", r -> r.setCpuShares(262_145));
    assertRejected("cpu_period", r -> r.setCpuPeriod(-1));
    assertRejected("cpu_quota", r -> r.setCpuQuota(999));
    assertRejected("cpu_quota", r -> r.setCpuQuota(-2));
    assertRejected("oom_score_adj", r -> r.setOomScoreAdj(1001));
    assertRejected("memory_limit_in_bytes", r -> r.setMemoryLimitInBytes(-2));
    assertRejected("memory_swap_limit_in_bytes", r -> r.setMemorySwapLimitInBytes(64 * MIB));
    assertRejected("memory_swap_limit_in_bytes", r -> r.setMemorySwapLimitInBytes(Long.MIN_VALUE));
    assertRejected("cpuset_cpus", r -> r.setCpusetCpus("all"));
    assertRejected("cpuset_mems", r -> r.setCpusetMems("-1"));
    assertRejected("unified", r -> r.putUnified("memory.swap.max", "lots"));
    assertRejected(
        "unified",
        r -> {
          for (int i = 0; i <= ResourceTranslator.MAX_SETTINGS; i++) {
            r.putUnified("misc.key" + i, "1");
          }
        });
  }

  @Test
  void memoryBelowDockerMinimumIsRaisedForDockerAndSurvivesInspect() {
    LinuxContainerResources limits =
        merge(NONE, NONE.toBuilder().setMemoryLimitInBytes(5 * MIB).build());

    Resources dockerLimits = ResourceTranslator.toDocker(limits);

    assertThat(dockerLimits).isEqualTo(new Resources(0, 0, 0, 6 * MIB, 6 * MIB, "", ""));
    assertThat(ResourceTranslator.applyInspectedLimits(limits, toInspectResponse(dockerLimits)))
        .isEqualTo(limits);
    assertThatThrownBy(() -> ResourceTranslator.checkDockerMinimum("linux.", limits))
        .hasMessageStartingWith("linux.memory_limit_in_bytes:");
  }

  private static void assertRejected(
      String field, Consumer<LinuxContainerResources.Builder> change) {
    LinuxContainerResources.Builder requested = NONE.toBuilder();
    change.accept(requested);
    assertThatThrownBy(() -> merge(NONE, requested.build()))
        .isInstanceOf(CriException.class)
        .hasMessageStartingWith("linux." + field + ":");
  }

  private static long getDockerSwap(Consumer<LinuxContainerResources.Builder> change) {
    LinuxContainerResources.Builder requested = NONE.toBuilder().setMemoryLimitInBytes(64 * MIB);
    change.accept(requested);
    return ResourceTranslator.toDocker(merge(NONE, requested.build())).memorySwap();
  }

  private static LinuxContainerResources merge(
      LinuxContainerResources current, LinuxContainerResources requested) {
    return ResourceTranslator.merge("linux.", current, requested);
  }

  private LinuxContainerResources createRandomRequest() {
    long memory = pickRandom(0L, 0L, -1L, 6 * MIB, 64 * MIB, 1L << 40);
    LinuxContainerResources.Builder requested =
        NONE.toBuilder()
            .setCpuShares(pickRandom(0L, 2L, 262_144L))
            .setCpuPeriod(pickRandom(0L, 1000L, 100_000L))
            .setCpuQuota(pickRandom(0L, -1L, 20_000L))
            .setCpusetCpus(pickRandom("", "0", "0-3,7"))
            .setCpusetMems(pickRandom("", "0"))
            .setMemoryLimitInBytes(memory)
            .setMemorySwapLimitInBytes(
                memory > 0
                    ? pickRandom(0L, -1L, memory, 2 * memory, Long.MAX_VALUE)
                    : pickRandom(0L, 0L, -1L));
    if (random.nextInt(4) == 0) {
      requested.putUnified("memory.swap.max", pickRandom("0", "max", "4096", "1G", "7E"));
    }
    if (random.nextBoolean()) {
      requested
          .addHugepageLimitsBuilder()
          .setPageSize(pickRandom("2MB", "1GB"))
          .setLimit(pickRandom(0L, 1L << 30));
    }
    return requested.build();
  }

  @SafeVarargs
  private <T> T pickRandom(T... choices) {
    return choices[random.nextInt(choices.length)];
  }

  private static long getOrDefault(long value, long defaultValue) {
    return value != 0 ? value : defaultValue;
  }

  private static Resources applyUpdate(Resources dockerLimits, Resources update) {
    return new Resources(
        getOrDefault(update.cpuShares(), dockerLimits.cpuShares()),
        getOrDefault(update.cpuPeriod(), dockerLimits.cpuPeriod()),
        getOrDefault(update.cpuQuota(), dockerLimits.cpuQuota()),
        getOrDefault(update.memory(), dockerLimits.memory()),
        getOrDefault(update.memorySwap(), dockerLimits.memorySwap()),
        (update.cpusetCpus().isEmpty() ? dockerLimits : update).cpusetCpus(),
        (update.cpusetMems().isEmpty() ? dockerLimits : update).cpusetMems());
  }

  private static ContainerInspectResponse.HostConfig toInspectResponse(Resources dockerLimits) {
    return DockerJson.MAPPER.convertValue(dockerLimits, ContainerInspectResponse.HostConfig.class);
  }
}

package io.dockline.shim.stats;

import static io.dockline.cgroups.CgroupStats.ABSENT;

import io.dockline.api.v1.CpuUsage;
import io.dockline.api.v1.IoUsage;
import io.dockline.api.v1.MemoryUsage;
import io.dockline.api.v1.PsiData;
import io.dockline.api.v1.PsiStats;
import io.dockline.api.v1.SwapUsage;
import io.dockline.api.v1.UInt64Value;
import io.dockline.cgroups.CgroupStats.Memory;
import io.dockline.cgroups.CgroupStats.Pressure;
import io.dockline.cgroups.CgroupStats.Stall;
import io.dockline.cgroups.CgroupStats.Usage;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;

/** A cgroup's stats at {@code timestamp}, and their CRI messages, which omit absent values. */
record CgroupSample(long timestamp, Usage usage, long nanoCores) {
  static final Usage NO_USAGE = new Usage(ABSENT, null, null, null, null);

  /** Sums {@code samples}, for a pod without a cgroup of its own. */
  static CgroupSample sum(long timestamp, List<CgroupSample> samples) {
    List<Memory> used =
        samples.stream().map(sample -> sample.usage.memory()).filter(Objects::nonNull).toList();
    Memory memory =
        new Memory(
            sumPresent(used, Memory::usage),
            ABSENT,
            sumPresent(used, Memory::rss),
            sumPresent(used, Memory::cache),
            sumPresent(used, Memory::mappedFile),
            sumPresent(used, Memory::activeFile),
            sumPresent(used, Memory::inactiveFile),
            sumPresent(used, Memory::pageFaults),
            sumPresent(used, Memory::majorPageFaults),
            sumPresent(used, Memory::swap),
            ABSENT);
    long cpu = sumPresent(samples, sample -> sample.usage.cpuNanos());
    Usage usage = new Usage(cpu, used.isEmpty() ? null : memory, null, null, null);
    return new CgroupSample(timestamp, usage, sumPresent(samples, CgroupSample::nanoCores));
  }

  static <T> long sumPresent(List<T> samples, ToLongFunction<T> value) {
    return samples.stream()
        .mapToLong(value)
        .filter(n -> n != ABSENT)
        .reduce(Long::sum)
        .orElse(ABSENT);
  }

  /** Whether the cgroup had no stats, as when its container has just exited. */
  boolean isEmpty() {
    return usage.cpuNanos() == ABSENT && usage.memory() == null;
  }

  Optional<CpuUsage> toCpuUsage() {
    if (usage.cpuNanos() == ABSENT) {
      return Optional.empty();
    }
    CpuUsage.Builder cpu =
        CpuUsage.newBuilder()
            .setTimestamp(timestamp)
            .setUsageCoreNanoSeconds(toUInt64(usage.cpuNanos()));
    setIfPresent(nanoCores, cpu::setUsageNanoCores);
    toPsiStats(usage.cpuPressure()).ifPresent(cpu::setPsi);
    return Optional.of(cpu.build());
  }

  Optional<MemoryUsage> toMemoryUsage() {
    Memory used = usage.memory();
    if (used == null) {
      return Optional.empty();
    }
    MemoryUsage.Builder memory =
        MemoryUsage.newBuilder()
            .setTimestamp(timestamp)
            .setUsageBytes(toUInt64(used.usage()))
            .setWorkingSetBytes(toUInt64(used.getWorkingSet()));
    setIfPresent(used.getAvailable(), memory::setAvailableBytes);
    setIfPresent(used.rss(), memory::setRssBytes);
    setIfPresent(used.pageFaults(), memory::setPageFaults);
    setIfPresent(used.majorPageFaults(), memory::setMajorPageFaults);
    toPsiStats(usage.memoryPressure()).ifPresent(memory::setPsi);
    return Optional.of(memory.build());
  }

  Optional<SwapUsage> toSwapUsage() {
    Memory used = usage.memory();
    if (used == null || used.swap() == ABSENT) {
      return Optional.empty();
    }
    SwapUsage.Builder swap =
        SwapUsage.newBuilder().setTimestamp(timestamp).setSwapUsageBytes(toUInt64(used.swap()));
    setIfPresent(used.getSwapAvailable(), swap::setSwapAvailableBytes);
    return Optional.of(swap.build());
  }

  Optional<IoUsage> toIoUsage() {
    return toPsiStats(usage.ioPressure())
        .map(psi -> IoUsage.newBuilder().setTimestamp(timestamp).setPsi(psi).build());
  }

  static UInt64Value toUInt64(long value) {
    return value == 0
        ? UInt64Value.getDefaultInstance()
        : UInt64Value.newBuilder().setValue(value).build();
  }

  private static void setIfPresent(long value, Consumer<UInt64Value> field) {
    if (value != ABSENT) {
      field.accept(toUInt64(value));
    }
  }

  private static Optional<PsiStats> toPsiStats(@Nullable Pressure pressure) {
    if (pressure == null) {
      return Optional.empty();
    }
    PsiStats.Builder psi = PsiStats.newBuilder().setSome(toPsiData(pressure.some()));
    Stall full = pressure.full();
    if (full != null) {
      psi.setFull(toPsiData(full));
    }
    return Optional.of(psi.build());
  }

  private static PsiData toPsiData(Stall stall) {
    return PsiData.newBuilder()
        .setTotal(stall.totalNanos())
        .setAvg10(stall.avg10())
        .setAvg60(stall.avg60())
        .setAvg300(stall.avg300())
        .build();
  }
}

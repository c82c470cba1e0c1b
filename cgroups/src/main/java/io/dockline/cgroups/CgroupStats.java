package io.dockline.cgroups;

import java.util.List;
import org.jspecify.annotations.Nullable;

/** The stats of a cgroup, in one form for v1 and v2. Sizes are bytes and times are nanoseconds. */
public final class CgroupStats {
  /** A value that the kernel does not expose, or whose cgroup was removed. */
  public static final long ABSENT = -1;

  public static final long UNLIMITED = Long.MAX_VALUE;

  private CgroupStats() {}

  /** The stats that are cheap enough to read for every container on every call. */
  public record Usage(
      long cpuNanos,
      @Nullable Memory memory,
      @Nullable Pressure cpuPressure,
      @Nullable Pressure memoryPressure,
      @Nullable Pressure ioPressure) {}

  /** Memory usage. {@code swap} and {@code swapLimit} count swap alone. */
  public record Memory(
      long usage,
      long limit,
      long rss,
      long cache,
      long mappedFile,
      long activeFile,
      long inactiveFile,
      long pageFaults,
      long majorPageFaults,
      long swap,
      long swapLimit) {

    /** Returns the usage without inactive page cache, which the kernel reclaims first. */
    public long getWorkingSet() {
      return Math.max(0, usage - Math.max(0, inactiveFile));
    }

    public long getAvailable() {
      return getRemaining(limit, getWorkingSet());
    }

    public long getSwapAvailable() {
      return getRemaining(swapLimit, swap);
    }

    private static long getRemaining(long limit, long used) {
      return limit == ABSENT || limit == UNLIMITED || used == ABSENT
          ? ABSENT
          : Math.max(0, limit - used);
    }
  }

  /** The time in which some tasks, or all of them, waited for a resource. */
  public record Pressure(Stall some, @Nullable Stall full) {}

  /** Averages are percentages over 10, 60 and 300 seconds. */
  public record Stall(double avg10, double avg60, double avg300, long totalNanos) {}

  public record CpuDetail(
      long userNanos,
      long systemNanos,
      long periods,
      long throttledPeriods,
      long throttledNanos,
      long burstPeriods,
      long burstNanos) {}

  /** The effective CPU limits, with times in microseconds. */
  public record CpuLimits(long shares, long quota, long period) {}

  /** {@code limitHits} counts the times that usage reached the limit. */
  public record MemoryDetail(
      long peak, long kernel, long limitHits, long oomKills, long reservation) {}

  /** Block I/O on the device with a number such as {@code 8:0}. */
  public record DeviceIo(
      String device,
      long readBytes,
      long writtenBytes,
      long reads,
      long writes,
      @Nullable IoCost cost) {
    static DeviceIo of(String device, long[] counts, @Nullable IoCost cost) {
      return new DeviceIo(device, counts[0], counts[1], counts[2], counts[3], cost);
    }
  }

  /** The accounting of cgroup v2's {@code io.cost} controller, on a device where it is enabled. */
  public record IoCost(long usageNanos, long waitNanos, long inDebtNanos, long inDelayNanos) {}

  /** The stats that only the container metrics need. */
  public record Detail(
      CpuDetail cpu,
      CpuLimits cpuLimits,
      MemoryDetail memory,
      List<DeviceIo> io,
      long threads,
      long threadLimit) {}

  static long multiply(long value, long factor) {
    return value == ABSENT ? ABSENT : value * factor;
  }
}

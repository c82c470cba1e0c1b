package io.dockline.shim.stats;

import static io.dockline.cgroups.CgroupStats.ABSENT;

import org.jspecify.annotations.Nullable;

/**
 * Converts cumulative CPU time into a rate, relative to a sample that is at least one second old.
 * Over a shorter interval, as between two concurrent callers, the rate would be noise. Not
 * thread-safe.
 */
final class CpuRateCalculator {
  private static final long NANOS_PER_SECOND = 1_000_000_000;

  private record Sample(long monotonicNanos, long cpuNanos) {}

  private @Nullable Sample older;
  private @Nullable Sample newer;

  /** Returns the rate in nanocores, or {@code ABSENT} if there is no usable earlier sample. */
  long addSample(long monotonicNanos, long cpuNanos) {
    if (cpuNanos == ABSENT) {
      return ABSENT;
    }
    if (newer == null || monotonicNanos - newer.monotonicNanos >= NANOS_PER_SECOND) {
      older = newer;
      newer = new Sample(monotonicNanos, cpuNanos);
    }
    Sample base = older == null ? newer : older;
    return monotonicNanos <= base.monotonicNanos || cpuNanos < base.cpuNanos
        ? ABSENT
        : Math.round(
            (double) (cpuNanos - base.cpuNanos)
                * NANOS_PER_SECOND
                / (monotonicNanos - base.monotonicNanos));
  }
}

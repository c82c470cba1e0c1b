package io.dockline.shim.spec;

import static io.dockline.shim.util.CriException.invalidArgument;

import io.dockline.api.v1.HugepageLimit;
import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.cgroups.CgroupSetting;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.docker.Resources;
import io.dockline.shim.util.Text;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.regex.Pattern;

/**
 * Merges requested resources into a container's effective limits, and translates those for Docker.
 * In effective limits, a memory limit of 0 is unlimited, and the swap limit includes memory or is
 * -1.
 */
public final class ResourceTranslator {
  static final long UNLIMITED = -1;

  /** The maximum number of {@code unified} keys, and of huge page sizes. */
  static final int MAX_SETTINGS = 128;

  /** Docker's update cannot remove a memory or swap limit, so it is raised to this value. */
  private static final long MAX_BYTES = Long.MAX_VALUE;

  /** The smallest memory limit that Docker's API accepts. */
  private static final long MIN_MEMORY_BYTES = 6 << 20;

  private static final long MAX_CPU_SHARES = 1 << 18;
  private static final long MIN_CFS_MICROS = 1000;
  private static final long MAX_PERIOD_MICROS = 1_000_000;
  private static final long MAX_QUOTA_MICROS = (1L << 44) - 1;
  private static final long MAX_OOM_SCORE = 1000;
  private static final Pattern CPUSET = Pattern.compile("[0-9][0-9,-]{0,65535}");

  private ResourceTranslator() {}

  /**
   * Returns the effective limits after {@code requested} is applied to {@code current}. Zero and
   * empty values leave a limit unchanged. {@code field} is the request's path, with a trailing dot.
   */
  public static LinuxContainerResources merge(
      String field, LinuxContainerResources current, LinuxContainerResources requested) {
    checkRequest(field, requested);
    LinuxContainerResources.Builder next = current.toBuilder();
    if (requested.getMemorySwapLimitInBytes() != 0) {
      next.removeUnified(CgroupSetting.SWAP_MAX);
    }
    next.mergeFrom(requested).setUnknownFields(current.getUnknownFields());
    Map<String, HugepageLimit> bySize = new LinkedHashMap<>();
    next.getHugepageLimitsList().forEach(limit -> bySize.put(limit.getPageSize(), limit));
    next.clearHugepageLimits().addAllHugepageLimits(bySize.values());
    checkCount(field + "hugepage_limits", next.getHugepageLimitsCount());
    checkCount(field + "unified", next.getUnifiedCount());

    long memory = Math.max(0, next.getMemoryLimitInBytes());
    long swap = computeSwapOnlyLimit(field, current, requested, next.build());
    if (swap == UNLIMITED || swap >= MAX_BYTES - memory) {
      next.setMemorySwapLimitInBytes(UNLIMITED);
    } else {
      next.setMemorySwapLimitInBytes(memory == 0 ? 0 : memory + swap);
    }
    return next.setMemoryLimitInBytes(memory == MAX_BYTES ? 0 : memory).build();
  }

  /** Returns the swap limit of the effective {@code limits}, excluding memory. */
  static long getSwapOnlyLimit(LinuxContainerResources limits) {
    long memoryAndSwap = limits.getMemorySwapLimitInBytes();
    return memoryAndSwap == UNLIMITED
        ? UNLIMITED
        : Math.max(0, memoryAndSwap - limits.getMemoryLimitInBytes());
  }

  /** Whether {@code limits} has a memory limit that Docker's API cannot express. */
  public static boolean isBelowDockerMinimum(LinuxContainerResources limits) {
    return limits.getMemoryLimitInBytes() > 0 && limits.getMemoryLimitInBytes() < MIN_MEMORY_BYTES;
  }

  /** Rejects {@code limits} that only a container behind the OCI runtime wrapper can have. */
  public static void checkDockerMinimum(String field, LinuxContainerResources limits) {
    if (isBelowDockerMinimum(limits)) {
      throw invalidArgument(
          field + "memory_limit_in_bytes",
          "%d must be at least %d, Docker's minimum, in a pod without the OCI runtime wrapper"
              .formatted(limits.getMemoryLimitInBytes(), MIN_MEMORY_BYTES));
    }
  }

  /** Whether the effective {@code first} and {@code second} differ in a field that Docker has. */
  public static boolean differInDockerFields(
      LinuxContainerResources first, LinuxContainerResources second) {
    return !toDocker(first).equals(toDocker(second))
        || first.getMemoryLimitInBytes() != second.getMemoryLimitInBytes()
        || (isBelowDockerMinimum(first)
            && first.getMemorySwapLimitInBytes() != second.getMemorySwapLimitInBytes());
  }

  /** Returns Docker's limits for a create. A memory limit is raised to Docker's minimum. */
  public static Resources toDocker(LinuxContainerResources limits) {
    long memory = limits.getMemoryLimitInBytes();
    return withMemory(limits, memory, memory == 0 ? 0 : limits.getMemorySwapLimitInBytes());
  }

  /** Returns the Docker update request that changes {@code current} to {@code next}. */
  public static Resources toUpdate(LinuxContainerResources current, LinuxContainerResources next) {
    long memory = next.getMemoryLimitInBytes();
    long swap = next.getMemorySwapLimitInBytes();
    if (memory == 0) {
      long memoryAndSwap = current.getMemoryLimitInBytes() == 0 ? 0 : MAX_BYTES;
      return withMemory(next, memoryAndSwap, memoryAndSwap);
    }
    return withMemory(next, memory, swap == UNLIMITED ? MAX_BYTES : swap);
  }

  /** Returns the Docker update request for all of {@code limits} but memory and swap. */
  public static Resources toUpdateWithoutMemory(LinuxContainerResources limits) {
    return withMemory(limits, 0, 0);
  }

  /** Returns {@code recorded}, corrected with the limits in Docker's inspect response. */
  public static LinuxContainerResources applyInspectedLimits(
      LinuxContainerResources recorded, ContainerInspectResponse.HostConfig docker) {
    long memory = docker.memory() == MAX_BYTES ? 0 : docker.memory();
    long swap = docker.memorySwap() == MAX_BYTES ? UNLIMITED : docker.memorySwap();
    if (isBelowDockerMinimum(recorded)) {
      memory = recorded.getMemoryLimitInBytes();
      swap = recorded.getMemorySwapLimitInBytes();
    }
    return recorded.toBuilder()
        .setCpuShares(docker.cpuShares())
        .setCpuPeriod(docker.cpuPeriod())
        .setCpuQuota(docker.cpuQuota())
        .setCpusetCpus(docker.cpusetCpus())
        .setCpusetMems(docker.cpusetMems())
        .setMemoryLimitInBytes(memory)
        .setMemorySwapLimitInBytes(
            memory == 0 ? Math.min(0, recorded.getMemorySwapLimitInBytes()) : swap)
        .build();
  }

  private static Resources withMemory(LinuxContainerResources limits, long memory, long swap) {
    return new Resources(
        limits.getCpuShares(),
        limits.getCpuPeriod(),
        limits.getCpuQuota(),
        memory > 0 ? Math.max(memory, MIN_MEMORY_BYTES) : memory,
        swap > 0 ? Math.max(swap, MIN_MEMORY_BYTES) : swap,
        limits.getCpusetCpus(),
        limits.getCpusetMems());
  }

  private static long computeSwapOnlyLimit(
      String field,
      LinuxContainerResources current,
      LinuxContainerResources requested,
      LinuxContainerResources merged) {
    String swapMax = merged.getUnifiedMap().get(CgroupSetting.SWAP_MAX);
    if (swapMax != null) {
      return CgroupSetting.parseAmount(swapMax)
          .orElseThrow(
              () ->
                  invalidArgument(
                      field + "unified",
                      Text.quote(CgroupSetting.SWAP_MAX) + " must be a number of bytes, or max"));
    }
    long memoryAndSwap = requested.getMemorySwapLimitInBytes();
    long memory = merged.getMemoryLimitInBytes();
    if (memoryAndSwap <= 0) {
      return memoryAndSwap == 0 ? getSwapOnlyLimit(current) : UNLIMITED;
    }
    if (memory <= 0 || memoryAndSwap < memory) {
      throw invalidArgument(
          field + "memory_swap_limit_in_bytes",
          "%d includes memory, so memory_limit_in_bytes (%d) must be set and no larger"
              .formatted(memoryAndSwap, memory));
    }
    return memoryAndSwap - memory;
  }

  private static void checkRequest(String field, LinuxContainerResources requested) {
    checkRange(field + "cpu_shares", requested.getCpuShares(), 2, MAX_CPU_SHARES);
    checkRange(field + "cpu_period", requested.getCpuPeriod(), MIN_CFS_MICROS, MAX_PERIOD_MICROS);
    checkRange(field + "oom_score_adj", requested.getOomScoreAdj(), -MAX_OOM_SCORE, MAX_OOM_SCORE);
    checkLimit(field + "cpu_quota", requested.getCpuQuota(), MIN_CFS_MICROS, MAX_QUOTA_MICROS);
    checkLimit(field + "memory_limit_in_bytes", requested.getMemoryLimitInBytes(), 0, MAX_BYTES);
    checkLimit(
        field + "memory_swap_limit_in_bytes", requested.getMemorySwapLimitInBytes(), 0, MAX_BYTES);
    checkCpuset(field + "cpuset_cpus", requested.getCpusetCpus());
    checkCpuset(field + "cpuset_mems", requested.getCpusetMems());
  }

  private static void checkLimit(String field, long value, long min, long max) {
    if (value != UNLIMITED) {
      checkRange(field, value, min, max);
    }
  }

  private static void checkRange(String field, long value, long min, long max) {
    if (value != 0 && (value < min || value > max)) {
      throw invalidArgument(
          field, value + " must be " + (value < min ? "at least " + min : "at most " + max));
    }
  }

  private static void checkCpuset(String field, String value) {
    if (!value.isEmpty() && !CPUSET.matcher(value).matches()) {
      throw invalidArgument(field, Text.quote(value) + " must be a list such as 0-3,7");
    }
  }

  private static void checkCount(String field, int entryCount) {
    if (entryCount > MAX_SETTINGS) {
      throw RequestValidator.newLimitException(field, entryCount + " entries", MAX_SETTINGS);
    }
  }
}

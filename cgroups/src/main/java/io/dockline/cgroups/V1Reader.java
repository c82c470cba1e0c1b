package io.dockline.cgroups;

import static io.dockline.cgroups.CgroupStats.ABSENT;
import static io.dockline.cgroups.CgroupStats.UNLIMITED;

import io.dockline.cgroups.CgroupStats.CpuDetail;
import io.dockline.cgroups.CgroupStats.CpuLimits;
import io.dockline.cgroups.CgroupStats.DeviceIo;
import io.dockline.cgroups.CgroupStats.Memory;
import io.dockline.cgroups.CgroupStats.MemoryDetail;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Reads the stats from cgroup v1 files. */
final class V1Reader extends CgroupReader {
  private static final byte[][] MEMORY_KEYS =
      CgroupFileParser.encodeKeys(
          "total_rss",
          "total_cache",
          "total_mapped_file",
          "total_active_file",
          "total_inactive_file",
          "total_pgfault",
          "total_pgmajfault",
          "total_swap");
  private static final byte[][] CPU_TIME_KEYS = CgroupFileParser.encodeKeys("user", "system");
  private static final byte[][] THROTTLING_KEYS =
      CgroupFileParser.encodeKeys(
          "nr_periods", "nr_throttled", "throttled_time", "nr_bursts", "burst_time");
  private static final byte[][] OOM_KEYS = CgroupFileParser.encodeKeys("oom_kill");
  private static final long NANOS_PER_TICK = 10_000_000;

  V1Reader(Cgroup cgroup, FileDescriptorCache files) {
    super(cgroup, files);
  }

  @Override
  long readCpuNanos(byte[] buffer) {
    return files.read("cpuacct.usage", buffer).parseNumber();
  }

  @Override
  @Nullable Memory readMemory(byte[] buffer) {
    long usage = files.read("memory.usage_in_bytes", buffer).parseNumber();
    long limit = files.read("memory.limit_in_bytes", buffer).parseNumber();
    long memoryAndSwapLimit = files.read("memory.memsw.limit_in_bytes", buffer).parseNumber();
    long[] stat = files.read("memory.stat", buffer).parseValues(MEMORY_KEYS);
    if (usage == ABSENT || stat[0] == ABSENT) {
      return null;
    }
    long swapLimit =
        memoryAndSwapLimit == ABSENT || memoryAndSwapLimit == UNLIMITED
            ? memoryAndSwapLimit
            : Math.max(0, memoryAndSwapLimit - limit);
    return new Memory(
        usage, limit, stat[0], stat[1], stat[2], stat[3], stat[4], stat[5], stat[6], stat[7],
        swapLimit);
  }

  @Override
  CpuDetail readCpuDetail(byte[] buffer) {
    long[] ticks = files.read("cpuacct.stat", buffer).parseValues(CPU_TIME_KEYS);
    long[] stat = files.read("cpu.stat", buffer).parseValues(THROTTLING_KEYS);
    return new CpuDetail(
        CgroupStats.multiply(ticks[0], NANOS_PER_TICK),
        CgroupStats.multiply(ticks[1], NANOS_PER_TICK),
        stat[0],
        stat[1],
        stat[2],
        stat[3],
        stat[4]);
  }

  @Override
  CpuLimits readCpuLimits(byte[] buffer) {
    return new CpuLimits(
        files.read("cpu.shares", buffer).parseNumber(),
        files.read("cpu.cfs_quota_us", buffer).parseNumber(),
        files.read("cpu.cfs_period_us", buffer).parseNumber());
  }

  @Override
  MemoryDetail readMemoryDetail(byte[] buffer) {
    return new MemoryDetail(
        files.read("memory.max_usage_in_bytes", buffer).parseNumber(),
        files.read("memory.kmem.usage_in_bytes", buffer).parseNumber(),
        files.read("memory.failcnt", buffer).parseNumber(),
        files.read("memory.oom_control", buffer).parseValues(OOM_KEYS)[0],
        files.read("memory.soft_limit_in_bytes", buffer).parseNumber());
  }

  @Override
  List<DeviceIo> readIo(byte[] buffer) {
    Map<String, long[]> devices = new LinkedHashMap<>();
    addIo(devices, files.readLines("blkio.throttle.io_service_bytes_recursive", buffer), 0);
    addIo(devices, files.readLines("blkio.throttle.io_serviced_recursive", buffer), 2);
    return devices.entrySet().stream()
        .map(device -> DeviceIo.of(device.getKey(), device.getValue(), null))
        .toList();
  }

  /** Reads lines such as {@code 8:0 Read 4096}. */
  private static void addIo(Map<String, long[]> devices, List<String> lines, int readIndex) {
    for (String line : lines) {
      String[] fields = line.split(" ", -1);
      if (fields.length == 3 && (fields[1].equals("Read") || fields[1].equals("Write"))) {
        long[] counts = devices.computeIfAbsent(fields[0], _ -> new long[4]);
        counts[readIndex + (fields[1].equals("Read") ? 0 : 1)] =
            CgroupFileParser.of(fields[2]).parseNumber();
      }
    }
  }
}

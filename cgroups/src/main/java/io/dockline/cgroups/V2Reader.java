package io.dockline.cgroups;

import static io.dockline.cgroups.CgroupStats.ABSENT;

import io.dockline.cgroups.CgroupStats.CpuDetail;
import io.dockline.cgroups.CgroupStats.CpuLimits;
import io.dockline.cgroups.CgroupStats.DeviceIo;
import io.dockline.cgroups.CgroupStats.IoCost;
import io.dockline.cgroups.CgroupStats.Memory;
import io.dockline.cgroups.CgroupStats.MemoryDetail;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Reads the stats from cgroup v2 files. */
final class V2Reader extends CgroupReader {
  private static final byte[][] CPU_USAGE_KEYS = CgroupFileParser.encodeKeys("usage_usec");
  private static final byte[][] MEMORY_KEYS =
      CgroupFileParser.encodeKeys(
          "anon", "file", "file_mapped", "active_file", "inactive_file", "pgfault", "pgmajfault");
  private static final byte[][] CPU_KEYS =
      CgroupFileParser.encodeKeys(
          "user_usec",
          "system_usec",
          "nr_periods",
          "nr_throttled",
          "throttled_usec",
          "nr_bursts",
          "burst_usec");
  private static final byte[][] KERNEL_MEMORY_KEYS = CgroupFileParser.encodeKeys("kernel");
  private static final byte[][] MEMORY_EVENT_KEYS = CgroupFileParser.encodeKeys("max", "oom_kill");
  private static final byte[][] IO_KEYS =
      CgroupFileParser.encodeKeys(
          "rbytes",
          "wbytes",
          "rios",
          "wios",
          "cost.usage",
          "cost.wait",
          "cost.indebt",
          "cost.indelay");

  V2Reader(Cgroup cgroup, FileDescriptorCache files) {
    super(cgroup, files);
  }

  @Override
  long readCpuNanos(byte[] buffer) {
    return toNanos(files.read("cpu.stat", buffer).parseValues(CPU_USAGE_KEYS)[0]);
  }

  @Override
  @Nullable Memory readMemory(byte[] buffer) {
    long usage = files.read("memory.current", buffer).parseNumber();
    long limit = files.read("memory.max", buffer).parseNumber();
    long swap = files.read("memory.swap.current", buffer).parseNumber();
    long swapLimit = files.read("memory.swap.max", buffer).parseNumber();
    long[] stat = files.read("memory.stat", buffer).parseValues(MEMORY_KEYS);
    if (usage == ABSENT || stat[0] == ABSENT) {
      return null;
    }
    return new Memory(
        usage, limit, stat[0], stat[1], stat[2], stat[3], stat[4], stat[5], stat[6], swap,
        swapLimit);
  }

  @Override
  CpuDetail readCpuDetail(byte[] buffer) {
    long[] stat = files.read("cpu.stat", buffer).parseValues(CPU_KEYS);
    return new CpuDetail(
        toNanos(stat[0]),
        toNanos(stat[1]),
        stat[2],
        stat[3],
        toNanos(stat[4]),
        stat[5],
        toNanos(stat[6]));
  }

  /** Shares are absent: runtimes convert them to a weight with different, irreversible formulas. */
  @Override
  CpuLimits readCpuLimits(byte[] buffer) {
    CgroupFileParser max = files.read("cpu.max", buffer);
    long quota = max.parseNumber();
    return new CpuLimits(ABSENT, quota, max.parseNumber());
  }

  @Override
  MemoryDetail readMemoryDetail(byte[] buffer) {
    long[] events = files.read("memory.events", buffer).parseValues(MEMORY_EVENT_KEYS);
    return new MemoryDetail(
        files.read("memory.peak", buffer).parseNumber(),
        files.read("memory.stat", buffer).parseValues(KERNEL_MEMORY_KEYS)[0],
        events[0],
        events[1],
        files.read("memory.min", buffer).parseNumber());
  }

  /** Reads lines such as {@code 8:0 rbytes=4096 wbytes=0 rios=1 wios=0}. */
  @Override
  List<DeviceIo> readIo(byte[] buffer) {
    List<DeviceIo> devices = new ArrayList<>();
    for (String line : files.readLines("io.stat", buffer)) {
      // The kernel prints no newline after a device that has no counters.
      int counts = line.indexOf(" rbytes=");
      if (counts > 0) {
        String device = line.substring(line.lastIndexOf(' ', counts - 1) + 1, counts);
        String pairs = line.substring(counts + 1).replace(' ', '\n').replace('=', ' ');
        long[] stat = CgroupFileParser.of(pairs).parseValues(IO_KEYS);
        IoCost cost =
            stat[4] == ABSENT
                ? null
                : new IoCost(
                    toNanos(stat[4]), toNanos(stat[5]), toNanos(stat[6]), toNanos(stat[7]));
        devices.add(DeviceIo.of(device, stat, cost));
      }
    }
    return devices;
  }

  private static long toNanos(long micros) {
    return CgroupStats.multiply(micros, 1000);
  }
}

package io.dockline.cgroups;

import io.dockline.cgroups.CgroupStats.CpuDetail;
import io.dockline.cgroups.CgroupStats.CpuLimits;
import io.dockline.cgroups.CgroupStats.Detail;
import io.dockline.cgroups.CgroupStats.DeviceIo;
import io.dockline.cgroups.CgroupStats.Memory;
import io.dockline.cgroups.CgroupStats.MemoryDetail;
import io.dockline.cgroups.CgroupStats.Usage;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Reads one cgroup's stats. Never throws: a value is {@link CgroupStats#ABSENT} or null if the
 * kernel does not expose it, or the cgroup was removed. Thread-safe.
 */
public abstract sealed class CgroupReader implements AutoCloseable permits V1Reader, V2Reader {
  /** Several times the size of the largest file, {@code memory.stat}. */
  private static final int BUFFER_SIZE = 8192;

  private static final ThreadLocal<byte[]> BUFFER =
      ThreadLocal.withInitial(() -> new byte[BUFFER_SIZE]);

  private final Cgroup cgroup;
  final FileDescriptorCache files;

  CgroupReader(Cgroup cgroup, FileDescriptorCache files) {
    this.cgroup = cgroup;
    this.files = files;
  }

  public Cgroup getCgroup() {
    return cgroup;
  }

  public synchronized Usage readUsage() {
    byte[] buffer = BUFFER.get();
    return new Usage(
        readCpuNanos(buffer),
        readMemory(buffer),
        files.read("cpu.pressure", buffer).parsePressure(),
        files.read("memory.pressure", buffer).parsePressure(),
        files.read("io.pressure", buffer).parsePressure());
  }

  public synchronized Detail readDetail() {
    byte[] buffer = BUFFER.get();
    return new Detail(
        readCpuDetail(buffer),
        readCpuLimits(buffer),
        readMemoryDetail(buffer),
        readIo(buffer),
        files.read("pids.current", buffer).parseNumber(),
        files.read("pids.max", buffer).parseNumber());
  }

  @Override
  public synchronized void close() {
    files.close();
  }

  abstract long readCpuNanos(byte[] buffer);

  abstract @Nullable Memory readMemory(byte[] buffer);

  abstract CpuDetail readCpuDetail(byte[] buffer);

  abstract CpuLimits readCpuLimits(byte[] buffer);

  abstract MemoryDetail readMemoryDetail(byte[] buffer);

  abstract List<DeviceIo> readIo(byte[] buffer);
}

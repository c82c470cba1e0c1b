package io.dockline.test.stats;

import static io.dockline.test.fixture.Unchecked.callUnchecked;

import io.dockline.test.fixture.Docker;
import java.nio.file.Files;
import java.nio.file.Path;

/** Reads a running container's cgroup files directly, independently of dockline. */
final class CgroupFiles {
  static final long MIB = 1 << 20;
  static final long NO_LIMIT = -1;

  private static final Path ROOT = Path.of("/sys/fs/cgroup");
  static final boolean V2 = Files.exists(ROOT.resolve("cgroup.controllers"));

  private final String path;

  CgroupFiles(String containerId) {
    Path membershipFile = Path.of("/proc/" + Docker.getContainerPid(containerId) + "/cgroup");
    path =
        callUnchecked(() -> Files.readAllLines(membershipFile)).stream()
            .filter(line -> line.startsWith("0::") ? V2 : line.contains(":memory:"))
            .map(line -> line.split(":", 3)[2])
            .findAny()
            .orElseThrow();
  }

  String getPath() {
    return path;
  }

  Path getFile(String name) {
    Path mount = V2 ? ROOT : ROOT.resolve(name.substring(0, name.indexOf('.')));
    return Path.of(mount + path, name);
  }

  String read(String name) {
    return callUnchecked(() -> Files.readString(getFile(name))).strip();
  }

  long getCpuQuota() {
    return parseLimit(V2 ? read("cpu.max").split(" ")[0] : read("cpu.cfs_quota_us"));
  }

  long getCpuPeriod() {
    return parseLimit(V2 ? read("cpu.max").split(" ")[1] : read("cpu.cfs_period_us"));
  }

  /** {@code cpu.shares} on v1; {@code cpu.weight}, which increases with the shares, on v2. */
  long getCpuWeight() {
    return parseLimit(read(V2 ? "cpu.weight" : "cpu.shares"));
  }

  long getMemoryLimit() {
    return parseLimit(read(V2 ? "memory.max" : "memory.limit_in_bytes"));
  }

  /** The limit on swap alone. */
  long getSwapLimit() {
    long limit = parseLimit(read(V2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes"));
    return V2 || limit == NO_LIMIT ? limit : limit - getMemoryLimit();
  }

  private static long parseLimit(String text) {
    return text.equals("max") || Long.parseLong(text) > 1L << 62 ? NO_LIMIT : Long.parseLong(text);
  }
}

package io.dockline.shim.resources;

import io.dockline.cgroups.Cgroup;
import io.dockline.cgroups.CgroupSetting;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.linux.Daemons;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.RateLimitedLogger;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.slf4j.LoggerFactory;

/**
 * Keeps dockerd and containerd in the cgroup of {@code --runtime-cgroups}, where kubelet's flag of
 * the same name looks for the runtime's stats.
 */
public final class RuntimeCgroupManager {
  private static final int MEMORY_PERCENT = 70;
  private static final long MIN_MEMORY_BYTES = 150L << 20;
  private static final int OOM_SCORE = -999;
  private static final List<String> CONTROLLERS =
      List.of("cpu", "cpuacct", "memory", "pids", "blkio");

  private final RateLimitedLogger logger =
      new RateLimitedLogger(LoggerFactory.getLogger(RuntimeCgroupManager.class));
  private final Cgroups cgroups;
  private final Cgroup cgroup;

  public RuntimeCgroupManager(Cgroups cgroups, String path) {
    this.cgroups = cgroups;
    try {
      cgroup = cgroups.getCgroup(path);
    } catch (IllegalArgumentException e) {
      throw CriException.invalidArgument("--runtime-cgroups", String.valueOf(e.getMessage()));
    }
  }

  /** Moves the daemons, which Docker's restart puts back in their unit's cgroup. Idempotent. */
  public void moveDaemons() {
    try {
      if (!cgroup.getPath().equals("/") && cgroups.getControllers().contains("memory")) {
        String file =
            cgroups.getLayout() == Cgroups.Layout.V2 ? "memory.max" : "memory.limit_in_bytes";
        long limit = Math.max(MIN_MEMORY_BYTES, readTotalMemory() / 100 * MEMORY_PERCENT);
        cgroup.createWithSettings(List.of(new CgroupSetting(file, Long.toString(limit), false)));
      }
      for (String daemon : List.of("dockerd", "containerd")) {
        for (int pid : Daemons.findByName(daemon)) {
          moveProcess(pid);
        }
      }
    } catch (IOException e) {
      logger.warn(
          CriException.fromIoException("move Docker to --runtime-cgroups " + cgroup, e)
              .getMessage());
    }
  }

  private void moveProcess(int pid) throws IOException {
    for (String controller : CONTROLLERS) {
      cgroup.addProcess(pid, controller);
    }
    Path score = Processes.getProcDirectory(pid).resolve("oom_score_adj");
    int requested = Math.max(OOM_SCORE, Processes.getMinOomScore());
    if (requested < Integer.parseInt(Files.readString(score).strip())) {
      Files.writeString(score, Integer.toString(requested));
    }
  }

  /** The first line of meminfo is {@code MemTotal: 16384 kB}. */
  private static long readTotalMemory() throws IOException {
    String total = Files.readAllLines(Path.of("/proc/meminfo")).getFirst();
    return Long.parseLong(total.replaceAll("\\D", "")) * 1024;
  }
}

package io.dockline.shim.doctor;

import io.dockline.cgroups.Cgroups;
import io.dockline.cgroups.Cgroups.Layout;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.linux.Syscalls;
import io.dockline.shim.linux.Syscalls.FilesystemStats;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;

/** Checks the host's cgroups, its disks, and the permissions of the socket file. */
final class HostChecks {
  private static final List<String> CONTROLLERS = List.of("cpu", "cpuset", "memory", "pids");
  private static final List<String> V1_CONTROLLERS = List.of("cpuacct", "devices");
  private static final int FILE_TYPE_MASK = 0170000;
  private static final int SOCKET_TYPE = 0140000;

  /** Kubelet's default eviction threshold for {@code imagefs.available}. */
  private static final int EVICTION_PERCENT = 15;

  private static final long GIB = 1L << 30;

  private HostChecks() {}

  static List<Finding> checkCgroups(Path root, Optional<EngineInfo> engine) throws IOException {
    Cgroups cgroups = Cgroups.detect(root);
    boolean v2 = cgroups.getLayout() == Layout.V2;
    String layout = "cgroup " + cgroups.getLayout().name().toLowerCase(Locale.ROOT);
    List<Finding> problems = new ArrayList<>();
    List<String> missing =
        Stream.concat(CONTROLLERS.stream(), v2 ? Stream.empty() : V1_CONTROLLERS.stream())
            .filter(controller -> !cgroups.getControllers().contains(controller))
            .toList();
    if (!missing.isEmpty()) {
      problems.add(
          Finding.problem(
              layout + " lacks the controllers " + String.join(", ", missing),
              ("mount them under /sys/fs/cgroup; if the kernel disables them, boot with"
                      + " cgroup_enable=%s, and with no cgroup_disable")
                  .formatted(missing.getFirst())));
    }
    String dockerVersion = engine.map(EngineInfo::cgroupVersion).orElse("");
    if (dockerVersion.equals(v2 ? "1" : "2")) {
      problems.add(
          Finding.problem(
              "Docker uses cgroup v" + dockerVersion + ", but this process sees " + layout,
              "run dockline on Docker's host, with the host's /sys/fs/cgroup"));
    }
    if (engine.map(EngineInfo::cgroupDriver).orElse("").equals("none")) {
      problems.add(
          Finding.problem(
              "Docker has no cgroup driver, so no resource limit is enforced",
              "use a Docker that runs as root"));
    }
    List<String> present = cgroups.getControllers().stream().sorted().toList();
    return defaultToOk(problems, layout + " with " + String.join(", ", present));
  }

  static List<Finding> checkSocket(Path socket) throws IOException {
    if (!Files.exists(socket)) {
      return List.of(Finding.skipped(socket + " does not exist"));
    }
    Map<String, Object> attributes = Files.readAttributes(socket, "unix:uid,mode");
    int uid = (Integer) attributes.getOrDefault("uid", -1);
    int mode = (Integer) attributes.getOrDefault("mode", 0);
    if ((mode & FILE_TYPE_MASK) != SOCKET_TYPE) {
      return List.of(
          Finding.problem(socket + " is not a socket", "rename or delete it, and start dockline"));
    }
    String risk = "; access to it is equivalent to root on this node";
    List<Finding> problems = new ArrayList<>();
    if (uid != 0) {
      problems.add(
          Finding.problem(socket + " belongs to user " + uid + risk, "chown root " + socket));
    }
    if ((mode & 0077) != 0) {
      problems.add(
          Finding.problem(
              "%s has mode %04o%s".formatted(socket, mode & 0777, risk),
              "chmod 0600 " + socket + "; under systemd, also set SocketMode=0600"));
    }
    return defaultToOk(problems, socket + " is accessible only to root");
  }

  /** Returns one finding for each file system of {@code directories}, which need not exist. */
  static List<Finding> checkDisks(List<Path> directories) throws IOException {
    Map<Object, List<Path>> directoriesByDevice = new LinkedHashMap<>();
    for (Path directory : directories) {
      Object device = Files.getAttribute(findExistingAncestor(directory), "unix:dev");
      directoriesByDevice.computeIfAbsent(device, _ -> new ArrayList<>()).add(directory);
    }
    List<Finding> findings = new ArrayList<>();
    for (List<Path> deviceDirectories : directoriesByDevice.values()) {
      Path directory = findExistingAncestor(deviceDirectories.getFirst());
      String names = String.join(", ", deviceDirectories.stream().map(Path::toString).toList());
      findings.add(
          Files.isWritable(directory)
              ? checkFreeSpace(names, Syscalls.statvfs(directory))
              : Finding.problem(
                  "the disk of " + names + " is read-only",
                  "check `dmesg` for disk errors, and mount it writable"));
    }
    return findings;
  }

  static Finding checkFreeSpace(String directories, FilesystemStats disk) {
    // A file system without a fixed size reports a total of 0.
    long percent = disk.totalBytes() == 0 ? 100 : 100 * disk.availableBytes() / disk.totalBytes();
    String message =
        String.format(
            Locale.ROOT,
            "%.1f GiB (%d%%) free for %s",
            (double) disk.availableBytes() / GIB,
            percent,
            directories);
    String fix =
        "free space there or grow the disk; `crictl rmi --prune` and `docker builder prune` remove"
            + " unused images and build caches";
    if (percent >= EVICTION_PERCENT) {
      return Finding.ok(message);
    }
    return disk.availableBytes() < GIB
        ? Finding.problem("only " + message, fix)
        : Finding.warning("only " + message + ", so kubelet may evict pods", fix);
  }

  private static Path findExistingAncestor(Path directory) {
    Path parent = directory.toAbsolutePath().getParent();
    return Files.exists(directory) || parent == null ? directory : findExistingAncestor(parent);
  }

  private static List<Finding> defaultToOk(List<Finding> problems, String okMessage) {
    return problems.isEmpty() ? List.of(Finding.ok(okMessage)) : problems;
  }
}

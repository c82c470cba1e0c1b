package io.dockline.cgroups;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.Semaphore;
import org.jspecify.annotations.Nullable;

/** The cgroup hierarchies of a host, detected once. Thread-safe. */
public final class Cgroups {
  /** How the controllers are mounted. */
  public enum Layout {
    V1,
    /** Version 1, with a version 2 hierarchy beside it that may have pressure stats. */
    HYBRID,
    V2
  }

  /** A mounted hierarchy, whose cgroup {@code root} is visible at {@code directory}. */
  record Hierarchy(Path directory, String root, boolean unified) {}

  /** Readers cache this many descriptors in total, or a quarter of the limit if that is less. */
  private static final int MAX_CACHED_DESCRIPTORS = 8192;

  private static final String STANDARD_MOUNT_POINT = "/sys/fs/cgroup";
  private static final Set<String> V1_CONTROLLERS =
      Set.of(
          "blkio", "cpu", "cpuacct", "cpuset", "devices", "freezer", "hugetlb", "memory", "pids");

  private final Path root;
  private final Map<String, Hierarchy> byController = new HashMap<>();
  private final @Nullable Hierarchy unified;
  private final Layout layout;
  private final Semaphore descriptorPermits;
  private final Set<String> hugePageDirectories;

  /** Detects the layout of the host whose {@code /proc} and {@code /sys} are under {@code root}. */
  public static Cgroups detect(Path root) throws IOException {
    return new Cgroups(root, FileDescriptorLimit.getShare(4, MAX_CACHED_DESCRIPTORS));
  }

  Cgroups(Path root, int maxCachedDescriptors) throws IOException {
    this.root = root;
    descriptorPermits = new Semaphore(maxCachedDescriptors);
    String[] hugePages = root.resolve("sys/kernel/mm/hugepages").toFile().list();
    hugePageDirectories = hugePages == null ? Set.of() : Set.of(hugePages);
    Hierarchy unifiedHierarchy = null;
    for (MountInfo mount : MountInfo.readAll(root.resolve("proc/self/mountinfo"))) {
      // OCI runtimes use only these mounts; others belong to containers or to network plugins.
      if (!mount.mountPoint().startsWith(STANDARD_MOUNT_POINT)) {
        continue;
      }
      Path directory = root.resolve(mount.mountPoint().substring(1));
      if (mount.filesystemType().equals("cgroup2")) {
        unifiedHierarchy = new Hierarchy(directory, mount.root(), true);
      } else if (mount.filesystemType().equals("cgroup")) {
        Hierarchy hierarchy = new Hierarchy(directory, mount.root(), false);
        mount.superOptions().stream()
            .filter(V1_CONTROLLERS::contains)
            .forEach(controller -> byController.put(controller, hierarchy));
      }
    }
    unified = unifiedHierarchy;
    layout =
        unifiedHierarchy == null ? Layout.V1 : byController.isEmpty() ? Layout.V2 : Layout.HYBRID;
    if (unifiedHierarchy != null) {
      // On a hybrid host only the controllers that the root already delegates are usable.
      String controllersFile =
          layout == Layout.V2 ? "cgroup.controllers" : "cgroup.subtree_control";
      for (String controller :
          Cgroup.readWords(unifiedHierarchy.directory().resolve(controllersFile))) {
        byController.put(controller, unifiedHierarchy);
      }
    }
  }

  public Layout getLayout() {
    return layout;
  }

  /** The controllers that a container's cgroup can have. */
  public Set<String> getControllers() {
    return Set.copyOf(byController.keySet());
  }

  /** Whether the kernel has huge pages of a {@code pageSize} such as {@code 2MB}. */
  public boolean hasHugePageSize(String pageSize) {
    long bytes = CgroupSetting.parseAmount(pageSize.replace("B", "")).orElse(0);
    return hugePageDirectories.contains("hugepages-" + bytes / 1024 + "kB");
  }

  /** Returns the cgroup at a path such as {@code /kubepods/pod1}, which need not exist. */
  public Cgroup getCgroup(String path) {
    return new Cgroup(this, CgroupNames.normalize(path));
  }

  /**
   * Returns the cgroup whose name contains {@code name} and which contains {@code pid}, directly or
   * in a descendant. Empty if the process has exited, or its PID was reused.
   */
  public Optional<Cgroup> findCgroupOfProcess(int pid, String name) {
    List<String> lines;
    try {
      lines = Files.readAllLines(root.resolve("proc/" + pid + "/cgroup"));
    } catch (IOException e) {
      return Optional.empty();
    }
    for (String line : lines) {
      String[] fields = line.split(":", 3);
      Hierarchy hierarchy =
          fields[1].isEmpty() ? unified : byController.get(fields[1].split(",", 2)[0]);
      String path = fields[2];
      int nameIndex = path.indexOf(name);
      if (hierarchy != null && nameIndex >= 0 && path.startsWith(hierarchy.root())) {
        int end = path.indexOf('/', nameIndex);
        return Optional.of(
            getCgroup(path.substring(hierarchy.root().length(), end < 0 ? path.length() : end)));
      }
    }
    return Optional.empty();
  }

  /** Returns the hierarchy of a file such as {@code memory.stat}, or null if none is mounted. */
  @Nullable Hierarchy findHierarchy(String file) {
    if (layout == Layout.V2 || file.endsWith(".pressure")) {
      return unified;
    }
    String controller = getController(file);
    return byController.get(controller.equals("cgroup") ? "cpu" : controller);
  }

  Set<Hierarchy> getHierarchies() {
    return Set.copyOf(byController.values());
  }

  Semaphore getDescriptorPermits() {
    return descriptorPermits;
  }

  static String getController(String file) {
    return file.substring(0, file.indexOf('.'));
  }
}

package io.dockline.shim.spec;

import static io.dockline.shim.util.CriException.invalidArgument;

import io.dockline.cgroups.CgroupNames;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.util.Text;
import java.util.Optional;

/** Translates a pod's cgroup parent to the form that Docker's cgroup driver accepts. */
public final class CgroupParents {
  private static final String FIELD = "config.linux.cgroup_parent";
  private static final int MAX_LENGTH = 2048;

  private CgroupParents() {}

  /** Returns a slice name for systemd, else an absolute path. Empty selects Docker's default. */
  public static String toDocker(String parent, EngineInfo engine) {
    return toDocker(parent, engine.usesSystemd());
  }

  static String toDocker(String parent, boolean systemd) {
    if (parent.isEmpty()) {
      return parent;
    }
    if (parent.length() > MAX_LENGTH) {
      throw invalidArgument(
          FIELD, "has " + parent.length() + " characters, and the limit is " + MAX_LENGTH);
    }
    try {
      String path = CgroupNames.normalize(parent);
      if (!path.equals("/") && CgroupNames.isSlice(path) != systemd) {
        throw invalidArgument(
            FIELD,
            ("%s is for the %s driver, and Docker uses %s: make kubelet's cgroupDriver and"
                    + " Docker's native.cgroupdriver agree")
                .formatted(Text.quote(parent), getDriverName(!systemd), getDriverName(systemd)));
      }
      return systemd ? CgroupNames.toSliceName(path) : path;
    } catch (IllegalArgumentException e) {
      throw invalidArgument(FIELD, Text.quote(parent) + ": " + e.getMessage());
    }
  }

  /** Returns the cgroup path of container {@code id}; empty if {@code dockerParent} is. */
  public static Optional<String> getContainerCgroupPath(String dockerParent, String id) {
    if (dockerParent.startsWith("/")) {
      return Optional.of(dockerParent + "/" + id);
    }
    return CgroupNames.isSlice(dockerParent)
        ? Optional.of(CgroupNames.toSlicePath(dockerParent) + "/docker-" + id + ".scope")
        : Optional.empty();
  }

  private static String getDriverName(boolean systemd) {
    return systemd ? "systemd" : "cgroupfs";
  }
}

package io.dockline.shim.linux;

import io.dockline.cgroups.MountInfo;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;

/** A snapshot of the host's mounts, in the kernel's order. */
public record MountTable(List<MountPoint> points) {
  /** A mount point. A shared mount sends and receives mount events; a slave only receives them. */
  public record MountPoint(Path path, boolean shared, boolean slave) {}

  public static MountTable read() throws IOException {
    return new MountTable(
        MountInfo.readAll(Path.of("/proc/self/mountinfo")).stream()
            .map(
                mount ->
                    new MountPoint(Path.of(mount.mountPoint()), mount.isShared(), mount.isSlave()))
            .toList());
  }

  /** Returns the mount that contains {@code path}, which must be absolute and without symlinks. */
  public MountPoint getMountOf(Path path) {
    MountPoint longestMatch = new MountPoint(Path.of("/"), false, false);
    for (MountPoint point : points) {
      if (path.startsWith(point.path()) && point.path().startsWith(longestMatch.path())) {
        longestMatch = point;
      }
    }
    return longestMatch;
  }
}

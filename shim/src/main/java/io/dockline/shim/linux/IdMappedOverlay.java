package io.dockline.shim.linux;

import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import io.dockline.cgroups.MountInfo;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.IntUnaryOperator;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * One of Docker's overlay mounts, which can be mounted again with the owners of a user namespace.
 * No file is copied: the lower layers are ID-mapped, which overlayfs supports from Linux 5.19.
 */
public final class IdMappedOverlay {
  private static final int CLONE_FS = 0x200;
  private static final long MS_RDONLY = 1;

  private final MountInfo mount;
  private final Path upperDirectory;
  private final Path workDirectory;

  /** The directory that holds all layers. */
  private final Path layerRoot;

  /** Relative to {@link #layerRoot}, because the options of a mount must fit in one page. */
  private final String lowerDirectories;

  /** {@code driverHome} is what Docker's overlay2 driver resolves a relative upperdir against. */
  IdMappedOverlay(MountInfo mount, Path driverHome) throws IOException {
    this.mount = mount;
    upperDirectory = driverHome.resolve(getOption(mount, "upperdir="));
    workDirectory = driverHome.resolve(getOption(mount, "workdir="));
    // Both image stores name it LAYER_ROOT/LAYER/DIRECTORY.
    Path root = upperDirectory.resolve("../..").normalize();
    layerRoot = root;
    lowerDirectories =
        Stream.of(getOption(mount, "lowerdir=").split(":"))
            .map(lower -> root.relativize(root.resolve(lower)).toString())
            .collect(Collectors.joining(":"));
    if (lowerDirectories.contains("..")) {
      throw new IOException(mount.mountPoint() + " has a lower layer outside " + layerRoot);
    }
  }

  /** Returns the overlay at {@code mountPoint}. */
  public static IdMappedOverlay read(Path mountPoint, Path driverHome) throws IOException {
    String path = mountPoint.toRealPath().toString();
    for (MountInfo mount : MountInfo.readAll(Path.of("/proc/self/mountinfo")).reversed()) {
      if (mount.mountPoint().equals(path) && mount.filesystemType().equals("overlay")) {
        return new IdMappedOverlay(mount, driverHome);
      }
    }
    throw new IOException(path + " is not an overlay mount in dockline's mount namespace");
  }

  /**
   * Replaces the mount with an ID-mapped one, so that Docker's tools and the container share one
   * view, and Docker unmounts it. {@code scratch} is an empty directory that only root can reach.
   */
  public void remount(
      Path userNamespace, IntUnaryOperator uidMapper, IntUnaryOperator gidMapper, Path scratch)
      throws IOException {
    Path mountPoint = Path.of(mount.mountPoint());
    Syscalls.unmount(mountPoint);
    // It holds what Docker created before the start, such as the working directory.
    try (Stream<Path> files = Files.walk(upperDirectory)) {
      for (Path file : files.toList()) {
        changeOwner(file, "unix:uid", uidMapper);
        changeOwner(file, "unix:gid", gidMapper);
      }
    }
    String layers =
        "lowerdir=%s,upperdir=%s,workdir=%s"
            .formatted(lowerDirectories, upperDirectory, workDirectory);
    mountLayers(userNamespace, scratch, mountPoint, 0, layers);
  }

  /**
   * Mounts an ID-mapped, read-only view of the lower layers at the empty directory {@code target}.
   * Returns the path in it that corresponds to the original mount, which may show a subdirectory.
   */
  public Path mountReadOnly(Path userNamespace, Path target, Path scratch) throws IOException {
    // An overlay without an upper layer needs two lower ones.
    mountLayers(
        userNamespace, scratch, target, MS_RDONLY, "lowerdir=" + lowerDirectories + ":" + target);
    return Path.of(target.toString(), mount.root());
  }

  private void mountLayers(Path userNamespace, Path scratch, Path target, long flags, String layers)
      throws IOException {
    String options =
        Stream.concat(
                Stream.of(layers),
                mount.superOptions().stream()
                    .filter(option -> !option.matches("r[ow]|uuid=.*|(lower|upper|work)dir=.*")))
            .collect(Collectors.joining(","));
    Syscalls.bindIdMapped(layerRoot, scratch, userNamespace);
    try {
      DisposableThread.run(
          () -> {
            Syscalls.unshare(CLONE_FS);
            Syscalls.changeDirectory(scratch);
            Syscalls.mountFilesystem("overlay", target, flags, options);
          });
    } finally {
      Syscalls.unmount(scratch);
    }
  }

  private static void changeOwner(Path file, String attribute, IntUnaryOperator mapper)
      throws IOException {
    int owner = (Integer) Files.getAttribute(file, attribute, NOFOLLOW_LINKS);
    Files.setAttribute(file, attribute, mapper.applyAsInt(owner), NOFOLLOW_LINKS);
  }

  private static String getOption(MountInfo mount, String prefix) throws IOException {
    return mount.superOptions().stream()
        .filter(option -> option.startsWith(prefix))
        .findFirst()
        .orElseThrow(() -> new IOException(mount.mountPoint() + " has no option " + prefix))
        .substring(prefix.length());
  }
}

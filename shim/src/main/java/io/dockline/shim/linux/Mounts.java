package io.dockline.shim.linux;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.util.stream.Stream;

/** Mounts in the directories that dockline keeps under {@code /run}. */
public final class Mounts {
  /** The default of both Docker and containerd. */
  public static final long DEFAULT_SHARED_MEMORY_BYTES = 64 << 20;

  private static final long MS_NOSUID_NODEV_NOEXEC = 2 | 4 | 8;

  private Mounts() {}

  /** Mounts a tmpfs with the flags of {@code /dev/shm}, whose root has the given owner. */
  public static void mountSharedMemory(Path target, int uid, int gid) throws IOException {
    String options =
        "mode=1777,size="
            + DEFAULT_SHARED_MEMORY_BYTES
            + ",uid="
            + Integer.toUnsignedString(uid)
            + ",gid="
            + Integer.toUnsignedString(gid);
    Syscalls.mountFilesystem("tmpfs", target, MS_NOSUID_NODEV_NOEXEC, options);
  }

  public static void resizeSharedMemory(Path target, long sizeBytes) throws IOException {
    Syscalls.mountFilesystem(
        "tmpfs", target, Syscalls.MS_REMOUNT | MS_NOSUID_NODEV_NOEXEC, "size=" + sizeBytes);
  }

  public static void bind(Path source, Path target) throws IOException {
    Syscalls.mount(source, target, Syscalls.MS_BIND);
  }

  /** Lazily detaches the mount at {@code target}. Does nothing if there is none. */
  public static void unmount(Path target) throws IOException {
    Syscalls.unmount(target);
  }

  /** Deletes {@code path} recursively. It detaches each mount, and deletes nothing inside one. */
  public static void deleteTree(Path path) throws IOException {
    Syscalls.unmount(path);
    if (Files.isDirectory(path, LinkOption.NOFOLLOW_LINKS)) {
      // A second mount at the same path would expose a container's files to the deletion.
      if (!Files.getAttribute(path, "unix:dev")
          .equals(Files.getAttribute(path.resolve(".."), "unix:dev"))) {
        throw new IOException(path + " is still a mount point");
      }
      try (Stream<Path> children = Files.list(path)) {
        for (Path child : children.toList()) {
          deleteTree(child);
        }
      }
    }
    Files.deleteIfExists(path);
  }
}

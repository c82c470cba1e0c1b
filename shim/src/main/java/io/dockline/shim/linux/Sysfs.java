package io.dockline.shim.linux;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** The sysfs instance of a network namespace. */
public final class Sysfs {
  private static final Path MOUNT_POINT = Path.of("/run/dockline-sysfs");

  private Sysfs() {}

  /**
   * Clears the read-only flag of the sysfs superblock of {@code networkNamespace}. All sysfs mounts
   * in a network namespace share one superblock, which takes that flag from the first mount. Mounts
   * that were made read-only keep their own flag, and stay read-only.
   */
  public static synchronized void makeWritable(Path networkNamespace) throws IOException {
    Files.createDirectories(MOUNT_POINT);
    // A crash during an earlier call can leave its mount behind.
    Syscalls.unmount(MOUNT_POINT);
    try {
      NetworkNamespaces.call(networkNamespace, Sysfs::mountAndRemount);
    } finally {
      Syscalls.unmount(MOUNT_POINT);
      Files.delete(MOUNT_POINT);
    }
  }

  private static Path mountAndRemount() throws IOException {
    Syscalls.mountFilesystem("sysfs", MOUNT_POINT, 0, "");
    Syscalls.mount(MOUNT_POINT, MOUNT_POINT, Syscalls.MS_REMOUNT);
    return MOUNT_POINT;
  }
}

package io.dockline.shim.linux;

import static java.lang.foreign.MemoryLayout.PathElement.groupElement;
import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import com.google.errorprone.annotations.CanIgnoreReturnValue;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Path;
import jnr.constants.platform.Errno;
import jnr.constants.platform.Signal;

/**
 * The system calls that the JDK lacks: through {@link Posix} where jnr-posix binds them, otherwise
 * through {@link ForeignFunction}. The flags declared here are the same on every architecture.
 */
public final class Syscalls {
  public static final int SIGHUP = Signal.SIGHUP.intValue();
  public static final int SIGKILL = Signal.SIGKILL.intValue();
  public static final int SIGTERM = Signal.SIGTERM.intValue();
  public static final int SIGSTOP = Signal.SIGSTOP.intValue();

  static final long MS_REMOUNT = 1 << 5;
  static final long MS_BIND = 1 << 12;
  static final long MS_REC = 1 << 14;
  static final long MS_SHARED = 1 << 20;

  private static final long MS_PRIVATE = 1 << 18;
  private static final int MNT_DETACH = 2;
  private static final int OWNER_READ_WRITE = 0600;
  private static final int AF_INET = 2;
  private static final int SOCK_DGRAM = 2;
  private static final int O_CLOEXEC = 0x80000;
  private static final long SIOCSIFFLAGS = 0x8914;
  private static final short IFF_UP = 1;
  private static final long AT_FDCWD = -100;
  private static final long AT_EMPTY_PATH = 0x1000;
  private static final long OPEN_TREE_CLONE = 1;
  private static final long MOVE_MOUNT_F_EMPTY_PATH = 4;
  private static final long MOUNT_ATTR_IDMAP = 0x100000;

  // glibc wraps these three only from version 2.36.
  private static final long SYS_OPEN_TREE = 428;
  private static final long SYS_MOVE_MOUNT = 429;
  private static final long SYS_MOUNT_SETATTR = 442;

  private static final ForeignFunction MOUNT =
      new ForeignFunction(
          "mount", FunctionDescriptor.of(JAVA_INT, ADDRESS, ADDRESS, ADDRESS, JAVA_LONG, ADDRESS));
  private static final ForeignFunction UMOUNT2 =
      new ForeignFunction("umount2", FunctionDescriptor.of(JAVA_INT, ADDRESS, JAVA_INT));
  private static final ForeignFunction SETNS =
      new ForeignFunction("setns", FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_INT));
  private static final ForeignFunction STATVFS =
      new ForeignFunction("statvfs", FunctionDescriptor.of(JAVA_INT, ADDRESS, ADDRESS));

  private static final ForeignFunction UNSHARE =
      new ForeignFunction("unshare", FunctionDescriptor.of(JAVA_INT, JAVA_INT));
  private static final ForeignFunction CHDIR =
      new ForeignFunction("chdir", FunctionDescriptor.of(JAVA_INT, ADDRESS));
  private static final ForeignFunction MKFIFO =
      new ForeignFunction("mkfifo", FunctionDescriptor.of(JAVA_INT, ADDRESS, JAVA_INT));
  private static final ForeignFunction SOCKET =
      new ForeignFunction("socket", FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_INT, JAVA_INT));
  private static final ForeignFunction CLOSE =
      new ForeignFunction("close", FunctionDescriptor.of(JAVA_INT, JAVA_INT));
  private static final ForeignFunction IOCTL =
      new ForeignFunction(
          "ioctl",
          FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_LONG, ADDRESS),
          Linker.Option.firstVariadicArg(2));
  private static final ForeignFunction SYSCALL =
      new ForeignFunction(
          "syscall",
          FunctionDescriptor.of(
              JAVA_INT, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG),
          Linker.Option.firstVariadicArg(1));

  /** {@code struct ifreq} on 64-bit Linux, with the flags member of its union. */
  private static final MemoryLayout IFREQ_LAYOUT =
      MemoryLayout.structLayout(
          MemoryLayout.sequenceLayout(16, ValueLayout.JAVA_BYTE).withName("ifr_name"),
          ValueLayout.JAVA_SHORT.withName("ifr_flags"),
          MemoryLayout.paddingLayout(22));

  /** {@code struct statvfs} on 64-bit Linux. */
  private static final MemoryLayout STATVFS_LAYOUT =
      MemoryLayout.structLayout(
          JAVA_LONG.withName("f_bsize"),
          JAVA_LONG.withName("f_frsize"),
          JAVA_LONG.withName("f_blocks"),
          JAVA_LONG.withName("f_bfree"),
          JAVA_LONG.withName("f_bavail"),
          JAVA_LONG.withName("f_files"),
          JAVA_LONG.withName("f_ffree"),
          JAVA_LONG.withName("f_favail"),
          JAVA_LONG.withName("f_fsid"),
          JAVA_LONG.withName("f_flag"),
          JAVA_LONG.withName("f_namemax"),
          MemoryLayout.sequenceLayout(6, JAVA_INT).withName("f_spare"));

  /** The capacity and usage of a filesystem. */
  public record FilesystemStats(
      long totalBytes, long usedBytes, long availableBytes, long usedInodes) {}

  private Syscalls() {}

  /** Sends {@code signal} to {@code pid}. Returns false if the process does not exist. */
  @CanIgnoreReturnValue
  public static boolean kill(int pid, int signal) {
    // 1 is the host's init, and lower values address process groups.
    if (pid <= 1) {
      throw new IllegalArgumentException("pid is " + pid + ", expected a value greater than 1");
    }
    return Posix.kill(pid, signal);
  }

  /**
   * Prepares the calls that start a pod, each of which takes milliseconds the first time. No
   * effect.
   */
  public static void warmUp() {
    MemorySegment none = MemorySegment.NULL;
    UNSHARE.warmUp(0);
    MOUNT.warmUp(none, none, none, 0L, none);
    SOCKET.warmUp(-1, -1, -1);
    IOCTL.warmUp(-1, 0L, none);
    CLOSE.warmUp(-1);
    MKFIFO.warmUp(none, 0);
  }

  public static FilesystemStats statvfs(Path path) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment result = arena.allocate(STATVFS_LAYOUT);
      STATVFS.call(path, arena.allocateFrom(path.toString()), result);
      long blockBytes = getStatvfsField(result, "f_frsize");
      long blockCount = getStatvfsField(result, "f_blocks");
      return new FilesystemStats(
          blockCount * blockBytes,
          (blockCount - getStatvfsField(result, "f_bfree")) * blockBytes,
          getStatvfsField(result, "f_bavail") * blockBytes,
          getStatvfsField(result, "f_files") - getStatvfsField(result, "f_ffree"));
    }
  }

  private static long getStatvfsField(MemorySegment struct, String name) {
    return struct.get(JAVA_LONG, STATVFS_LAYOUT.byteOffset(groupElement(name)));
  }

  /** Moves the calling thread, which must be a platform thread, into {@code namespace}. */
  static void enterNamespace(Path namespace) throws IOException {
    int descriptor = Posix.openReadOnly(namespace);
    try {
      SETNS.call(namespace, descriptor, 0);
    } finally {
      Posix.close(descriptor);
    }
  }

  /** Gives the calling thread, which must be a {@link DisposableThread}, its own resources. */
  static void unshare(int flags) throws IOException {
    UNSHARE.call("0x" + Integer.toHexString(flags), flags);
  }

  static void changeDirectory(Path directory) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      CHDIR.call(directory, arena.allocateFrom(directory.toString()));
    }
  }

  /** Creates a FIFO that only its owner can open. */
  public static void createFifo(Path path) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MKFIFO.call(path, arena.allocateFrom(path.toString()), OWNER_READ_WRITE);
    }
  }

  /** Brings up {@code lo} in the calling thread's network namespace. */
  static void bringLoopbackUp() throws IOException {
    int socket = SOCKET.call("AF_INET", AF_INET, SOCK_DGRAM | O_CLOEXEC, 0);
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment request = arena.allocate(IFREQ_LAYOUT);
      request.setString(0, "lo");
      request.set(
          ValueLayout.JAVA_SHORT, IFREQ_LAYOUT.byteOffset(groupElement("ifr_flags")), IFF_UP);
      IOCTL.call("SIOCSIFFLAGS lo", socket, SIOCSIFFLAGS, request);
    } finally {
      CLOSE.call("socket", socket);
    }
  }

  /** Binds {@code source} at {@code target}, with the owners that {@code userNamespace} maps. */
  static void bindIdMapped(Path source, Path target, Path userNamespace) throws IOException {
    int namespace = Posix.openReadOnly(userNamespace);
    try (Arena arena = Arena.ofConfined()) {
      long sourcePath = arena.allocateFrom(source.toString()).address();
      long targetPath = arena.allocateFrom(target.toString()).address();
      long emptyPath = arena.allocateFrom("").address();
      // struct mount_attr: attr_set, attr_clr, propagation and userns_fd.
      MemorySegment attributes =
          arena.allocateFrom(JAVA_LONG, MOUNT_ATTR_IDMAP, 0, MS_PRIVATE, namespace);
      long tree =
          SYSCALL.call(
              "open_tree " + source,
              SYS_OPEN_TREE,
              AT_FDCWD,
              sourcePath,
              OPEN_TREE_CLONE | O_CLOEXEC,
              0L,
              0L);
      try {
        SYSCALL.call(
            "mount_setattr MOUNT_ATTR_IDMAP " + source,
            SYS_MOUNT_SETATTR,
            tree,
            emptyPath,
            AT_EMPTY_PATH,
            attributes.address(),
            attributes.byteSize());
        SYSCALL.call(
            "move_mount " + target,
            SYS_MOVE_MOUNT,
            tree,
            emptyPath,
            AT_FDCWD,
            targetPath,
            MOVE_MOUNT_F_EMPTY_PATH);
      } finally {
        Posix.close((int) tree);
      }
    } finally {
      Posix.close(namespace);
    }
  }

  static void mount(Path source, Path target, long flags) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MOUNT.call(
          target,
          arena.allocateFrom(source.toString()),
          arena.allocateFrom(target.toString()),
          MemorySegment.NULL,
          flags,
          MemorySegment.NULL);
    }
  }

  /** Mounts a filesystem of {@code type} that needs no device, such as sysfs. */
  static void mountFilesystem(String type, Path target, long flags, String options)
      throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment typeName = arena.allocateFrom(type);
      MOUNT.call(
          target,
          typeName,
          arena.allocateFrom(target.toString()),
          typeName,
          flags,
          arena.allocateFrom(options));
    }
  }

  /** Lazily detaches the topmost mount at {@code target}. Does nothing if there is none. */
  static void unmount(Path target) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      UMOUNT2.call(target, arena.allocateFrom(target.toString()), MNT_DETACH);
    } catch (ErrnoException e) {
      if (e.getErrno() != Errno.EINVAL && e.getErrno() != Errno.ENOENT) {
        throw e;
      }
    }
  }
}

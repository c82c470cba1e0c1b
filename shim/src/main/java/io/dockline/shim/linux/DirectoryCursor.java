package io.dockline.shim.linux;

import static java.lang.foreign.MemoryLayout.PathElement.groupElement;
import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.nio.file.Path;
import jnr.constants.platform.OpenFlags;
import jnr.posix.FileStat;
import org.jspecify.annotations.Nullable;

/**
 * A cursor over an open directory that reports each entry's allocated size, which the JDK does not
 * expose. It resolves names relative to descriptors, so symlinks, non-UTF-8 names and paths over
 * {@code PATH_MAX} in a container cannot misdirect it. jnr-posix has no descriptor-relative calls.
 *
 * <p>A cursor and the descendants from {@link #enter} share a buffer, so only one thread at a time
 * may use any of them.
 */
public final class DirectoryCursor implements AutoCloseable {
  private static final int AT_FDCWD = -100;
  private static final int AT_SYMLINK_NOFOLLOW = 0x100;
  private static final int AT_NO_AUTOMOUNT = 0x800;
  private static final int AT_EMPTY_PATH = 0x1000;

  /** NFS and FUSE then return cached attributes, so an unresponsive mount point does not block. */
  private static final int AT_STATX_DONT_SYNC = 0x4000;

  private static final int STATX_TYPE = 0x1;
  private static final int STATX_NLINK = 0x4;
  private static final int STATX_BLOCKS = 0x400;
  private static final int BLOCK_BYTES = 512;

  private static final int OPEN_FLAGS =
      OpenFlags.O_DIRECTORY.intValue() | OpenFlags.O_CLOEXEC.intValue();
  private static final int O_NOFOLLOW = OpenFlags.O_NOFOLLOW.intValue();

  /** {@code struct dirent} on 64-bit Linux. */
  private static final MemoryLayout DIRENT_LAYOUT =
      MemoryLayout.structLayout(
          JAVA_LONG.withName("d_ino"),
          JAVA_LONG.withName("d_off"),
          JAVA_SHORT.withName("d_reclen"),
          JAVA_BYTE.withName("d_type"),
          MemoryLayout.sequenceLayout(256, JAVA_BYTE).withName("d_name"));

  /** {@code struct statx}, which is the same on every architecture. */
  private static final MemoryLayout STATX_LAYOUT =
      MemoryLayout.structLayout(
          JAVA_INT.withName("stx_mask"),
          JAVA_INT.withName("stx_blksize"),
          JAVA_LONG.withName("stx_attributes"),
          JAVA_INT.withName("stx_nlink"),
          JAVA_INT.withName("stx_uid"),
          JAVA_INT.withName("stx_gid"),
          JAVA_SHORT.withName("stx_mode"),
          MemoryLayout.paddingLayout(2),
          JAVA_LONG.withName("stx_ino"),
          JAVA_LONG.withName("stx_size"),
          JAVA_LONG.withName("stx_blocks"),
          JAVA_LONG.withName("stx_attributes_mask"),
          MemoryLayout.sequenceLayout(8, JAVA_LONG).withName("timestamps"),
          JAVA_LONG.withName("stx_rdev_major_minor"),
          JAVA_LONG.withName("stx_dev_major_minor"),
          MemoryLayout.sequenceLayout(14, JAVA_LONG).withName("spare"));

  private static final long D_NAME = DIRENT_LAYOUT.byteOffset(groupElement("d_name"));
  private static final long STX_NLINK = STATX_LAYOUT.byteOffset(groupElement("stx_nlink"));
  private static final long STX_MODE = STATX_LAYOUT.byteOffset(groupElement("stx_mode"));
  private static final long STX_BLOCKS = STATX_LAYOUT.byteOffset(groupElement("stx_blocks"));
  private static final long STX_DEV = STATX_LAYOUT.byteOffset(groupElement("stx_dev_major_minor"));

  private static final MethodHandle OPENAT =
      ForeignFunction.link(
          "openat",
          FunctionDescriptor.of(JAVA_INT, JAVA_INT, ADDRESS, JAVA_INT),
          Linker.Option.firstVariadicArg(3));
  private static final MethodHandle FDOPENDIR =
      ForeignFunction.link("fdopendir", FunctionDescriptor.of(ADDRESS, JAVA_INT));

  @SuppressWarnings("restricted")
  private static final MethodHandle READDIR =
      ForeignFunction.link(
          "readdir", FunctionDescriptor.of(ADDRESS.withTargetLayout(DIRENT_LAYOUT), ADDRESS));

  private static final MethodHandle CLOSEDIR =
      ForeignFunction.link("closedir", FunctionDescriptor.of(JAVA_INT, ADDRESS));
  private static final MethodHandle STATX =
      ForeignFunction.link(
          "statx", FunctionDescriptor.of(JAVA_INT, JAVA_INT, ADDRESS, JAVA_INT, JAVA_INT, ADDRESS));

  private static final MemorySegment EMPTY_PATH = Arena.global().allocateFrom("");

  private final int descriptor;
  private final MemorySegment stream;
  private final MemorySegment statxBuffer;
  private long device;

  // The current entry.
  private MemorySegment name = EMPTY_PATH;
  private boolean isDirectory;
  private long allocatedBytes;
  private int linkCount;

  private DirectoryCursor(int descriptor, MemorySegment stream, MemorySegment statxBuffer) {
    this.descriptor = descriptor;
    this.stream = stream;
    this.statxBuffer = statxBuffer;
  }

  /** Opens {@code path}, with the cursor on the directory itself. Returns null on failure. */
  public static @Nullable DirectoryCursor open(Path path) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment statxBuffer = Arena.ofAuto().allocate(STATX_LAYOUT);
      return openAt(AT_FDCWD, arena.allocateFrom(path.toString()), OPEN_FLAGS, statxBuffer);
    }
  }

  private static @Nullable DirectoryCursor openAt(
      int parentDescriptor, MemorySegment path, int flags, MemorySegment statxBuffer) {
    try {
      int descriptor = (int) OPENAT.invokeExact(parentDescriptor, path, flags);
      if (descriptor < 0) {
        return null;
      }
      MemorySegment stream = (MemorySegment) FDOPENDIR.invokeExact(descriptor);
      if (stream.address() == 0) {
        Posix.close(descriptor);
        return null;
      }
      DirectoryCursor directory = new DirectoryCursor(descriptor, stream, statxBuffer);
      if (!directory.statEntry(AT_EMPTY_PATH)) {
        directory.close();
        return null;
      }
      directory.device = statxBuffer.get(JAVA_LONG, STX_DEV);
      return directory;
    } catch (Throwable e) {
      throw ForeignFunction.rethrowUnchecked(e);
    }
  }

  /** Moves to the next entry that still exists and is on this directory's filesystem. */
  public boolean next() {
    for (MemorySegment entry = readEntry(); entry.address() != 0; entry = readEntry()) {
      name = entry.asSlice(D_NAME);
      if (!isDotOrDotDot(name)
          && statEntry(AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT)
          && statxBuffer.get(JAVA_LONG, STX_DEV) == device) {
        return true;
      }
    }
    return false;
  }

  private MemorySegment readEntry() {
    try {
      return (MemorySegment) READDIR.invokeExact(stream);
    } catch (Throwable e) {
      throw ForeignFunction.rethrowUnchecked(e);
    }
  }

  /** Loads the attributes of {@link #name}. Returns false if {@code statx} fails. */
  private boolean statEntry(int flags) {
    int mask = STATX_TYPE | STATX_NLINK | STATX_BLOCKS;
    try {
      if ((int) STATX.invokeExact(descriptor, name, flags | AT_STATX_DONT_SYNC, mask, statxBuffer)
          != 0) {
        return false;
      }
    } catch (Throwable e) {
      throw ForeignFunction.rethrowUnchecked(e);
    }
    isDirectory = (statxBuffer.get(JAVA_SHORT, STX_MODE) & FileStat.S_IFMT) == FileStat.S_IFDIR;
    allocatedBytes = statxBuffer.get(JAVA_LONG, STX_BLOCKS) * BLOCK_BYTES;
    linkCount = statxBuffer.get(JAVA_INT, STX_NLINK);
    return true;
  }

  private static boolean isDotOrDotDot(MemorySegment name) {
    int dotCount = 0;
    while (dotCount < 2 && name.get(JAVA_BYTE, dotCount) == '.') {
      dotCount++;
    }
    return name.get(JAVA_BYTE, dotCount) == 0;
  }

  public boolean isDirectory() {
    return isDirectory;
  }

  /** Returns the entry's allocated size, which for a sparse file is less than its length. */
  public long getAllocatedBytes() {
    return allocatedBytes;
  }

  /** Returns the number of hard links that share the entry's blocks: 1 for a directory. */
  public int getLinkCount() {
    return isDirectory ? 1 : Math.max(1, linkCount);
  }

  /** Opens the current entry. Returns null if it is no longer a directory. */
  public @Nullable DirectoryCursor enter() {
    return openAt(descriptor, name, OPEN_FLAGS | O_NOFOLLOW, statxBuffer);
  }

  @Override
  public void close() {
    try {
      int _ = (int) CLOSEDIR.invokeExact(stream);
    } catch (Throwable e) {
      throw ForeignFunction.rethrowUnchecked(e);
    }
  }
}

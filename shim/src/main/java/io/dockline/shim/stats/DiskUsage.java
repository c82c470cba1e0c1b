package io.dockline.shim.stats;

import io.dockline.api.v1.FilesystemIdentifier;
import io.dockline.api.v1.FilesystemUsage;
import java.nio.file.Path;

/** The disk space and inodes used by a set of directories at {@code timestamp}. */
record DiskUsage(long timestamp, long bytes, long inodes) {
  static final DiskUsage ZERO = new DiskUsage(0, 0, 0);

  /** Returns the sum, with the timestamp of this instance. */
  DiskUsage plus(DiskUsage other) {
    return new DiskUsage(timestamp, bytes + other.bytes, inodes + other.inodes);
  }

  boolean hasSameSize(DiskUsage other) {
    return bytes == other.bytes && inodes == other.inodes;
  }

  /** Sets every field, because kubelet dereferences them without a nil check. */
  FilesystemUsage toCri(Path mountpoint) {
    return FilesystemUsage.newBuilder()
        .setTimestamp(timestamp)
        .setFsId(FilesystemIdentifier.newBuilder().setMountpoint(mountpoint.toString()))
        .setUsedBytes(CgroupSample.toUInt64(bytes))
        .setInodesUsed(CgroupSample.toUInt64(inodes))
        .build();
  }
}

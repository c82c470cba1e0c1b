package io.dockline.shim.logs;

/**
 * Corresponding offsets in both logs: Docker's records before {@code sourceOffset} produce the CRI
 * file up to {@code size}.
 *
 * @param sourceIdentity the {@link DockerLog#readIdentity} of a Docker log file, or {@link
 *     DockerLog#NO_IDENTITY} before the first
 * @param sourceOffset the offset of a record in that file
 * @param inode the inode of the CRI file, which kubelet may have renamed
 * @param size the size of the CRI file at this point
 */
record LogOffset(long sourceIdentity, long sourceOffset, long inode, long size) {
  static final LogOffset START = new LogOffset(DockerLog.NO_IDENTITY, 0, 0, 0);

  LogOffset withSource(long newSource, long newOffset) {
    return new LogOffset(newSource, newOffset, inode, size);
  }

  LogOffset withTarget(long newInode, long newSize) {
    return new LogOffset(sourceIdentity, sourceOffset, newInode, newSize);
  }
}

package io.dockline.shim.logs;

import io.dockline.shim.logs.DockerLog.RotatedFile;
import java.io.Closeable;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;

/**
 * Copies one container's log. Not thread-safe.
 *
 * <p>Lines are written before the {@link LogCheckpoint}. After a crash or a failed write, the CRI
 * file can therefore extend past the checkpoint, even into the middle of a line. The copier then
 * replays those records and skips the bytes that the file already has, so the file never shrinks.
 */
final class LogCopier implements Closeable {
  /** Receives errors that do not stop the copy. */
  interface Listener {
    void onGap(String cause);

    void onError(String action, IOException cause);
  }

  private final LogFiles files;
  private final DockerLog source;
  private final Listener listener;
  private CriLogFile target;
  private LogOffset offset;
  private LogOffset previousFileEnd;
  private boolean replaying = true;
  private boolean hasMore;
  private long lagBytes;

  private LogCopier(
      LogFiles files,
      Listener listener,
      CriLogFile target,
      LogOffset offset,
      LogOffset previousFileEnd) {
    this.files = files;
    this.source = new DockerLog(files.dockerDirectory());
    this.listener = listener;
    this.target = target;
    this.offset = offset;
    this.previousFileEnd = previousFileEnd;
  }

  /** Resumes from the checkpoint, and creates the CRI file if it is missing. */
  static LogCopier open(LogFiles files, Listener listener) throws IOException {
    Path path = files.criLog();
    Optional<LogCheckpoint> stored = LogCheckpoint.read(files.checkpoint());
    Optional<Path> activeFile =
        stored.isEmpty()
            ? Optional.empty()
            : CriLogFile.findByInode(path, stored.get().current().inode());
    long inodeAtPath = CriLogFile.getInode(path);
    CriLogFile target = CriLogFile.open(activeFile.orElse(path));
    try {
      LogOffset previousFileEnd = stored.map(LogCheckpoint::previous).orElse(LogOffset.START);
      LogOffset offset;
      if (stored.isEmpty()) {
        try (DockerLog source = new DockerLog(files.dockerDirectory())) {
          offset = CheckpointRecovery.findOffset(source, target, path);
        }
      } else if (activeFile.isPresent()) {
        offset = stored.get().current();
      } else if (previousFileEnd.inode() == inodeAtPath
          && target.size() >= previousFileEnd.size()) {
        // Kubelet got no response to its reopen, and renamed the old file over the new one.
        offset = previousFileEnd;
      } else {
        offset = stored.get().current().withTarget(target.inode(), target.size());
      }
      LogCopier copier = new LogCopier(files, listener, target, offset, previousFileEnd);
      copier.tryWriteCheckpoint(false);
      if (activeFile.isPresent() && Files.exists(path)) {
        copier.reopen();
      }
      return copier;
    } catch (IOException e) {
      target.close();
      throw e;
    }
  }

  /**
   * Copies one batch.
   *
   * @param exited whether Docker has stopped writing
   * @return the number of bytes consumed from Docker's log
   */
  int copy(boolean exited) throws IOException {
    try (RecordBatch batch = RecordBatch.borrow()) {
      RotatedFile file = new RotatedFile(0, offset.sourceIdentity());
      List<RotatedFile> sourceFiles = List.of(file);
      if (offset.sourceIdentity() == DockerLog.NO_IDENTITY
          || !source.read(file, offset.sourceOffset(), batch)) {
        sourceFiles = source.listFiles();
        if (sourceFiles.isEmpty()) {
          return handleEndOfLog();
        }
        file = selectFile(sourceFiles);
        if (!source.read(file, offset.sourceOffset(), batch)) {
          hasMore = true;
          return 0;
        }
      }
      int index = sourceFiles.indexOf(file);
      List<RotatedFile> newerFiles = sourceFiles.subList(index + 1, sourceFiles.size());
      hasMore = batch.isFull() || !newerFiles.isEmpty();
      lagBytes =
          sourceFiles.subList(index, sourceFiles.size()).stream().mapToLong(source::getSize).sum()
              - offset.sourceOffset();
      writeBatch(batch, exited || file.number() > 0);
      if (!hasMore) {
        handleEndOfLog();
      } else if (!batch.isFull()) {
        offset = offset.withSource(newerFiles.getFirst().identity(), 0);
        tryWriteCheckpoint(false);
        // The file just copied is not truncated, since `docker logs --follow` may be reading it.
        truncateCopiedFiles(sourceFiles.subList(0, index));
      }
      return batch.getConsumedBytes();
    }
  }

  /** Returns the directory in which Docker writes the log. */
  Path getSourceDirectory() {
    return source.getDirectory();
  }

  /** Whether the last {@link #copy} left data that can be copied immediately. */
  boolean hasMore() {
    return hasMore;
  }

  /** Returns the number of uncopied bytes that the last {@link #copy} found. */
  long getLagBytes() {
    return Math.max(lagBytes, 0);
  }

  /** Returns the file that {@link #offset} is in, or moves the offset to the oldest file. */
  private RotatedFile selectFile(List<RotatedFile> sourceFiles) throws IOException {
    for (RotatedFile file : sourceFiles) {
      if (file.identity() == offset.sourceIdentity()) {
        return file;
      }
    }
    RotatedFile oldest = sourceFiles.getFirst();
    if (offset.sourceIdentity() != DockerLog.NO_IDENTITY
        || oldest.number() >= source.getMaxFileCount() - 1) {
      endReplay();
      listener.onGap("Docker dropped its oldest lines before they were copied");
    }
    offset = offset.withSource(oldest.identity(), 0);
    tryWriteCheckpoint(false);
    return oldest;
  }

  private void writeBatch(RecordBatch batch, boolean sealed) throws IOException {
    boolean converting = true;
    while (converting) {
      converting = batch.convertNext(sealed);
    }
    if (batch.getConsumedBytes() == 0) {
      return;
    }
    long size = target.size();
    long start = replaying ? Math.min(offset.size(), size) : size;
    offset = offset.withTarget(offset.inode(), start);
    replaying = true;
    if (size - start <= batch.getProducedBytes()) {
      target.append(batch.getOutput(), (int) (size - start), batch.getProducedBytes());
      replaying = false;
    }
    offset =
        new LogOffset(
            offset.sourceIdentity(),
            offset.sourceOffset() + batch.getConsumedBytes(),
            offset.inode(),
            start + batch.getProducedBytes());
    lagBytes -= batch.getConsumedBytes();
    tryWriteCheckpoint(false);
    if (batch.getSkippedBytes() > 0) {
      listener.onGap(
          "Docker's log in "
              + source.getDirectory()
              + " has a corrupt record, or one of an unknown stream");
    }
  }

  private int handleEndOfLog() throws IOException {
    hasMore = false;
    lagBytes = 0;
    endReplay();
    return 0;
  }

  /** Accepts the CRI file's current content, since Docker's log has no more records to replay. */
  private void endReplay() throws IOException {
    if (replaying && target.size() != offset.size()) {
      target.terminateLine();
      offset = offset.withTarget(offset.inode(), target.size());
      tryWriteCheckpoint(false);
    }
    replaying = false;
  }

  private void truncateCopiedFiles(List<RotatedFile> copied) {
    try {
      for (RotatedFile file : copied) {
        source.truncate(file);
      }
    } catch (IOException e) {
      listener.onError("truncate Docker's copied log files", e);
    }
  }

  /** Switches to the file that is now at the CRI log's path. A failure leaves no new file. */
  void reopen() throws IOException {
    Path path = files.criLog();
    if (CriLogFile.getInode(path) == target.inode()) {
      return;
    }
    // A deleted file need not be completed, and may be what fills the disk.
    if (CriLogFile.findByInode(path, target.inode()).isPresent()) {
      while (replaying) {
        copy(false);
      }
    }
    boolean existed = Files.exists(path);
    Files.createDirectories(path.getParent());
    CriLogFile next = CriLogFile.open(path);
    LogOffset start;
    try {
      start = offset.withTarget(next.inode(), next.size());
      new LogCheckpoint(start, offset, false).write(files.checkpoint());
    } catch (IOException e) {
      next.close();
      if (!existed) {
        Files.deleteIfExists(path);
      }
      throw e;
    }
    CriLogFile old = target;
    target = next;
    previousFileEnd = offset;
    offset = start;
    replaying = false;
    old.close();
  }

  /** A stale checkpoint only lengthens the next replay, so a failure does not stop the copy. */
  void tryWriteCheckpoint(boolean finished) {
    try {
      new LogCheckpoint(offset, previousFileEnd, finished).write(files.checkpoint());
    } catch (IOException e) {
      listener.onError("write the checkpoint " + files.checkpoint(), e);
    }
  }

  @Override
  public void close() throws IOException {
    source.close();
    target.close();
  }
}

package io.dockline.shim.logs;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;

/** Recovers a lost {@link LogCheckpoint} from the last line in the CRI file. */
final class CheckpointRecovery {
  /** Fits a line of the maximum length, and the start of another. */
  private static final int TAIL_BYTES = 2 * (RecordBatch.MAX_RECORD_BYTES + 1024);

  private CheckpointRecovery() {}

  static LogOffset findOffset(DockerLog source, CriLogFile file, Path path) throws IOException {
    byte[] tail = file.readTail(TAIL_BYTES);
    int completeLength = findLineStart(tail, tail.length);
    LogOffset offset =
        LogOffset.START.withTarget(file.inode(), file.size() - (tail.length - completeLength));
    List<Path> rotated = completeLength == 0 ? CriLogFile.listRotated(path) : List.of();
    if (!rotated.isEmpty()) {
      try (CriLogFile older = CriLogFile.open(rotated.getFirst())) {
        tail = older.readTail(TAIL_BYTES);
        completeLength = findLineStart(tail, tail.length);
      }
    }
    byte[] lastLine =
        Arrays.copyOfRange(tail, findLineStart(tail, completeLength - 1), completeLength);
    return lastLine.length < RecordBatch.TIME_LENGTH
        ? offset
        : findOffsetAfter(lastLine, source, offset);
  }

  /**
   * Returns the offset after the record of {@code line}. If Docker has deleted that record, returns
   * the offset before the first newer one.
   */
  private static LogOffset findOffsetAfter(byte[] line, DockerLog source, LogOffset start)
      throws IOException {
    LogOffset older = start;
    boolean foundNewer = false;
    try (RecordBatch batch = RecordBatch.borrow()) {
      for (DockerLog.RotatedFile file : source.listFiles()) {
        long offset = 0;
        do {
          if (!source.read(file, offset, batch)) {
            throw new IOException("Docker rotated its log during checkpoint recovery");
          }
          for (int from = 0;
              batch.convertNext(file.number() > 0);
              from = batch.getProducedBytes()) {
            byte[] lines = batch.getOutput();
            LogOffset candidate =
                start.withSource(file.identity(), offset + batch.getConsumedBytes());
            if (Arrays.equals(lines, from, batch.getProducedBytes(), line, 0, line.length)) {
              return candidate;
            }
            int time = RecordBatch.TIME_LENGTH;
            foundNewer |= Arrays.compare(lines, from, from + time, line, 0, time) > 0;
            older = foundNewer ? older : candidate;
          }
          offset += batch.getConsumedBytes();
        } while (batch.isFull());
      }
    }
    return older;
  }

  /** Returns the index after the last newline that precedes {@code before}, or 0. */
  private static int findLineStart(byte[] bytes, int before) {
    int start = Math.max(before, 0);
    while (start > 0 && bytes[start - 1] != '\n') {
      start--;
    }
    return start;
  }
}

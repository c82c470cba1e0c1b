package io.dockline.shim.logs;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.file.StandardOpenOption.WRITE;

import io.dockline.shim.util.AtomicFiles;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.zip.CRC32;

/**
 * The stored progress of a log copy.
 *
 * @param previous the end of the previous CRI file
 * @param finished whether all of an exited container's output is copied
 */
record LogCheckpoint(LogOffset current, LogOffset previous, boolean finished) {
  private static final byte[] MAGIC = "dockline-log".getBytes(US_ASCII);
  private static final int FORMAT = 1;

  /** A higher format number is treated as corruption, not as a newer format. */
  private static final int MAX_PLAUSIBLE_FORMAT = 255;

  private static final int LENGTH =
      MAGIC.length + Integer.BYTES + 8 * Long.BYTES + 1 + Integer.BYTES;

  /** Returns empty if {@code file} is missing or corrupt. Throws if it has a newer format. */
  static Optional<LogCheckpoint> read(Path file) throws IOException {
    byte[] bytes;
    try (InputStream in = Files.newInputStream(file)) {
      bytes = in.readNBytes(LENGTH);
    } catch (NoSuchFileException e) {
      return Optional.empty();
    }
    if (bytes.length < MAGIC.length + Integer.BYTES
        || Arrays.mismatch(bytes, MAGIC) != MAGIC.length) {
      return Optional.empty();
    }
    ByteBuffer fields = ByteBuffer.wrap(bytes).position(MAGIC.length);
    int format = fields.getInt();
    if (format > FORMAT && format <= MAX_PLAUSIBLE_FORMAT) {
      throw new IOException(
          "%s has format %d, and this dockline reads format %d".formatted(file, format, FORMAT));
    }
    if (bytes.length < LENGTH || fields.getInt(LENGTH - Integer.BYTES) != computeChecksum(bytes)) {
      return Optional.empty();
    }
    return Optional.of(
        new LogCheckpoint(readOffset(fields), readOffset(fields), fields.get() != 0));
  }

  /** Overwrites in one small write, which a crash cannot split and a full disk does not fail. */
  void write(Path file) throws IOException {
    ByteBuffer fields = ByteBuffer.allocate(LENGTH).put(MAGIC).putInt(FORMAT);
    for (LogOffset offset : List.of(current, previous)) {
      fields
          .putLong(offset.sourceIdentity())
          .putLong(offset.sourceOffset())
          .putLong(offset.inode())
          .putLong(offset.size());
    }
    fields.put((byte) (finished ? 1 : 0)).putInt(computeChecksum(fields.array()));
    try (OutputStream out = openOrCreate(file)) {
      out.write(fields.array());
    }
  }

  private static OutputStream openOrCreate(Path file) throws IOException {
    try {
      return Files.newOutputStream(file, WRITE);
    } catch (NoSuchFileException e) {
      // The state directory can be lost while the container runs.
      AtomicFiles.createDirectory(file.toAbsolutePath().resolveSibling(""));
      Files.createFile(
          file, PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rw-------")));
      return Files.newOutputStream(file, WRITE);
    }
  }

  private static LogOffset readOffset(ByteBuffer fields) {
    return new LogOffset(fields.getLong(), fields.getLong(), fields.getLong(), fields.getLong());
  }

  private static int computeChecksum(byte[] bytes) {
    CRC32 crc = new CRC32();
    crc.update(bytes, 0, LENGTH - Integer.BYTES);
    return (int) crc.getValue();
  }
}

package io.dockline.shim.logs;

import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import java.io.Closeable;
import java.io.FileInputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.zip.CRC32;
import java.util.zip.CRC32C;
import org.jspecify.annotations.Nullable;

/**
 * One container's log files in the format of Docker's {@code local} driver: that driver's {@code
 * local-logs/container.log}, or the {@code container-cached.log} of a remote driver. The files on
 * disk show which, so the driver is not stored. When the current file is full, Docker renames each
 * file to the next higher number, oldest first, and deletes the one past the limit. Not
 * thread-safe.
 *
 * <p>Docker compresses a cache's rotated files even with {@code cache-compress=false}, because <a
 * href="https://github.com/moby/moby/blob/docker-v29.7.2/daemon/logger/loggerutils/cache/local_cache.go">WithLocalCache</a>
 * passes the options on with their prefix.
 */
final class DockerLog implements Closeable {
  static final long FILE_BYTES = 16_000_000;
  static final int FILE_COUNT = 33;

  /** The {@code local} driver's defaults, which the cache uses. */
  static final long CACHE_FILE_BYTES = 20 << 20;

  static final int CACHE_FILE_COUNT = 5;

  /** The identity of a file without a complete record. */
  static final long NO_IDENTITY = 0;

  /** One log file, with the rotation number that it had when it was listed. */
  record RotatedFile(int number, long identity) {}

  private final Path containerDirectory;
  private final Path localDirectory;
  private boolean localDirectoryFound;

  /** Stays open between batches, since a seek in a compressed file would restart from its start. */
  private @Nullable CompressedLogFile compressedFile;

  DockerLog(Path containerDirectory) {
    this.containerDirectory = containerDirectory;
    localDirectory = containerDirectory.resolve("local-logs");
  }

  /** Returns the directory of the log files. Before the first start, it is the container's. */
  Path getDirectory() {
    return usesLocalDriver() ? localDirectory : containerDirectory;
  }

  int getMaxFileCount() {
    return usesLocalDriver() ? FILE_COUNT : CACHE_FILE_COUNT;
  }

  private boolean usesLocalDriver() {
    localDirectoryFound = localDirectoryFound || Files.isDirectory(localDirectory);
    return localDirectoryFound;
  }

  /** Whether Docker has ever tried to start the container. */
  boolean exists() {
    return Files.exists(getPath(0)) || Files.exists(getPath(1));
  }

  /** Lists the files that have a record, oldest first. */
  List<RotatedFile> listFiles() throws IOException {
    // A scan that overlaps a rotation can be out of order, but then differs from the next scan.
    List<RotatedFile> previous = scanFiles();
    for (List<RotatedFile> current = scanFiles();
        !current.equals(previous);
        current = scanFiles()) {
      previous = current;
    }
    return previous.reversed();
  }

  private List<RotatedFile> scanFiles() throws IOException {
    List<RotatedFile> files = new ArrayList<>();
    // A rotation leaves one number unused at a time, so two missing files end the sequence.
    for (int number = 0, missingCount = 0; missingCount < 2; number++) {
      try (InputStream in = openFile(number)) {
        long identity = readIdentity(in);
        if (identity != NO_IDENTITY) {
          files.add(new RotatedFile(number, identity));
        }
        missingCount = 0;
      } catch (NoSuchFileException e) {
        missingCount++;
      }
    }
    return files;
  }

  /** Docker deletes a rotated file only after its compressed copy is complete. */
  private InputStream openFile(int number) throws IOException {
    try {
      return Files.newInputStream(getPath(number));
    } catch (NoSuchFileException e) {
      if (number == 0 || usesLocalDriver()) {
        throw e;
      }
    }
    InputStream compressed = CompressedLogFile.openStream(Path.of(getPath(number) + ".gz"));
    if (!Files.exists(getPath(number))) {
      return compressed;
    }
    // A rotation has just begun to write the compressed copy.
    compressed.close();
    return openFile(number);
  }

  /** Fills {@code batch} from {@code offset}. Returns false if {@code logFile} has been rotated. */
  boolean read(RotatedFile logFile, long offset, RecordBatch batch) throws IOException {
    try (RandomAccessFile file = new RandomAccessFile(getPath(logFile.number()).toFile(), "r");
        InputStream in = new FileInputStream(file.getFD())) {
      if (readIdentity(in) != logFile.identity()) {
        return false;
      }
      file.seek(offset);
      batch.fill(in);
      return true;
    } catch (FileNotFoundException e) {
      // If the cause is not a rotation, the next listing of the files throws it.
      return logFile.number() > 0 && !usesLocalDriver() && readCompressed(logFile, offset, batch);
    }
  }

  private boolean readCompressed(RotatedFile logFile, long offset, RecordBatch batch)
      throws IOException {
    if (compressedFile == null || !compressedFile.canRead(logFile.identity(), offset)) {
      close();
      try {
        compressedFile = new CompressedLogFile(openFile(logFile.number()));
      } catch (NoSuchFileException e) {
        return false;
      }
    }
    boolean found = compressedFile.canRead(logFile.identity(), offset);
    if (found) {
      compressedFile.read(offset, batch);
    }
    if (!found || !batch.isFull()) {
      close();
    }
    return found;
  }

  @Override
  public void close() throws IOException {
    CompressedLogFile file = compressedFile;
    compressedFile = null;
    if (file != null) {
      file.close();
    }
  }

  long getSize(RotatedFile logFile) {
    long size = getPath(logFile.number()).toFile().length();
    return size == 0 && logFile.number() > 0 && !usesLocalDriver() ? CACHE_FILE_BYTES : size;
  }

  /**
   * Frees the disk space of a copied file. Deleting it by name could delete a newer file during a
   * rotation, and would break Docker's numbering.
   */
  void truncate(RotatedFile logFile) throws IOException {
    if (!usesLocalDriver()) {
      // Docker may be compressing the file, and the cache is small.
      return;
    }
    try (FileChannel channel = FileChannel.open(getPath(logFile.number()), READ, WRITE)) {
      if (readIdentity(Channels.newInputStream(channel)) == logFile.identity()) {
        channel.truncate(0);
      }
    } catch (NoSuchFileException _) {
      // A rotation has renamed it. It is truncated after the next file is copied.
    }
  }

  /**
   * Identifies a file by a hash of its first record, which has a nanosecond timestamp. File names
   * change on rotation, and inode numbers are reused.
   */
  static long readIdentity(InputStream in) throws IOException {
    byte[] header = in.readNBytes(Integer.BYTES);
    if (header.length < Integer.BYTES) {
      return NO_IDENTITY;
    }
    int length =
        Math.clamp(ByteBuffer.wrap(header).getInt(), 0, RecordBatch.MAX_RECORD_BYTES)
            + Integer.BYTES;
    byte[] record = in.readNBytes(length);
    if (record.length < length) {
      return NO_IDENTITY;
    }
    CRC32 high = new CRC32();
    CRC32C low = new CRC32C();
    high.update(record);
    low.update(record);
    return high.getValue() << Integer.SIZE | low.getValue() | 1;
  }

  private Path getPath(int number) {
    String suffix = number == 0 ? "" : "." + number;
    return usesLocalDriver()
        ? localDirectory.resolve("container.log" + suffix)
        : containerDirectory.resolve("container-cached.log" + suffix);
  }
}

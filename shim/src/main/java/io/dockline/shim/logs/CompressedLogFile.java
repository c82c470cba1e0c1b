package io.dockline.shim.logs;

import java.io.BufferedInputStream;
import java.io.Closeable;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.zip.GZIPInputStream;
import java.util.zip.ZipException;

/** Reads batches at increasing offsets from a compressed Docker log file. Not thread-safe. */
final class CompressedLogFile implements Closeable {
  private static final int INFLATER_BUFFER_BYTES = 16 * 1024;

  private final InputStream stream;
  private final long identity;

  /** The uncompressed offset of the mark in {@link #stream}. */
  private long markOffset;

  /** Takes ownership of {@code uncompressed}. */
  CompressedLogFile(InputStream uncompressed) throws IOException {
    stream = new BufferedInputStream(uncompressed);
    stream.mark(RecordBatch.INPUT_BYTES + 1);
    try {
      identity = DockerLog.readIdentity(stream);
    } catch (IOException e) {
      stream.close();
      throw e;
    }
  }

  /**
   * Returns the uncompressed content of {@code file}. It ends at the first corrupt byte, so that a
   * file that a power failure truncated does not block the newer files.
   */
  static InputStream openStream(Path file) throws IOException {
    InputStream compressed = Files.newInputStream(file);
    try {
      return new GZIPInputStream(compressed, INFLATER_BUFFER_BYTES) {
        @Override
        public int read(byte[] buffer, int offset, int length) throws IOException {
          try {
            return super.read(buffer, offset, length);
          } catch (EOFException | ZipException e) {
            return -1;
          }
        }
      };
    } catch (EOFException | ZipException e) {
      compressed.close();
      return InputStream.nullInputStream();
    } catch (IOException e) {
      compressed.close();
      throw e;
    }
  }

  boolean canRead(long expectedIdentity, long offset) {
    return identity == expectedIdentity && offset >= markOffset;
  }

  /** Fills {@code batch} from {@code offset}, for which {@link #canRead} must be true. */
  void read(long offset, RecordBatch batch) throws IOException {
    stream.reset();
    try {
      stream.skipNBytes(offset - markOffset);
    } catch (EOFException _) {
      // The file is truncated before the offset, so the batch is empty.
    }
    markOffset = offset;
    stream.mark(RecordBatch.INPUT_BYTES + 1);
    batch.fill(stream);
  }

  @Override
  public void close() throws IOException {
    stream.close();
  }
}

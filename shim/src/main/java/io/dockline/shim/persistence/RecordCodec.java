package io.dockline.shim.persistence;

import io.dockline.shim.persistence.format.Stored;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.zip.CRC32;

/**
 * Encodes a record as {@code DKL}, the format version, a CRC-32 of the message, and the message.
 */
final class RecordCodec {
  /** Format 2 adds sandboxes without a pause container. A format 1 message is valid in it. */
  static final int FORMAT_VERSION = 2;

  private static final int MAGIC = 'D' << 16 | 'K' << 8 | 'L';
  private static final int HEADER_BYTES = 8;

  private RecordCodec() {}

  static byte[] encode(Stored record) {
    byte[] message = record.toByteArray();
    return ByteBuffer.allocate(HEADER_BYTES + message.length)
        .putInt(MAGIC << 8 | FORMAT_VERSION)
        .putInt(computeChecksum(ByteBuffer.wrap(message)))
        .put(message)
        .array();
  }

  static Stored decode(byte[] bytes, String subject) throws IOException {
    ByteBuffer buffer = ByteBuffer.wrap(bytes);
    if (bytes.length <= HEADER_BYTES || buffer.getInt(0) >>> 8 != MAGIC) {
      throw new IOException("no record header in " + bytes.length + " bytes");
    }
    int format = buffer.getInt() & 0xff;
    checkFormat(format, subject);
    if (format == 0) {
      throw new IOException("format version is 0, expected 1 to " + FORMAT_VERSION);
    }
    int storedChecksum = buffer.getInt();
    int actualChecksum = computeChecksum(buffer.slice());
    if (actualChecksum != storedChecksum) {
      throw new IOException(
          "CRC-32 is %08x, expected %08x".formatted(actualChecksum, storedChecksum));
    }
    Stored record = Stored.parseFrom(buffer);
    if (!record.hasSandbox() && !record.hasContainer()) {
      throw new IOException("the record has neither a sandbox nor a container");
    }
    return record;
  }

  static void checkFormat(int format, String subject) throws NewerFormatException {
    if (format > FORMAT_VERSION) {
      throw new NewerFormatException(subject, format);
    }
  }

  private static int computeChecksum(ByteBuffer bytes) {
    CRC32 crc = new CRC32();
    crc.update(bytes);
    return (int) crc.getValue();
  }
}

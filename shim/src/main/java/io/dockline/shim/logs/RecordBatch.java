package io.dockline.shim.logs;

import static java.nio.charset.StandardCharsets.US_ASCII;

import com.google.protobuf.CodedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/**
 * Converts a sequence of Docker log records to CRI lines. The conversion is deterministic, so that
 * an interrupted copy can be replayed. Not thread-safe.
 *
 * <p>A record is a big-endian length, a protobuf message of that length, and the length again.
 */
final class RecordBatch implements AutoCloseable {
  /** Docker splits lines at 16 KiB, or at 256 KiB for awslogs. The rest is for attributes. */
  static final int MAX_RECORD_BYTES = 300 * 1024;

  /** Such as {@code 2027-01-04T01:02:03.000000004Z}. */
  static final int TIME_LENGTH = 30;

  static final int INPUT_BYTES = 320 * 1024;

  private static final int FRAME_BYTES = 2 * Integer.BYTES;
  private static final int SECOND_LENGTH = 19;
  private static final int NANOS_PER_SECOND = 1_000_000_000;

  /** Every message starts with field 1, the stream name. */
  private static final byte[] STDOUT = "\n\6stdout".getBytes(US_ASCII);

  private static final byte[] STDERR = "\n\6stderr".getBytes(US_ASCII);
  private static final int STREAM_NAME_LENGTH = 6;
  private static final int TIME_TAG = 2 << 3;
  private static final int LINE_TAG = 3 << 3 | 2;
  private static final int PARTIAL_TAG = 4 << 3;
  private static final int FRAGMENT_TAG = 5 << 3 | 2;
  private static final int LAST_FRAGMENT_TAG = 1 << 3;

  private static final AtomicReference<@Nullable RecordBatch> POOLED = new AtomicReference<>();

  private final byte[] input = new byte[INPUT_BYTES];
  private final ByteBuffer frames = ByteBuffer.wrap(input);

  /** The smallest record has 16 bytes and gives a line of 41. */
  private final byte[] output = new byte[INPUT_BYTES / 16 * 41];

  private int inputLength;
  private int consumedBytes;
  private int producedBytes;
  private int skippedBytes;
  private long cachedSecond = Long.MIN_VALUE;
  private byte[] cachedSecondText = {};

  private RecordBatch() {}

  /**
   * Returns a pooled instance for use until {@link #close}, so that no container retains buffers.
   */
  static RecordBatch borrow() {
    RecordBatch pooled = POOLED.getAndSet(null);
    return pooled == null ? new RecordBatch() : pooled;
  }

  @Override
  public void close() {
    POOLED.set(this);
  }

  void fill(InputStream in) throws IOException {
    inputLength = in.readNBytes(input, 0, input.length);
    consumedBytes = 0;
    producedBytes = 0;
    skippedBytes = 0;
  }

  /** Whether the input buffer is full, in which case the file may have more data. */
  boolean isFull() {
    return inputLength == input.length;
  }

  /**
   * Converts the next record, and skips corrupt bytes: on a full disk Docker writes part of a
   * record, and later appends complete ones.
   *
   * @param sealed whether the file has stopped growing, so that a truncated record stays truncated
   * @return false if no complete record remains
   */
  boolean convertNext(boolean sealed) {
    boolean moreMayCome = !sealed || isFull();
    for (; consumedBytes < inputLength; consumedBytes++, skippedBytes++) {
      int remaining = inputLength - consumedBytes;
      int length = remaining < Integer.BYTES ? 0 : frames.getInt(consumedBytes);
      if (length < 0 || length > MAX_RECORD_BYTES) {
        continue;
      }
      if (remaining < length + FRAME_BYTES) {
        int start = consumedBytes + Integer.BYTES;
        if (moreMayCome && (inputLength - start < STDOUT.length || hasStreamField(start))) {
          return false;
        }
      } else if (frames.getInt(consumedBytes + Integer.BYTES + length) == length
          && convertRecord(consumedBytes + Integer.BYTES, length)) {
        consumedBytes += length + FRAME_BYTES;
        return true;
      }
    }
    return false;
  }

  private boolean hasStreamField(int start) {
    int end = start + STDOUT.length;
    return Arrays.equals(input, start, end, STDOUT, 0, STDOUT.length)
        || Arrays.equals(input, start, end, STDERR, 0, STDERR.length);
  }

  private boolean convertRecord(int start, int length) {
    int body = start + STDOUT.length;
    if (length < STDOUT.length || !hasStreamField(start)) {
      return false;
    }
    long time = 0;
    int lineStart = body;
    int lineLength = 0;
    boolean partial = false;
    boolean lastFragment = false;
    try {
      CodedInputStream fields = CodedInputStream.newInstance(input, body, length - STDOUT.length);
      for (int tag = fields.readTag(); tag != 0; tag = fields.readTag()) {
        switch (tag) {
          case TIME_TAG -> time = fields.readInt64();
          case LINE_TAG -> {
            lineLength = fields.readRawVarint32();
            lineStart = body + fields.getTotalBytesRead();
            fields.skipRawBytes(lineLength);
          }
          case PARTIAL_TAG -> partial = fields.readBool();
          case FRAGMENT_TAG -> {
            CodedInputStream fragment = fields.readBytes().newCodedInput();
            lastFragment = fragment.readTag() == LAST_FRAGMENT_TAG && fragment.readBool();
          }
          default -> fields.skipField(tag);
        }
      }
    } catch (IOException e) {
      return false;
    }
    putTime(time);
    output[producedBytes++] = ' ';
    putBytes(input, body - STREAM_NAME_LENGTH, STREAM_NAME_LENGTH);
    output[producedBytes++] = ' ';
    output[producedBytes++] = (byte) (partial && !lastFragment ? 'P' : 'F');
    output[producedBytes++] = ' ';
    putBytes(input, lineStart, lineLength);
    output[producedBytes++] = '\n';
    return true;
  }

  private void putTime(long time) {
    long current = Math.floorDiv(time, NANOS_PER_SECOND);
    if (current != cachedSecond) {
      cachedSecond = current;
      cachedSecondText = Instant.ofEpochSecond(current).toString().getBytes(US_ASCII);
    }
    int start = producedBytes;
    putBytes(cachedSecondText, 0, SECOND_LENGTH);
    output[producedBytes] = '.';
    producedBytes = start + TIME_LENGTH;
    output[producedBytes - 1] = 'Z';
    int nanos = Math.floorMod(time, NANOS_PER_SECOND);
    for (int index = producedBytes - 2; index > start + SECOND_LENGTH; index--, nanos /= 10) {
      output[index] = (byte) ('0' + nanos % 10);
    }
  }

  private void putBytes(byte[] source, int start, int length) {
    System.arraycopy(source, start, output, producedBytes, length);
    producedBytes += length;
  }

  /** Returns the buffer of converted lines, valid up to {@link #getProducedBytes}. */
  byte[] getOutput() {
    return output;
  }

  int getProducedBytes() {
    return producedBytes;
  }

  int getConsumedBytes() {
    return consumedBytes;
  }

  /** Returns how many of the consumed bytes were not part of a valid record. */
  int getSkippedBytes() {
    return skippedBytes;
  }
}

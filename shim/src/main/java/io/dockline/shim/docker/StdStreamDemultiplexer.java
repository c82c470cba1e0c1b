package io.dockline.shim.docker;

import io.netty.buffer.ByteBuf;
import java.util.ArrayList;
import java.util.List;

/**
 * Separates stdout and stderr in Docker's output of a process without a TTY. Each frame has an
 * 8-byte header: the stream type, three zeros and the payload length. Payload is forwarded as it
 * arrives, so no frame is buffered. Consecutive frames of one stream within one read are forwarded
 * as one buffer, which is cheaper for the client.
 */
final class StdStreamDemultiplexer {
  private static final int HEADER_BYTES = 8;
  private static final long STDOUT = 1L << 24;
  private static final long STDERR = 2L << 24;

  /** Shorter payloads are copied, so that a few queued bytes do not retain a whole read buffer. */
  private static final int MIN_SLICE_BYTES = 8 << 10;

  interface Sink {
    /** The sink must release {@code data}. */
    void onOutput(boolean isStderr, ByteBuf data);
  }

  private final List<ByteBuf> batch = new ArrayList<>();
  private boolean batchIsStderr;
  private long header;
  private int headerBytesRead;
  private long remainingPayloadBytes;

  /** Consumes {@code input} without releasing it. Returns false at an invalid frame header. */
  boolean demultiplex(ByteBuf input, Sink sink) {
    boolean valid = true;
    while (valid && input.isReadable()) {
      if (remainingPayloadBytes > 0) {
        boolean isStderr = header >>> 32 == STDERR;
        if (isStderr != batchIsStderr) {
          flushBatch(sink);
          batchIsStderr = isStderr;
        }
        int length = (int) Math.min(remainingPayloadBytes, input.readableBytes());
        remainingPayloadBytes -= length;
        batch.add(
            length < MIN_SLICE_BYTES ? input.readBytes(length) : input.readRetainedSlice(length));
        continue;
      }
      header = header << 8 | input.readUnsignedByte();
      if (++headerBytesRead == HEADER_BYTES) {
        valid = header >>> 32 == STDOUT || header >>> 32 == STDERR;
        if (valid) {
          headerBytesRead = 0;
          remainingPayloadBytes = header & 0xffff_ffffL;
        }
      }
    }
    flushBatch(sink);
    return valid;
  }

  private void flushBatch(Sink sink) {
    if (!batch.isEmpty()) {
      ByteBuf first = batch.getFirst();
      ByteBuf combined =
          batch.size() == 1
              ? first
              : first.alloc().compositeDirectBuffer(batch.size()).addComponents(true, batch);
      batch.clear();
      sink.onOutput(batchIsStderr, combined);
    }
  }

  boolean isAtFrameBoundary() {
    return headerBytesRead == 0 && remainingPayloadBytes == 0;
  }
}

package io.dockline.shim.exec;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Queue;

/** The input that a command has not read yet. Confined to one event loop. */
final class StdinQueue {
  private static final int MAX_QUEUED_BYTES = 256 << 10;

  /** The approximate cost of one queued buffer, apart from its content. */
  private static final int BUFFER_OVERHEAD_BYTES = 128;

  private static final int MAX_BUFFERS_PER_WRITE = 64;

  private final Queue<ByteBuf> buffers = new ArrayDeque<>();
  private long contentBytes;

  boolean isEmpty() {
    return buffers.isEmpty();
  }

  boolean isBelowLimit() {
    return contentBytes + (long) buffers.size() * BUFFER_OVERHEAD_BYTES < MAX_QUEUED_BYTES;
  }

  /** Takes over the reference to {@code data}. */
  void add(ByteBuf data) {
    contentBytes += data.readableBytes();
    if (data.isDirect()) {
      buffers.add(data);
    } else {
      buffers.add(ByteBufAllocator.DEFAULT.directBuffer(data.readableBytes()).writeBytes(data));
      data.release();
    }
  }

  /** Writes until the queue is empty or {@code target} is full. Discards what nobody can read. */
  void writeTo(PolledDescriptor target) {
    try {
      for (long count = 1; count > 0 && !isEmpty(); ) {
        count = target.write(getNioBuffers());
        removeBytes(count);
      }
    } catch (IOException _) {
      // EPIPE: the command has closed its stdin.
      clear();
    }
  }

  void clear() {
    removeBytes(contentBytes);
  }

  private ByteBuffer[] getNioBuffers() {
    List<ByteBuffer> nioBuffers = new ArrayList<>();
    for (ByteBuf buffer : buffers) {
      Collections.addAll(nioBuffers, buffer.nioBuffers());
      if (nioBuffers.size() >= MAX_BUFFERS_PER_WRITE) {
        break;
      }
    }
    return nioBuffers.toArray(ByteBuffer[]::new);
  }

  private void removeBytes(long count) {
    contentBytes -= count;
    for (long remaining = count; remaining > 0; ) {
      ByteBuf first = buffers.element();
      int length = (int) Math.min(remaining, first.readableBytes());
      remaining -= length;
      if (!first.skipBytes(length).isReadable()) {
        buffers.remove().release();
      }
    }
  }
}

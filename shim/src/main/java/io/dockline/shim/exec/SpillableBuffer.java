package io.dockline.shim.exec;

import static java.nio.file.StandardOpenOption.DELETE_ON_CLOSE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import com.google.common.base.Throwables;
import com.google.protobuf.ByteString;
import com.google.protobuf.UnsafeByteOperations;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.TaskExecutors;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.jspecify.annotations.Nullable;

/**
 * Buffers one output stream up to a maximum size: on the heap while a {@link MemoryBudget} allows,
 * and from then on in an unlinked file. File I/O runs on {@link TaskExecutors#BLOCKING}, so the
 * caller may be a virtual thread. Not thread-safe.
 */
final class SpillableBuffer implements AutoCloseable {
  /** The approximate heap cost of one chunk of a {@link ByteString}, apart from its content. */
  private static final int CHUNK_OVERHEAD_BYTES = 64;

  /** The JDK reads through a direct buffer of the requested size, and caches that buffer. */
  private static final int READ_CHUNK_BYTES = 64 << 10;

  private interface FileOperation<T> {
    T run(FileChannel file) throws IOException;
  }

  private final MemoryBudget.Reservation reservation;
  private final Path spillDirectory;
  private final int maxBytes;
  private ByteString inMemory = ByteString.EMPTY;
  private @Nullable FileChannel spillFile;
  private int size;

  SpillableBuffer(MemoryBudget budget, Path spillDirectory, int maxBytes) {
    reservation = budget.createReservation();
    this.spillDirectory = spillDirectory;
    this.maxBytes = maxBytes;
  }

  int getSize() {
    return size;
  }

  /** Appends {@code data} without releasing it. Bytes beyond {@code maxBytes} are discarded. */
  void appendBytes(ByteBuf data) {
    int length = Math.min(data.readableBytes(), maxBytes - size);
    if (length == 0) {
      return;
    }
    ByteBuf accepted = data.readSlice(length);
    if (spillFile == null && reservation.tryReserveBytes((long) length + CHUNK_OVERHEAD_BYTES)) {
      inMemory = inMemory.concat(UnsafeByteOperations.unsafeWrap(ByteBufUtil.getBytes(accepted)));
      size += length;
      return;
    }
    while (accepted.isReadable()) {
      size += runOnSpillFile(file -> accepted.readBytes(file, accepted.readableBytes()));
    }
  }

  /** Returns the first {@code maxLength} bytes, or all bytes if there are fewer. */
  ByteString readPrefix(int maxLength) {
    int length = Math.min(maxLength, size);
    return length <= inMemory.size()
        ? inMemory.substring(0, length)
        : inMemory.concat(runOnSpillFile(file -> readFile(file, length - inMemory.size())));
  }

  @Override
  public void close() {
    inMemory = ByteString.EMPTY;
    reservation.close();
    if (spillFile != null) {
      runOnSpillFile(
          file -> {
            file.close();
            return file;
          });
    }
  }

  private static ByteString readFile(FileChannel file, int length) throws IOException {
    ByteString content = ByteString.EMPTY;
    while (content.size() < length) {
      ByteBuffer chunk = ByteBuffer.allocate(Math.min(READ_CHUNK_BYTES, length - content.size()));
      int count = file.read(chunk, content.size());
      if (count < 0) {
        throw new EOFException("file has %d bytes, expected %d".formatted(content.size(), length));
      }
      content = content.concat(UnsafeByteOperations.unsafeWrap(chunk.array(), 0, count));
    }
    return content;
  }

  /** Waits uninterruptibly, because {@code operation} may use a buffer that the caller releases. */
  private <T> T runOnSpillFile(FileOperation<T> operation) {
    try {
      return CompletableFuture.supplyAsync(() -> openAndRun(operation), TaskExecutors.BLOCKING)
          .join();
    } catch (CompletionException e) {
      Throwables.throwIfUnchecked(e.getCause() == null ? e : e.getCause());
      throw e;
    }
  }

  private <T> T openAndRun(FileOperation<T> operation) {
    try {
      if (spillFile == null) {
        // On Linux, DELETE_ON_CLOSE unlinks the file at once, so a crash leaves no file behind.
        spillFile =
            FileChannel.open(
                Files.createTempFile(spillDirectory, "exec", null), READ, WRITE, DELETE_ON_CLOSE);
      }
      return operation.run(spillFile);
    } catch (IOException e) {
      String action =
          "output buffer memory is exhausted after %d bytes; spill to %s"
              .formatted(inMemory.size(), spillDirectory);
      throw new CriException(
          Code.RESOURCE_EXHAUSTED, CriException.fromIoException(action, e).getMessage(), e);
    }
  }
}

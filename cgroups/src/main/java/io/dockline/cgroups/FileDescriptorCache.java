package io.dockline.cgroups;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Semaphore;
import org.jspecify.annotations.Nullable;

/**
 * Keeps a cgroup's frequently read files open, because an open costs more than a read. When {@link
 * #descriptorPermits} is exhausted, a file is opened for each read. Not thread-safe.
 */
final class FileDescriptorCache {
  private final Cgroup cgroup;
  private final Semaphore descriptorPermits;
  private final Map<String, CachedFile> files = new HashMap<>();
  private boolean closed;

  FileDescriptorCache(Cgroup cgroup, Semaphore descriptorPermits) {
    this.cgroup = cgroup;
    this.descriptorPermits = descriptorPermits;
  }

  /** Returns a parser that is valid until {@code buffer} is reused. A missing file is empty. */
  CgroupFileParser read(String name, byte[] buffer) {
    return new CgroupFileParser(buffer, readIntoBuffer(name, buffer));
  }

  /** Returns the lines of a file, which may be larger than {@code buffer}. */
  List<String> readLines(String name, byte[] buffer) {
    int length = readIntoBuffer(name, buffer);
    String content =
        length < buffer.length
            ? new String(buffer, 0, length, US_ASCII)
            : cgroup.readFile(name).orElse("");
    return content.lines().toList();
  }

  private int readIntoBuffer(String name, byte[] buffer) {
    if (closed) {
      return 0;
    }
    CachedFile file = files.get(name);
    if (file == null) {
      file = new CachedFile(cgroup.getFile(name));
      files.put(name, file);
    }
    return Math.max(0, file.read(buffer));
  }

  void close() {
    closed = true;
    files.values().forEach(CachedFile::close);
  }

  private final class CachedFile {
    /** Null if the file is missing, or once its descriptor has been cached. */
    private @Nullable File path;

    // Not a FileChannel, which the interrupt of one cancelled caller would close for all.
    private @Nullable RandomAccessFile openFile;

    CachedFile(@Nullable Path path) {
      this.path = path != null && Files.exists(path) ? path.toFile() : null;
    }

    int read(byte[] buffer) {
      try {
        if (openFile == null) {
          return path == null ? 0 : openAndRead(path, buffer);
        }
        openFile.seek(0);
        return openFile.read(buffer);
      } catch (IOException e) {
        // A read error is permanent: the cgroup was removed, or the kernel feature is disabled.
        if (openFile != null) {
          close();
        }
        return 0;
      }
    }

    private int openAndRead(File existingPath, byte[] buffer) throws IOException {
      RandomAccessFile file = new RandomAccessFile(existingPath, "r");
      if (descriptorPermits.tryAcquire()) {
        openFile = file;
        path = null;
        return file.read(buffer);
      }
      try (file) {
        return file.read(buffer);
      }
    }

    void close() {
      if (openFile == null) {
        return;
      }
      descriptorPermits.release();
      try {
        openFile.close();
      } catch (IOException e) {
        // Linux frees the descriptor whatever close returns, and nothing was written.
      }
      openFile = null;
    }
  }
}

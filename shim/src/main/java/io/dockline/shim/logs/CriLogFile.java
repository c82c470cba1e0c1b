package io.dockline.shim.logs;

import java.io.Closeable;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * An open CRI log file, which kubelet may rename at any time. It does not use a {@code
 * FileChannel}, which an interrupt of any caller would close.
 */
final class CriLogFile implements Closeable {
  private static final long NO_INODE = -1;

  private final RandomAccessFile file;
  private final long inode;

  private CriLogFile(RandomAccessFile file, long inode) {
    this.file = file;
    this.inode = inode;
  }

  /** Opens the file at {@code path}, and creates it if it is missing. */
  static CriLogFile open(Path path) throws IOException {
    // A symbolic link points to another writer's file, which has a different format.
    if (Files.isSymbolicLink(path)) {
      Files.delete(path);
    }
    if (!Files.exists(path)) {
      Files.createFile(
          path, PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rw-r-----")));
    }
    if (!Files.isRegularFile(path)) {
      throw new IOException(path + " is not a regular file");
    }
    long inode = getInode(path);
    return new CriLogFile(new RandomAccessFile(path.toFile(), "rw"), inode);
  }

  /** Finds the file with {@code inode}, at {@code path} or under a rotated name. */
  static Optional<Path> findByInode(Path path, long inode) throws IOException {
    if (getInode(path) == inode) {
      return Optional.of(path);
    }
    for (Path rotated : listRotated(path)) {
      if (getInode(rotated) == inode) {
        return Optional.of(rotated);
      }
    }
    return Optional.empty();
  }

  /** Lists the uncompressed files that kubelet rotated from {@code path}, newest first. */
  static List<Path> listRotated(Path path) throws IOException {
    try (Stream<Path> files = Files.list(path.getParent())) {
      return files
          .filter(file -> file.toString().startsWith(path + "."))
          .filter(file -> !file.toString().endsWith(".gz") && !file.toString().endsWith(".tmp"))
          .sorted(Comparator.reverseOrder())
          .toList();
    } catch (NoSuchFileException e) {
      return List.of();
    }
  }

  static long getInode(Path path) throws IOException {
    try {
      return (Long) Files.getAttribute(path, "unix:ino");
    } catch (NoSuchFileException e) {
      return NO_INODE;
    }
  }

  long inode() {
    return inode;
  }

  long size() throws IOException {
    return file.length();
  }

  void append(byte[] bytes, int from, int to) throws IOException {
    file.seek(file.length());
    file.write(bytes, from, to - from);
  }

  /** Returns up to {@code limit} bytes from the end of the file. */
  byte[] readTail(int limit) throws IOException {
    long size = size();
    byte[] tail = new byte[(int) Math.min(size, limit)];
    file.seek(size - tail.length);
    file.readFully(tail);
    return tail;
  }

  /** Appends a newline to a truncated last line, so that the next line is not joined to it. */
  void terminateLine() throws IOException {
    byte[] last = readTail(1);
    if (last.length == 1 && last[0] != '\n') {
      file.write('\n');
    }
  }

  @Override
  public void close() throws IOException {
    file.close();
  }
}

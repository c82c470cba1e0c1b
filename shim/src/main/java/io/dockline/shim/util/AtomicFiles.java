package io.dockline.shim.util;

import static java.nio.file.StandardCopyOption.ATOMIC_MOVE;
import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.TRUNCATE_EXISTING;
import static java.nio.file.StandardOpenOption.WRITE;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.channels.Channels;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileAttribute;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Set;

/** Files and directories that only their owner can read. */
public final class AtomicFiles {
  private static final FileAttribute<?> PRIVATE_FILE = toAttribute("rw-------");
  private static final FileAttribute<?> PRIVATE_DIRECTORY = toAttribute("rwx------");

  private AtomicFiles() {}

  /** Replaces {@code file} atomically. The caller ensures one writer per file at a time. */
  public static void write(Path file, byte[] content) throws IOException {
    Path temporaryFile = getTemporaryFile(file);
    try {
      try (OutputStream out =
          Channels.newOutputStream(
              Files.newByteChannel(
                  temporaryFile, Set.of(CREATE, WRITE, TRUNCATE_EXISTING), PRIVATE_FILE))) {
        out.write(content);
      }
      Files.move(temporaryFile, file, ATOMIC_MOVE);
    } catch (IOException e) {
      Files.deleteIfExists(temporaryFile);
      throw e;
    }
  }

  /** Returns the file that a crash during {@link #write} can leave behind. */
  public static Path getTemporaryFile(Path file) {
    return file.resolveSibling(file.getFileName() + ".new");
  }

  public static void createDirectory(Path directory) throws IOException {
    Files.createDirectories(directory, PRIVATE_DIRECTORY);
  }

  private static FileAttribute<?> toAttribute(String permissions) {
    return PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString(permissions));
  }
}

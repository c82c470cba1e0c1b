package io.dockline.shim.setup;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.StandardCopyOption.ATOMIC_MOVE;
import static java.nio.file.StandardCopyOption.COPY_ATTRIBUTES;
import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.SYNC;
import static java.nio.file.StandardOpenOption.TRUNCATE_EXISTING;
import static java.nio.file.StandardOpenOption.WRITE;

import io.dockline.shim.oci.WrapperScript;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.charset.CharacterCodingException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermission;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/** dockerd's config file, and the files that setup keeps beside it. Each write is atomic. */
public record SetupFiles(Path configFile) {
  private static final int MAX_CONFIG_BYTES = 16 << 20;
  private static final Set<PosixFilePermission> EXECUTABLE_MODE =
      PosixFilePermissions.fromString("rwxr-xr-x");
  private static final Set<PosixFilePermission> FILE_MODE =
      PosixFilePermissions.fromString("rw-r--r--");

  /** Acts on a temporary file before it replaces its target. An exception keeps the target. */
  interface FileAction {
    void run(Path temporaryFile) throws IOException;
  }

  /** Outside the package, so that Docker can still run it after the package is removed. */
  Path getWrapper() {
    return configFile.resolveSibling("dockline-oci-runtime");
  }

  Path getBackup() {
    return configFile.resolveSibling(configFile.getFileName() + ".dockline-backup");
  }

  private Path getUndoRecord() {
    return configFile.resolveSibling(configFile.getFileName() + ".dockline-undo");
  }

  /** Returns empty if there is no config file. */
  Optional<String> readConfig() throws IOException {
    if (Files.notExists(configFile)) {
      if (Files.isSymbolicLink(configFile)) {
        throw new IOException("it is a symbolic link whose target does not exist");
      }
      return Optional.empty();
    }
    if (!Files.isRegularFile(configFile) || Files.size(configFile) > MAX_CONFIG_BYTES) {
      throw new IOException("it is not a regular file of at most 16 MiB");
    }
    try {
      return Optional.of(Files.readString(configFile));
    } catch (CharacterCodingException e) {
      throw new IOException("it is not encoded in UTF-8: convert it with iconv", e);
    }
  }

  /** Preserves the file's mode and owner. A symbolic link remains, and its target is replaced. */
  void writeConfig(String content) throws IOException {
    Path target = Files.exists(configFile) ? configFile.toRealPath() : configFile;
    replace(target, content.getBytes(UTF_8), configFile);
  }

  /** The backup has the config file's mode and owner, since that file can hold credentials. */
  void writeBackup(String content) throws IOException {
    replace(getBackup(), content.getBytes(UTF_8), configFile);
  }

  /** Whether {@code wrapper} is executable, and has this release's content. */
  public static boolean isWrapperCurrent(Path wrapper) throws IOException {
    return Files.isRegularFile(wrapper)
        && Files.getAttribute(wrapper, "unix:uid").equals(0)
        && Files.getPosixFilePermissions(wrapper).equals(EXECUTABLE_MODE)
        && Arrays.equals(Files.readAllBytes(wrapper), WrapperScript.readContent());
  }

  /** A shell that is reading the previous wrapper keeps that file, since this one is renamed. */
  void installWrapper(FileAction validator) throws IOException {
    Files.createDirectories(
        configFile.resolveSibling(""), PosixFilePermissions.asFileAttribute(EXECUTABLE_MODE));
    writeThroughTemporaryFile(
        getWrapper(),
        file -> {
          writeDurably(file, WrapperScript.readContent());
          Files.setPosixFilePermissions(file, EXECUTABLE_MODE);
          validator.run(file);
        });
  }

  /** Returns the lines of {@link #writeUndoRecord}, or none if setup has not run. */
  List<String> readUndoRecord() throws IOException {
    return Files.exists(getUndoRecord()) ? Files.readAllLines(getUndoRecord()) : List.of();
  }

  /** Stores what setup added, one item per line. No items delete the record. */
  void writeUndoRecord(List<String> additions) throws IOException {
    if (additions.isEmpty()) {
      Files.deleteIfExists(getUndoRecord());
      return;
    }
    byte[] content = (String.join("\n", additions) + "\n").getBytes(UTF_8);
    replace(getUndoRecord(), content, getUndoRecord());
  }

  private static void replace(Path target, byte[] content, Path attributeSource)
      throws IOException {
    writeThroughTemporaryFile(
        target,
        file -> {
          if (Files.exists(attributeSource)) {
            Files.copy(attributeSource, file, COPY_ATTRIBUTES);
          } else {
            Files.setPosixFilePermissions(Files.createFile(file), FILE_MODE);
          }
          writeDurably(file, content);
        });
  }

  private static void writeDurably(Path file, byte[] content) throws IOException {
    Files.write(file, content, CREATE, WRITE, TRUNCATE_EXISTING, SYNC);
  }

  /** Syncs the directory too: dockerd does not start on a config that a power loss truncated. */
  private static void writeThroughTemporaryFile(Path target, FileAction writer) throws IOException {
    Path temporaryFile = target.resolveSibling("." + target.getFileName() + ".dockline-tmp");
    try {
      Files.deleteIfExists(temporaryFile);
      writer.run(temporaryFile);
      Files.move(temporaryFile, target, ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(temporaryFile);
    }
    try (FileChannel directory = FileChannel.open(target.resolveSibling(""))) {
      directory.force(true);
    }
  }
}

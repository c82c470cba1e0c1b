package io.dockline.shim.persistence;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import com.google.common.io.MoreFiles;
import io.dockline.shim.persistence.format.Stored;
import io.dockline.shim.util.AtomicFiles;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The root-only {@code --state-dir}, with one subdirectory per sandbox and container. Thread-safe,
 * given one writer per ID at a time.
 *
 * <p>Writes are not fsynced. A process crash loses nothing, and after a power loss no pod is
 * running: {@link IdentityLabel} is sufficient to tear down one whose record was lost.
 */
public final class StateDirectory implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(StateDirectory.class);
  private static final String RECORD_FILE_NAME = "record";
  private static final int MAX_FORMAT_FILE_BYTES = 8;
  private static final int ID_LENGTH = 64;

  /** Four times the maximum request size. A larger file is corrupt, and could exhaust the heap. */
  private static final int MAX_RECORD_BYTES = 64 << 20;

  private final Path sandboxes;
  private final Path containers;
  private final FileChannel formatFile;

  private StateDirectory(Path root, FileChannel formatFile) {
    this.sandboxes = root.resolve("sandboxes");
    this.containers = root.resolve("containers");
    this.formatFile = formatFile;
  }

  /** Locks {@code root} for this process. Fails if it is locked or has a newer format. */
  public static StateDirectory open(Path root) throws IOException {
    AtomicFiles.createDirectory(root);
    FileChannel formatFile = FileChannel.open(root.resolve("format"), CREATE, READ, WRITE);
    try {
      if (formatFile.tryLock() == null) {
        throw new IOException(root + " is locked by another dockline process");
      }
      String format =
          new String(
                  Channels.newInputStream(formatFile).readNBytes(MAX_FORMAT_FILE_BYTES), ISO_8859_1)
              .strip();
      int version = format.matches("\\d+") ? Integer.parseInt(format) : 0;
      RecordCodec.checkFormat(version, root.toString());
      if (version < RecordCodec.FORMAT_VERSION) {
        writeFormatVersion(formatFile);
      }
      return new StateDirectory(root, formatFile);
    } catch (IOException e) {
      formatFile.close();
      throw e;
    }
  }

  private static void writeFormatVersion(FileChannel formatFile) {
    try {
      formatFile
          .truncate(0)
          .write(ByteBuffer.wrap((RecordCodec.FORMAT_VERSION + "\n").getBytes(ISO_8859_1)));
    } catch (IOException e) {
      LOG.warn("cannot write the format file in --state-dir: {}", e.toString());
    }
  }

  public Path getSandboxDirectory(String id) {
    return sandboxes.resolve(id);
  }

  public Path getContainerDirectory(String id) {
    return containers.resolve(id);
  }

  /** Returns every readable record by ID. An unreadable record is logged and skipped. */
  public Map<String, Stored> load() throws IOException {
    Map<String, Stored> records = new HashMap<>();
    for (Path directory : listEntryDirectories()) {
      Path file = directory.resolve(RECORD_FILE_NAME);
      try {
        records.put(
            directory.getFileName().toString(),
            RecordCodec.decode(readRecordFile(file), file.toString()));
      } catch (NewerFormatException e) {
        throw e;
      } catch (IOException e) {
        LOG.warn("{} is unreadable; using the Docker label instead: {}", file, e.toString());
      }
    }
    return records;
  }

  private static byte[] readRecordFile(Path file) throws IOException {
    long size = Files.size(file);
    if (size > MAX_RECORD_BYTES) {
      throw new IOException(
          "size is %d bytes, the maximum is %d".formatted(size, MAX_RECORD_BYTES));
    }
    return Files.readAllBytes(file);
  }

  /** Returns the IDs that have a directory, whether or not it contains a readable record. */
  public List<String> listIds() throws IOException {
    return listEntryDirectories().stream()
        .map(directory -> directory.getFileName().toString())
        .toList();
  }

  public void write(String id, Stored record) throws IOException {
    Path directory = record.hasSandbox() ? getSandboxDirectory(id) : getContainerDirectory(id);
    if (!Files.isDirectory(directory)) {
      AtomicFiles.createDirectory(directory);
    }
    AtomicFiles.write(directory.resolve(RECORD_FILE_NAME), RecordCodec.encode(record));
  }

  public boolean hasRecord(String id) {
    return Stream.of(getSandboxDirectory(id), getContainerDirectory(id))
        .anyMatch(directory -> Files.exists(directory.resolve(RECORD_FILE_NAME)));
  }

  /** Works on a full disk. After a restart, {@link IdentityLabel} replaces the record. */
  public void deleteSandboxRecord(String id) throws IOException {
    Files.deleteIfExists(getSandboxDirectory(id).resolve(RECORD_FILE_NAME));
  }

  public void delete(String id) throws IOException {
    for (Path directory : List.of(getSandboxDirectory(id), getContainerDirectory(id))) {
      // Docker creates a directory at a missing bind source, and the container may write into it.
      if (Files.exists(directory, LinkOption.NOFOLLOW_LINKS)) {
        MoreFiles.deleteRecursively(directory);
      }
    }
  }

  private List<Path> listEntryDirectories() throws IOException {
    List<Path> directories = listChildren(sandboxes);
    directories.addAll(listChildren(containers));
    directories.removeIf(path -> path.getFileName().toString().length() != ID_LENGTH);
    return directories;
  }

  private static List<Path> listChildren(Path directory) throws IOException {
    List<Path> children = new ArrayList<>();
    try (DirectoryStream<Path> entries = Files.newDirectoryStream(directory)) {
      entries.forEach(children::add);
    } catch (NoSuchFileException _) {
      // Nothing has been stored yet, or the directory was deleted.
    }
    return children;
  }

  @Override
  public void close() throws IOException {
    formatFile.close();
  }
}

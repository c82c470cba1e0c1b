package io.dockline.shim.logs;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;
import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import com.google.protobuf.ByteString;
import com.google.protobuf.CodedOutputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.zip.GZIPOutputStream;

/** Writes files as Docker's local driver does, and records the expected CRI log. */
final class FakeLogDriver {
  private static final DateTimeFormatter TIME =
      DateTimeFormatter.ofPattern("uuuu-MM-dd'T'HH:mm:ss.SSSSSSSSS'Z'").withZone(ZoneOffset.UTC);

  final LogFiles files;
  private Path currentFile;
  private final StringBuilder expected = new StringBuilder();
  private long time = 1_800_000_000_000_000_000L;

  FakeLogDriver(Path root) throws IOException {
    Path container = Files.createDirectories(root.resolve("docker"));
    Path logs = Files.createDirectories(root.resolve("pod"));
    files = new LogFiles(container, logs.resolve("0.log"), root.resolve("checkpoint"));
    currentFile = Files.createDirectories(container.resolve("local-logs")).resolve("container.log");
  }

  void writeLines(String... lines) throws IOException {
    for (String line : lines) {
      append(createRecord("stdout", line, false));
    }
  }

  /** Returns an encoded record, and adds its line to {@link #expected}. */
  byte[] createRecord(String stream, String line, boolean partial) throws IOException {
    time += 333_333_337;
    expected.append(TIME.format(Instant.EPOCH.plusNanos(time)));
    expected.append(' ').append(stream).append(partial ? " P " : " F ").append(line).append('\n');
    return encodeRecord(stream, time, line, partial);
  }

  static byte[] encodeRecord(String stream, long time, String line, boolean partial)
      throws IOException {
    ByteArrayOutputStream message = new ByteArrayOutputStream();
    CodedOutputStream out = CodedOutputStream.newInstance(message);
    out.writeString(1, stream);
    out.writeInt64(2, time);
    if (!line.isEmpty()) {
      out.writeBytes(3, ByteString.copyFrom(line, ISO_8859_1));
    }
    // A whole line may also be the last fragment of a long one.
    if (partial || time % 5 == 0) {
      out.writeBool(4, true);
      out.writeByteArray(5, partial ? new byte[] {0x18, 1} : new byte[] {0x08, 1, 0x18, 2});
    }
    if (time % 7 == 0) {
      out.writeString(6, "an attribute");
    }
    out.flush();
    int length = message.size();
    return ByteBuffer.allocate(length + 8)
        .putInt(length)
        .put(message.toByteArray())
        .putInt(length)
        .array();
  }

  void append(byte[] bytes) throws IOException {
    Files.write(getFile(0), bytes, CREATE, APPEND);
  }

  void rotate() throws IOException {
    Files.deleteIfExists(getFile(DockerLog.FILE_COUNT - 1));
    for (int number = DockerLog.FILE_COUNT - 2; number >= 0; number--) {
      if (getFile(number).toFile().exists()) {
        Files.move(getFile(number), getFile(number + 1));
      }
    }
    Files.createFile(getFile(0));
  }

  /** Writes the cache of a remote driver from now on. */
  void switchToCache() throws IOException {
    Files.delete(currentFile.getParent());
    currentFile = files.dockerDirectory().resolve("container-cached.log");
  }

  void rotateCache() throws IOException {
    for (int number = DockerLog.CACHE_FILE_COUNT - 2; number > 0; number--) {
      if (Files.exists(getCompressedFile(number))) {
        Files.move(getCompressedFile(number), getCompressedFile(number + 1), REPLACE_EXISTING);
      }
    }
    try (OutputStream out = new GZIPOutputStream(Files.newOutputStream(getCompressedFile(1)))) {
      Files.copy(currentFile, out);
    }
    Files.write(currentFile, new byte[0]);
  }

  private Path getCompressedFile(int number) {
    return Path.of(getFile(number) + ".gz");
  }

  Path getFile(int number) {
    return number == 0 ? currentFile : Path.of(currentFile + "." + number);
  }

  /** Renames the CRI file as kubelet does. */
  Path renameCriLog(int sequence) throws IOException {
    return Files.move(files.criLog(), Path.of("%s.%06d".formatted(files.criLog(), sequence)));
  }

  String expected() {
    return expected.toString();
  }

  /** All CRI files, oldest first. */
  String readCriLogs() throws IOException {
    StringBuilder text = new StringBuilder();
    for (Path rotated : CriLogFile.listRotated(files.criLog()).reversed()) {
      text.append(Files.readString(rotated, ISO_8859_1));
    }
    if (Files.exists(files.criLog())) {
      text.append(Files.readString(files.criLog(), ISO_8859_1));
    }
    return text.toString();
  }
}

package io.dockline.shim.oci;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.google.common.base.Ascii;
import io.dockline.shim.linux.Syscalls;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;

/**
 * The two FIFOs through which the wrapper asks for the edit of one container's bundle. They exist
 * only while dockline starts that container, in a directory that only root can enter, so the
 * wrapper rejects every other create.
 */
final class WrapperChannel implements AutoCloseable {
  private static final int MAX_REQUEST_BYTES = 4096;

  /** Below the capacity of a pipe, so that the response never blocks. */
  private static final int MAX_FAILURE_CHARS = 512;

  private final Path requestPath;
  private final Path responsePath;
  private final RandomAccessFile request;
  private final RandomAccessFile response;

  WrapperChannel(Path directory, String containerId) throws IOException {
    requestPath = directory.resolve(containerId + ".request");
    responsePath = directory.resolve(containerId + ".response");
    request = openFifo(requestPath);
    try {
      response = openFifo(responsePath);
    } catch (IOException e) {
      request.close();
      throw e;
    }
  }

  /** Deletes the FIFOs of {@code containerId}, which a crash leaves behind. */
  static void delete(Path directory, String containerId) throws IOException {
    Files.deleteIfExists(directory.resolve(containerId + ".request"));
    Files.deleteIfExists(directory.resolve(containerId + ".response"));
  }

  /** Opens both ends, so that neither this open nor the wrapper's blocks. */
  private static RandomAccessFile openFifo(Path path) throws IOException {
    Files.deleteIfExists(path);
    Syscalls.createFifo(path);
    return new RandomAccessFile(path.toFile(), "rw");
  }

  /** Waits for the wrapper, and returns its bundle. Returns empty after {@link #cancel}. */
  Optional<Path> awaitBundle() throws IOException {
    // A line is written at once, and a pipe does not split a write of this size.
    byte[] buffer = new byte[MAX_REQUEST_BYTES];
    return new String(buffer, 0, request.read(buffer), UTF_8)
        .lines()
        .findFirst()
        .filter(line -> !line.isEmpty())
        .map(Path::of);
  }

  void cancel() throws IOException {
    request.write('\n');
  }

  void sendSuccess() throws IOException {
    response.write('\n');
  }

  /** The wrapper appends the line to the runtime's log, from which Docker takes its error. */
  void sendFailure(String message) throws IOException {
    ObjectNode line = JsonNodeFactory.instance.objectNode().put("level", "error");
    line.put("msg", Ascii.truncate(message, MAX_FAILURE_CHARS, "..."));
    response.write((line + "\n").getBytes(UTF_8));
  }

  @Override
  public void close() throws IOException {
    try (request;
        response) {
      Files.deleteIfExists(requestPath);
      Files.deleteIfExists(responsePath);
    }
  }
}

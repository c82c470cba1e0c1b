package io.dockline.shim.exec;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.dockline.shim.util.TaskExecutors;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;

/**
 * Reads procfs files with a timeout. Thread-safe.
 *
 * <p>Reading {@code stat} takes the exec lock of the process. A process that waits on an
 * unresponsive mount can hold that indefinitely, and the read cannot be interrupted. Each such file
 * therefore occupies one thread, however often it is requested.
 */
final class ProcFileReader {
  private final Map<Path, CompletableFuture<String>> readsInProgress = new ConcurrentHashMap<>();
  private final Duration timeout;

  ProcFileReader(Duration timeout) {
    this.timeout = timeout;
  }

  /** Returns the content of {@code file}, or an empty string if the read fails or times out. */
  String readOrEmpty(Path file) {
    CompletableFuture<String> content = new CompletableFuture<>();
    CompletableFuture<String> existing = readsInProgress.putIfAbsent(file, content);
    if (existing != null) {
      return existing.join();
    }
    Future<?> timer = TaskExecutors.schedule(timeout, () -> content.complete(""));
    TaskExecutors.BLOCKING.execute(
        () -> {
          String result = readFile(file);
          timer.cancel(false);
          readsInProgress.remove(file);
          content.complete(result);
        });
    return content.join();
  }

  private static String readFile(Path file) {
    try {
      return Files.readString(file, ISO_8859_1);
    } catch (IOException _) {
      return "";
    }
  }
}

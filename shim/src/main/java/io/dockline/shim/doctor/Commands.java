package io.dockline.shim.doctor;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.dockline.shim.util.TaskExecutors;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.Future;

/** Runs the host's programs for their output. */
final class Commands {
  private static final Duration TIMEOUT = Duration.ofSeconds(10);

  private Commands() {}

  /** Returns standard output, or empty if the program is missing, fails or times out. */
  static Optional<String> readOutput(String... command) {
    try {
      Process process = new ProcessBuilder(command).redirectError(Redirect.DISCARD).start();
      Future<?> timeout = TaskExecutors.schedule(TIMEOUT, process::destroyForcibly);
      try {
        String output = new String(process.getInputStream().readAllBytes(), UTF_8);
        return process.waitFor() == 0 ? Optional.of(output) : Optional.empty();
      } finally {
        timeout.cancel(false);
        process.destroyForcibly();
      }
    } catch (IOException _) {
      return Optional.empty();
    } catch (InterruptedException _) {
      Thread.currentThread().interrupt();
      return Optional.empty();
    }
  }
}

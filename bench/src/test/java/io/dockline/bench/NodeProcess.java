package io.dockline.bench;

import static io.dockline.test.fixture.Unchecked.callUnchecked;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.test.fixture.Json;
import java.io.PrintWriter;
import java.nio.file.Path;
import java.util.Locale;

/**
 * A throwaway node that runs a {@link BenchmarkRunner}. Each request is a line with a part's name,
 * and each response a line of JSON.
 */
final class NodeProcess implements AutoCloseable {
  private final RuntimeUnderTest runtime;
  private final Path logDirectory;
  private final Process process;

  NodeProcess(RuntimeUnderTest runtime, BenchmarkPart.Stage stage) {
    this.runtime = runtime;
    logDirectory =
        BenchmarkOptions.OUTPUT_DIRECTORY.resolve(
            runtime.displayName + "-" + stage.name().toLowerCase(Locale.ROOT));
    ProcessBuilder builder =
        new ProcessBuilder(
                BenchmarkOptions.getString("NODE"),
                System.getProperty("java.home") + "/bin/java",
                // The C2 compiler would compete with the servers for a core during the first
                // minute.
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "-Xmn128m",
                "-XX:-UsePerfData",
                "--enable-native-access=ALL-UNNAMED",
                "--sun-misc-unsafe-memory-access=allow",
                "-cp",
                System.getProperty("java.class.path"),
                BenchmarkRunner.class.getName(),
                runtime.name())
            .redirectError(ProcessBuilder.Redirect.INHERIT);
    builder.environment().put("NODE_LOGS", logDirectory.toString());
    process = callUnchecked(builder::start);
  }

  JsonNode runPart(BenchmarkPart part) {
    PrintWriter requestWriter = new PrintWriter(process.outputWriter(), true);
    requestWriter.println(part.name());
    return readResponse();
  }

  /** The first response signals that the server is ready. */
  JsonNode readResponse() {
    String line = callUnchecked(process.inputReader()::readLine);
    if (line == null) {
      throw new IllegalStateException(
          "the node of " + runtime.displayName + " exited: see " + logDirectory);
    }
    return Json.parse(line);
  }

  @Override
  public void close() {
    callUnchecked(
        () -> {
          process.getOutputStream().close();
          return process.waitFor();
        });
  }
}

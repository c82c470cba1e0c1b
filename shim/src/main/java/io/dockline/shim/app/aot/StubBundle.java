package io.dockline.shim.app.aot;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;

/** The OCI bundle that an exec needs in {@link TrainingRun}. Its runtime enters no container. */
final class StubBundle {
  private static final String RUNTIME =
      """
      #!/bin/sh
      until [ "$1" = --pid-file ]; do shift; done
      sleep 0.1 &
      echo $! >"$2"
      echo output
      """;

  private static final String CONFIG =
      """
      {"ociVersion": "1.0.2", "process": {"user": {"uid": 0}, "args": ["sh"], "env": ["A=b"]}}
      """;

  private StubBundle() {}

  /**
   * Creates {@code directory} as the bundle of the container whose first process is {@code pid}.
   */
  static void create(Path directory, long pid) throws IOException {
    Files.createDirectory(directory);
    Path runtime = Files.writeString(directory.resolve("runtime"), RUNTIME);
    Files.setPosixFilePermissions(runtime, PosixFilePermissions.fromString("rwx------"));
    Files.writeString(directory.resolve("options.json"), "{\"binary_name\": \"" + runtime + "\"}");
    Files.writeString(directory.resolve("config.json"), CONFIG);
    Files.writeString(directory.resolve("init.pid"), Long.toString(pid));
  }
}

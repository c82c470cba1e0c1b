package io.dockline.shim.logs;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.shim.persistence.StoredState;
import io.dockline.shim.util.Telemetry;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class StoredCheckpointTest {
  private final Path dockerLog = StoredState.DIRECTORY.resolve("docker.log");
  private final Path criLog = StoredState.DIRECTORY.resolve("cri.log");

  @Test
  void readFormat1CheckpointReturnsCopiedOffsets() throws IOException {
    LogCheckpoint running = LogCheckpoint.read(getCheckpointFile(StoredState.APP)).orElseThrow();
    assertThat(running.current().sourceOffset()).isEqualTo(Files.size(dockerLog));
    assertThat(running.current().size()).isEqualTo(Files.size(criLog));
    assertThat(running.finished()).isFalse();
    assertThat(LogCheckpoint.read(getCheckpointFile(StoredState.JOB)).orElseThrow().finished())
        .isTrue();
  }

  /** The CRI file is absent, so only the checkpoint shows which lines were copied. */
  @Test
  void finishWithFormat1CheckpointResumesAtItsOffset(@TempDir Path root) throws IOException {
    FakeLogDriver docker = new FakeLogDriver(root);
    Files.copy(dockerLog, docker.getFile(0));
    Files.copy(getCheckpointFile(StoredState.APP), root.resolve("checkpoint"));
    docker.writeLines("three");

    try (ContainerLogs logs = new ContainerLogs(Telemetry.NONE)) {
      logs.finish(StoredState.APP, docker.files);
    }
    assertThat(docker.readCriLogs()).isEqualTo(docker.expected());
  }

  private static Path getCheckpointFile(String id) {
    return StoredState.DIRECTORY.resolve("state/containers/" + id + "/log-position");
  }
}

package io.dockline.shim.logs;

import static java.time.Duration.ZERO;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.dockline.shim.util.Telemetry;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

@Timeout(60)
class ContainerLogsTest {
  @TempDir Path root;
  private final ContainerLogs logs = new ContainerLogs(Telemetry.NONE);

  @AfterEach
  void close() {
    logs.close();
  }

  @Test
  void followOfManyIdleContainersSharesThreadsAndCopiesEach() throws Exception {
    int threadCount = Thread.activeCount();
    List<FakeLogDriver> containers = new ArrayList<>();
    for (int i = 0; i < 250; i++) {
      FakeLogDriver docker = new FakeLogDriver(root.resolve("c" + i));
      logs.follow("c" + i, docker.files);
      assertThat(docker.files.criLog()).isEmptyFile();
      containers.add(docker);
    }
    for (int round = 0; round < 3; round++) {
      for (FakeLogDriver docker : containers) {
        docker.writeLines("round " + round);
      }
      for (FakeLogDriver docker : containers) {
        awaitCopy(docker);
      }
    }
    assertThat(Thread.activeCount() - threadCount).isLessThan(10);
  }

  @Test
  void finishCopiesAContainerThatWasNeverFollowedAndOnlyOnce() throws IOException {
    FakeLogDriver docker = new FakeLogDriver(root);
    docker.writeLines("one");
    docker.rotate();
    docker.writeLines("two");
    logs.finish("c", docker.files);
    assertThat(docker.readCriLogs()).isEqualTo(docker.expected());

    Files.delete(docker.files.criLog());
    logs.finish("c", docker.files);
    assertThat(docker.files.criLog()).doesNotExist();
    assertThatThrownBy(() -> logs.reopen("c")).hasMessageContaining("not running");
  }

  @Test
  void finishReturnsWhenItCannotWriteAndCompletesLater() throws Exception {
    FakeLogDriver docker = new FakeLogDriver(root);
    docker.writeLines("one", "two");
    Files.createDirectory(docker.files.criLog());
    logs.finish("c", docker.files);
    Files.delete(docker.files.criLog());
    awaitCopy(docker);
  }

  @Test
  void finishOfUnstartedContainerCreatesNoFiles() throws IOException {
    FakeLogDriver docker = new FakeLogDriver(root);
    logs.finish("c", docker.files);
    assertThat(docker.files.criLog()).doesNotExist();
    assertThat(docker.files.checkpoint()).doesNotExist();
  }

  @Test
  void followWithMissingDockerDirectoryFails() {
    LogFiles files =
        new LogFiles(root.resolve("elsewhere"), root.resolve("0.log"), root.resolve("p"));
    assertThatThrownBy(() -> logs.follow("c", files))
        .hasMessageContaining("elsewhere is not visible");
  }

  @Test
  void blockedLogDoesNotStopOtherLogsOrCallers() throws Exception {
    FakeLogDriver blocked = new FakeLogDriver(root.resolve("blocked"));
    FakeLogDriver healthy = new FakeLogDriver(root.resolve("healthy"));
    blocked.writeLines("one");
    // Opening a FIFO blocks, as any access to an unresponsive mount does.
    Path fifo = blocked.files.checkpoint();
    assertThat(new ProcessBuilder("mkfifo", fifo.toString()).start().waitFor()).isZero();
    try (ContainerLogs timed = new ContainerLogs(Telemetry.NONE, ofSeconds(1))) {
      timed.follow("blocked", blocked.files);
      timed.follow("healthy", healthy.files);

      healthy.writeLines("one", "two");
      awaitCopy(healthy);
      timed.finish("blocked", blocked.files);
      assertThat(blocked.files.criLog()).doesNotExist();

      try (RandomAccessFile _ = new RandomAccessFile(fifo.toFile(), "rw")) {
        Files.delete(fifo);
      }
      awaitCopy(blocked);
    }
  }

  @Test
  void followRecreatesLostCheckpointDirectory() throws IOException {
    FakeLogDriver docker = new FakeLogDriver(root);
    Path checkpoint = root.resolve("lost/checkpoint");
    docker.writeLines("one");

    logs.follow("c", new LogFiles(root.resolve("docker"), docker.files.criLog(), checkpoint));

    awaitCopy(docker);
    assertThat(checkpoint).isRegularFile();
  }

  @Test
  void followCopiesLogWhoseDirectoryIsCreatedLater() throws IOException {
    FakeLogDriver docker = new FakeLogDriver(root);
    Path directory = docker.getFile(0).getParent();
    Files.delete(directory);
    logs.follow("c", docker.files);

    Files.createDirectory(directory);
    docker.writeLines("one");

    awaitCopy(docker);
  }

  private static void awaitCopy(FakeLogDriver docker) {
    await()
        .pollInSameThread()
        .pollDelay(ZERO)
        .atMost(ofSeconds(30))
        .until(docker::readCriLogs, docker.expected()::equals);
  }
}

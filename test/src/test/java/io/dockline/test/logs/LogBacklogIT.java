package io.dockline.test.logs;

import static io.dockline.test.fixture.Node.await;
import static java.time.Duration.ofMinutes;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Logs that are large enough for Docker to rotate its copy. */
@Tag("latest")
class LogBacklogIT extends NodeTest {
  private final Path signalDirectory = Node.createTempDirectory("signals");

  @Test
  void serverCrashesDuringHeavyOutputAndRotationLoseNoLine() throws Exception {
    // Each round has a fixed size, so that a slow machine cannot overrun Docker's copy.
    PodContainer container =
        startWriter(
            """
            for round in 0 1 2 3; do
              until [ -e /signals/$round ]; do usleep 20000; done
              for i in $(seq $((round * 12000)) 500 $((round * 12000 + 11500))); do
                printf '%-1000s\\n' $(seq $((i + 1)) $((i + 500)))
              done
            done
            """);
    KubeletRotation log = new KubeletRotation(container);
    Random random = new Random(1);
    for (int round = 0; round < 4; round++) {
      long before = log.getCurrentSize();
      Files.createFile(signalDirectory.resolve(Integer.toString(round)));
      await().until(() -> log.getCurrentSize() > before);
      long delay = random.nextInt(60);
      CompletableFuture<Void> killed =
          CompletableFuture.runAsync(
              server::kill, CompletableFuture.delayedExecutor(delay, MILLISECONDS));
      while (!killed.isDone()) {
        log.rotate();
      }
      killed.join();
      server.start();
    }
    await().until(() -> Files.exists(getDockerLogDirectory(container).resolve("container.log.2")));
    Files.createFile(signalDirectory.resolve("start"));

    container.awaitExit();
    assertThat(log.assertNumbered()).isEqualTo(48_000);
    assertThat(server.readLog()).doesNotContain("gap");
  }

  @Test
  void backlogOver100MiBIsCopiedAndDockerFilesAreTruncated() throws IOException {
    PodContainer container = runWhileServerIsDown("seq 110000 | xargs -n 2000 printf '%-1000s\\n'");
    assertThat(
            Shell.runBash("awk '$4 != NR { exit 1 } END { print NR }' " + container.getLogPath()))
        .isEqualTo("110000\n");
    assertThat(server.readLog()).doesNotContain("gap");
    assertThat(getDockerLogDirectory(container).resolve("container.log.2")).isEmptyFile();
    Files.delete(container.getLogPath());
  }

  @Test
  void backlogOverDockerLimitIsReportedAsGap() throws IOException {
    PodContainer container = runWhileServerIsDown("head -c 550000000 /dev/zero; echo; echo last");
    assertThat(server.readLog()).contains("gap", container.id().substring(0, 12), "dropped");
    assertThat(Shell.run("tail", "-n1", container.getLogPath().toString())).endsWith(" F last\n");
    assertThat(Files.size(container.getLogPath())).isGreaterThan(500_000_000);
    Files.delete(container.getLogPath());
  }

  private PodContainer runWhileServerIsDown(String script) throws IOException {
    PodContainer container =
        startWriter("until [ -e /signals/start ]; do usleep 20000; done; " + script);
    server.kill();
    Files.createFile(signalDirectory.resolve("start"));
    Docker.post("/containers/" + container.id() + "/wait");
    server.start();
    await(ofMinutes(2)).until(() -> container.getStatus().getFinishedAt() > 0);
    return container;
  }

  private PodContainer startWriter(String script) {
    return cri.runPod("writer")
        .startContainer(ContainerSpec.shell("writer", script).mount(signalDirectory, "/signals"));
  }

  private static Path getDockerLogDirectory(PodContainer container) {
    return Path.of("/var/lib/docker/containers", container.id(), "local-logs");
  }
}

package io.dockline.test.core;

import static io.dockline.api.v1.ContainerState.CONTAINER_RUNNING;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_READY;
import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.Node.await;
import static java.time.Duration.ofMillis;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The server's startup, shutdown, socket and flags. */
@Tag("socket")
class ServerIT extends NodeTest {
  @Test
  void socketIsAccessibleOnlyToRootFromCreation() throws IOException {
    server.kill();
    Files.deleteIfExists(Server.SOCKET);
    CompletableFuture<Void> started = runInBackground(server::start);

    await().pollInterval(ofMillis(1)).until(() -> Files.exists(Server.SOCKET));

    assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(Server.SOCKET)))
        .endsWith("------");
    assertThat(Files.getAttribute(Server.SOCKET, "unix:uid")).isEqualTo(0);
    started.join();
  }

  @Test
  void secondServerOnSameSocketOrStateDirectoryFailsToStart() {
    Pod pod = cri.runPod("first");
    Path otherDirectory = Node.createTempDirectory("second");

    Shell.Result sameSocket = Shell.tryRun(Server.getExecutable(), "--state-dir=" + otherDirectory);
    Shell.Result sameState =
        Shell.tryRun(
            Server.getExecutable(),
            "--container-runtime-endpoint=unix://" + otherDirectory + "/cri.sock");

    assertThat(sameSocket.exitCode()).isNotZero();
    assertThat(sameSocket.stderr()).contains(Server.SOCKET.toString());
    assertThat(sameState.exitCode()).isNotZero();
    assertThat(sameState.stderr()).contains(Server.STATE_DIRECTORY.toString());
    try (CriClient newClient = CriClient.connect(Server.SOCKET)) {
      assertThat(pod.withClient(newClient).getState()).isEqualTo(SANDBOX_READY);
    }
  }

  @Test
  void startupWithRegularFileAtSocketPathFailsAndPreservesFile() throws IOException {
    Path directory = Node.createTempDirectory("occupied");
    Path file = Files.writeString(directory.resolve("notes"), "user data");

    Shell.Result result =
        Shell.tryRun(
            Server.getExecutable(),
            "--state-dir=" + directory.resolve("state"),
            "--container-runtime-endpoint=unix://" + file);

    assertThat(result.exitCode()).isNotZero();
    assertThat(result.stderr()).contains(file.toString());
    assertThat(file).hasContent("user data");
  }

  @ParameterizedTest
  @CsvSource({
    "--no-such-flag, 1",
    "--runtime-request-timeout, soon",
    "--log-level, loud",
    "--container-runtime-endpoint, ftp://socket",
    "--pod-cidr, 10.0.0.0/99"
  })
  void startupWithInvalidFlagFailsAndNamesFlag(String flag, String value) {
    Shell.Result result = Shell.tryRun(Server.getExecutable(), flag + "=" + value);

    assertThat(result.exitCode()).isNotZero();
    assertThat(result.stderr()).contains(flag).doesNotContain("\tat ");
  }

  @Test
  void sigtermDrainsCallsAndLeavesPodsRunning() {
    Pod pod = cri.runPod("terminated");
    PodContainer app = pod.startContainer(sleeper("app"));
    Path sharedDirectory = Node.createTempDirectory("sigterm");
    PodContainer slowToStop =
        pod.startContainer(
                shell(
                        "slow",
                        "trap 'touch /s/stopping; sleep 1; exit 3' TERM; echo up; sleep 1000 & wait")
                    .mount(sharedDirectory, "/s"))
            .awaitOutput("up");
    long pid = Docker.getContainerPid(app.id());
    CompletableFuture<PodContainer> call = runInBackground(() -> slowToStop.stop(60));
    await().until(() -> Files.exists(sharedDirectory.resolve("stopping")));

    assertThat(server.terminate()).isIn(0, 143);

    call.join();
    assertThat(Docker.getContainerPid(app.id())).isEqualTo(pid);
    server.start();
    assertThat(app.getState()).isEqualTo(CONTAINER_RUNNING);
    assertThat(slowToStop.getStatus().getExitCode()).isEqualTo(3);
  }
}

package io.dockline.test.fault;

import static io.dockline.api.v1.ContainerState.CONTAINER_CREATED;
import static io.dockline.api.v1.ContainerState.CONTAINER_EXITED;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_NOTREADY;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.dockline.test.fixture.Invariants.assertHoldsThroughout;
import static io.dockline.test.fixture.Node.await;
import static io.grpc.Status.Code.NOT_FOUND;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ContainerStatus;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Fault;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.nio.file.Files;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Changes that someone makes through Docker or the kernel, bypassing dockline. */
@Tag("fault")
class OutOfBandChangeIT extends FaultTest {
  private static final String EXITS_3_ON_SIGTERM = "trap 'exit 3' TERM; echo up; sleep 1000 & wait";

  @Test
  void containerPruneKeepsFinishedContainerListedWithExitCodeAndLog() {
    Pod pod = cri.runPod("job");
    PodContainer finished = pod.startContainer(shell("finished", "echo done; exit 7"));
    PodContainer running = pod.startContainer(sleeper("running"));
    ContainerStatus status = finished.awaitExit();

    Docker.post("/containers/prune");

    assertThat(Docker.listContainerIds()).containsExactlyInAnyOrder(pod.listDockerIds(running));
    assertHoldsThroughout(ofSeconds(1), () -> assertThat(finished.getStatus()).isEqualTo(status));
    server.restart();
    assertThat(finished.getStatus()).isEqualTo(status);
    assertThat(finished.readStdout()).isEqualTo("done\n");
    assertFailsWith(NOT_FOUND, finished.remove()::getStatus);
  }

  @Test
  void containerPruneLeavesUnstartedContainerCreated() {
    PodContainer unstarted = cri.runPod("job").createContainer(sleeper("unstarted"));

    Docker.post("/containers/prune");

    assertHoldsThroughout(
        ofSeconds(1), () -> assertThat(unstarted.getState()).isEqualTo(CONTAINER_CREATED));
    assertThat(catchStatus(unstarted::start).getDescription()).contains(unstarted.id());
    assertThat(unstarted.getState()).isEqualTo(CONTAINER_CREATED);
  }

  @Test
  void forceRemovedContainerIsListedAsExited() {
    PodContainer app =
        cri.runPod("removed").startContainer(shell("app", EXITS_3_ON_SIGTERM)).awaitOutput("up");

    try (Fault _ = docker.injectAlways(Fault.Kind.HANG, "GET /containers/" + app.id() + "/json")) {
      Docker.delete("/containers/" + app.id() + "?force=1");
    }

    assertThat(app.awaitExit().getExitCode()).isEqualTo(137);
    assertThat(app.readStdout()).isEqualTo("up\n");
  }

  @Test
  void dockerRestartReportsExitOfFirstRunAndKillsSecond() {
    PodContainer app =
        cri.runPod("restarted").startContainer(shell("app", EXITS_3_ON_SIGTERM)).awaitOutput("up");
    long startedAt = app.getStatus().getStartedAt();

    // The inspect sees only the second run.
    try (Fault _ = docker.injectAlways(Fault.Kind.HANG, "GET /containers/" + app.id() + "/json")) {
      // The wrapper rejects the second start.
      assertThat(
              Docker.sendRequest("POST", "/containers/" + app.id() + "/restart", "").status()
                  == 204)
          .isEqualTo(!Node.hasWrapper());
    }

    assertThat(app.awaitExit().getExitCode()).isEqualTo(3);
    assertThat(app.getStatus().getStartedAt()).isEqualTo(startedAt);
    await().until(() -> Docker.getContainerPid(app.id()) == 0);
  }

  @Test
  void exitsThatDockerMissesAreReadFromKernel() {
    Pod pod = cri.runPod(PodSpec.named("unnoticed").withPauseContainer());
    PodContainer app = pod.startContainer(sleeper("app"));
    List<Long> pids = List.of(Docker.getContainerPid(app.id()), Docker.getContainerPid(pod.id()));

    // A suspended containerd delivers no exit event, as one that was killed does not.
    try (SuspendedProcess _ = SuspendedProcess.ofContainerd()) {
      pids.forEach(pid -> Shell.run("kill", "-KILL", pid.toString()));
      await(ofSeconds(20))
          .until(() -> app.getState() == CONTAINER_EXITED && pod.getState() == SANDBOX_NOTREADY);
      assertThat(app.getStatus().getReason()).isEqualTo("Unknown");
    }

    await().untilAsserted(() -> assertThat(app.getStatus().getExitCode()).isEqualTo(137));
  }

  @Test
  void podIsReportedAndRemovedAfterContainerdAndItsProcessesAreKilled() {
    Pod pod = cri.runPod(newHostPortPodSpec("killed").withPauseContainer());
    PodContainer app = pod.startContainer(sleeper("app"));

    Shell.run(
        "kill",
        "-KILL",
        "" + SuspendedProcess.readContainerdPid(),
        "" + Docker.getContainerPid(app.id()),
        "" + Docker.getContainerPid(pod.id()));

    await(ofSeconds(20))
        .until(() -> app.getState() == CONTAINER_EXITED && pod.getState() == SANDBOX_NOTREADY);
    pod.stop().remove();
    assertThat(Docker.listContainerIds()).isEmpty();
  }

  @Test
  void oversizedLabelOfForeignContainerBreaksNeitherListNorEvents() {
    Pod pod = cri.runPod("neighbour");
    PodContainer app = pod.startContainer(sleeper("app"));
    docker.drainRequests();
    Map<String, Object> config =
        Map.of("Image", ContainerSpec.BUSYBOX_IMAGE, "Labels", Map.of("k".repeat(50_001), "v"));
    String foreign = Docker.post("/containers/create", Json.write(config)).get("Id").asText();
    try {
      assertThat(app.stop(0).getState()).isEqualTo(CONTAINER_EXITED);
      assertThat(docker.drainRequests()).noneMatch(request -> request.startsWith("GET /events"));
      server.restart();
      assertThat(pod.runAndGetStdout(shell("later", "echo ran").label("k".repeat(50_001), "v")))
          .isEqualTo("ran\n");
    } finally {
      Docker.delete("/containers/" + foreign);
    }
  }

  @Test
  void startContainerAfterPodFilesAreDeletedRecreatesThem() {
    PodContainer app = cri.runPod("lost").createContainer(shell("app", "cat /etc/hostname"));

    Shell.runBash("rm -r /var/lib/dockline/{sandboxes,containers}");

    assertThat(app.start().awaitExit().getExitCode()).isZero();
    assertThat(app.readStdout()).isEqualTo("lost\n");
  }

  @Test
  void stateFilesDeletedUnderRunningPodAreRewritten() {
    Pod pod = cri.runPod(newHostPortPodSpec("lost"));
    PodContainer app = pod.startContainer(sleeper("app"));

    Shell.runBash("rm -r /var/lib/dockline/{sandboxes,containers}");
    docker.closeEventStreams();

    await()
        .until(
            () ->
                Files.exists(Server.STATE_DIRECTORY.resolve("sandboxes/" + pod.id() + "/record"))
                    && Files.exists(
                        Server.STATE_DIRECTORY.resolve("containers/" + app.id() + "/record")));
    await()
        .until(
            () ->
                Files.exists(
                    Server.STATE_DIRECTORY.resolve("sandboxes/" + pod.id() + "/hostname")));
    assertThat(Shell.run("docker", "cp", app.id() + ":/var/www/index.html", "-")).contains("hello");
    server.restart();
    assertOnlyReadyPodServesHttp(pod);
  }
}

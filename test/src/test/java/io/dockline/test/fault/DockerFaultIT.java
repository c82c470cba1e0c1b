package io.dockline.test.fault;

import static io.dockline.api.v1.ContainerState.CONTAINER_EXITED;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_NOTREADY;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_READY;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.dockline.test.fixture.Invariants.assertHoldsThroughout;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Node.scaleTimeout;
import static io.grpc.Status.Code.UNAVAILABLE;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.api.v1.Container;
import io.dockline.api.v1.ContainerState;
import io.dockline.api.v1.ContainerStatus;
import io.dockline.api.v1.ListImagesRequest;
import io.dockline.api.v1.ListMetricDescriptorsRequest;
import io.dockline.api.v1.VersionRequest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Fault;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Shell;
import io.grpc.StatusRuntimeException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Docker is slow, down, hung, replaced by another version, or drops events. */
@Tag("fault")
class DockerFaultIT extends FaultTest {
  private static final Duration DETECTION_TIMEOUT = ofSeconds(15);

  @Test
  void runPodSandboxWithNumericPauseUserCreatesNoProbeContainer() {
    server.restart();
    docker.injectAlways(Fault.Kind.FAIL, "POST /containers/create\\?name=dockline_probe_");

    Pod pod = cri.runPod(PodSpec.named("unprobed").withPauseContainer());

    assertThat(Docker.inspectContainer(pod.id()).at("/Config/User").asText())
        .isEqualTo("65535:65535");
    assertThat(
            catchStatus(() -> pod.createContainer(ContainerSpec.sleeper("probed")))
                .getDescription())
        .contains("injected failure");
  }

  @Test
  void listsWhileDockerIsDownAreCachedOrUnavailableAndRecoverAfterRestart() {
    Pod pod = cri.runPod(newHostPortPodSpec("web"));
    PodContainer app =
        pod.startContainer(shell("app", "echo up; " + ContainerSpec.IDLE_SCRIPT)).awaitOutput("up");

    Docker.stopDaemon();
    awaitRuntimeReady(false);
    assertThat(cri.getCondition("RuntimeReady").getMessage()).containsIgnoringCase("docker");
    assertThat(cri.listSandboxes()).hasSize(1);
    assertThat(cri.listContainers()).hasSize(1);
    assertFailsWith(UNAVAILABLE, () -> cri.runPod(PodSpec.named("rejected").withPauseContainer()));
    assertFailsWith(UNAVAILABLE, app::remove);

    server.kill();
    server.startAndAwaitSocket();
    assertThat(cri.getCondition("RuntimeReady").getStatus()).isFalse();
    // Kubelet requests these only once, at its start.
    assertThat(
            cri.getRuntimeService()
                .listMetricDescriptors(ListMetricDescriptorsRequest.getDefaultInstance())
                .getDescriptorsList())
        .isNotEmpty();
    assertFailsWith(UNAVAILABLE, cri::listSandboxes);
    assertFailsWith(UNAVAILABLE, cri::listContainers);
    assertFailsWith(UNAVAILABLE, pod::getStatus);
    assertFailsWith(UNAVAILABLE, cri.getPod("f".repeat(64))::stop);

    Docker.startDaemon();
    awaitRuntimeReady(true);
    assertThat(pod.getState())
        .isEqualTo(pod.hasPauseContainer() ? SANDBOX_NOTREADY : SANDBOX_READY);
    assertThat(app.getStatus().getReason()).isEqualTo("Completed");
    pod.stop();
    assertOnlyReadyPodServesHttp(cri.runPod(newHostPortPodSpec("again")));
  }

  @Test
  void readsWhileDockerHangsSucceedAndRuntimeIsNotReady() {
    Pod pod = cri.runPod(newHostPortPodSpec("web"));
    PodContainer app = pod.startContainer(sleeper("app"));

    try (Fault _ = docker.injectAlways(Fault.Kind.HANG, "")) {
      docker.filterEvents(_ -> "");
      awaitRuntimeReady(false);
      assertThat(pod.getState()).isEqualTo(SANDBOX_READY);
      assertThat(cri.listContainers()).extracting(Container::getId).containsExactly(app.id());
      Docker.post("/containers/" + app.id() + "/kill");
    }

    awaitRuntimeReady(true);
    assertThat(app.awaitExit().getExitCode()).isEqualTo(137);
    assertOnlyReadyPodServesHttp(pod);
  }

  @Test
  void reconnectToDifferentEngineRenegotiatesApiVersion() {
    server.ensureRunningWith();
    cri.ensureImage(ContainerSpec.BUSYBOX_IMAGE);
    Docker.stopDaemon();
    String flags = "--data-root=/var/lib/docker/older --exec-root=/run/docker-older";
    Shell.run("env", "ENGINE=20", "DOCKERD_FLAGS=" + flags, "node-docker", "start");
    try {
      awaitEngineVersion(20);
      Pod pod = cri.runPod(PodSpec.named("older").withPauseContainer());
      assertThat(pod.runAndGetStdout(shell("app", "echo ok"))).isEqualTo("ok\n");
      assertThat(
              cri.getImageService()
                  .listImages(ListImagesRequest.getDefaultInstance())
                  .getImagesList())
          .hasSize(2)
          .allMatch(image -> image.getSize() > 0 && image.getId().startsWith("sha256:"));
      pod.remove();
    } finally {
      Docker.stopDaemon();
      Docker.startDaemon();
    }

    awaitEngineVersion(Node.getEngineMajorVersion());
    assertOnlyReadyPodServesHttp(cri.runPod(newHostPortPodSpec("newer")));
  }

  @Test
  void exitIsDetectedWhenEventIsDroppedOrLacksLegacyFieldsOrStreamCloses() {
    Pod pod = cri.runPod("lost-events");
    Map<String, Runnable> faults =
        Map.of(
            "dropped", () -> docker.filterEvents(_ -> ""),
            "cut", docker::closeEventStreams,
            // Docker API 1.52 omits these legacy event fields.
            "no-legacy-fields",
                () ->
                    docker.filterEvents(
                        e ->
                            ((ObjectNode) Json.parse(e)).remove(List.of("status", "id", "from"))
                                + "\n"));

    faults.forEach(
        (name, fault) -> {
          PodContainer app = pod.startContainer(sleeper(name));
          fault.run();
          Docker.post("/containers/" + app.id() + "/kill");
          await(DETECTION_TIMEOUT).alias(name).until(app::getState, CONTAINER_EXITED::equals);
          assertThat(app.getStatus().getExitCode()).isEqualTo(137);
          docker.clearFaults();
        });
  }

  @Test
  void hungInspectDelaysOnlyItsOwnContainer() {
    Pod pod = cri.runPod("hung");
    PodContainer hung = pod.startContainer(sleeper("hung"));
    PodContainer other = pod.startContainer(sleeper("other"));
    ContainerStatus statusBeforeKill = hung.getStatus();

    try (Fault inspect =
        docker.injectAlways(Fault.Kind.HANG, "GET /containers/" + hung.id() + "/json")) {
      Docker.post("/containers/" + hung.id() + "/kill");
      inspect.awaitHit();
      assertThat(hung.getStatus().getStartedAt()).isEqualTo(statusBeforeKill.getStartedAt());
      docker.filterEvents(_ -> "");
      Docker.post("/containers/" + other.id() + "/kill");
      await(DETECTION_TIMEOUT).until(other::getState, CONTAINER_EXITED::equals);

      server.restart();

      assertThat(hung.getStatus().getStartedAt()).isEqualTo(statusBeforeKill.getStartedAt());
      assertThat(cri.listContainers()).hasSize(2);
      assertThat(pod.runAndGetStdout(shell("later", "echo ok"))).isEqualTo("ok\n");
    }

    assertThat(hung.awaitExit().getExitCode()).isEqualTo(137);
  }

  @Test
  void staleInspectAfterRemoveContainerDoesNotRestoreContainer() {
    PodContainer app = cri.runPod("stale").startContainer(sleeper("app"));

    try (Fault inspect =
        docker.injectOnce(
            Fault.Kind.HANG_BEFORE_RESPONSE, "GET /containers/" + app.id() + "/json")) {
      Docker.post("/containers/" + app.id() + "/kill");
      inspect.awaitHit();
      app.withClient(cri.withDeadline(scaleTimeout(ofSeconds(20)))).remove();
    }

    assertHoldsThroughout(ofSeconds(1), () -> assertThat(cri.listContainers()).isEmpty());
  }

  @Test
  void removeContainerFailureLeavesDeadContainerExitedAndIsRetryable() {
    Pod pod = cri.runPod("dead");
    PodContainer started = pod.startContainer(sleeper("started"));
    PodContainer unstarted = pod.createContainer(sleeper("unstarted"));
    // Docker marks a container dead when it cannot delete its directory.
    String containersDirectory = "/var/lib/docker/containers";
    Shell.run("mount", "--bind", "-o", "ro", containersDirectory, containersDirectory);
    try {
      assertThat(catchStatus(started::remove).getDescription()).contains("read-only file system");
      assertThat(catchStatus(unstarted::remove).getDescription()).contains("read-only file system");
      assertThat(Docker.inspectContainer(started.id()).at("/State/Status").asText())
          .isEqualTo("dead");
      assertThat(started.getState()).isEqualTo(CONTAINER_EXITED);
      assertThat(cri.listContainers())
          .extracting(Container::getState)
          .containsExactly(CONTAINER_EXITED, CONTAINER_EXITED);
    } finally {
      Shell.run("umount", containersDirectory);
    }

    started.remove();
    unstarted.remove();
    assertThat(Docker.listContainerIds()).containsExactly(pod.listDockerIds());
  }

  @Test
  void dockerHangDuringResyncAfterReconnectMakesRuntimeNotReady() {
    try (Fault list = docker.injectAlways(Fault.Kind.HANG, "GET /containers/json")) {
      docker.closeEventStreams();
      list.awaitHit();
      docker.injectAlways(Fault.Kind.HANG, "");
      awaitRuntimeReady(false);
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void teardownAfterPowerLossSucceedsWhenInspectFails(boolean recordsLost) {
    Pod pod = cri.runPod(newHostPortPodSpec("broken"));
    PodContainer started = pod.startContainer(sleeper("started"));
    PodContainer unstarted = pod.createContainer(sleeper("unstarted"));
    server.kill();
    Docker.post("/containers/" + started.id() + "/kill");
    if (pod.hasPauseContainer()) {
      Docker.post("/containers/" + pod.id() + "/kill");
    } else {
      Shell.run("umount", "/run/dockline/sandboxes/" + pod.id() + "/uts");
    }
    if (recordsLost) {
      Shell.runBash("truncate -s 0 /var/lib/dockline/*/*/record");
    }
    docker.injectAlways(Fault.Kind.FAIL, "GET /containers/\\w+/json");
    server.start();

    assertThat(pod.getState()).isEqualTo(SANDBOX_NOTREADY);
    assertThat(started.getStatus().getExitCode()).isEqualTo(137);
    assertThat(unstarted.getState()).isEqualTo(ContainerState.CONTAINER_CREATED);
    pod.stop().remove();
    LeakDetector.assertNoLeaks();
  }

  private void awaitRuntimeReady(boolean ready) {
    await(DETECTION_TIMEOUT).until(() -> cri.getCondition("RuntimeReady").getStatus() == ready);
  }

  private void awaitEngineVersion(int majorVersion) {
    await()
        .ignoreException(StatusRuntimeException.class)
        .until(
            () ->
                cri.getRuntimeService()
                    .version(VersionRequest.getDefaultInstance())
                    .getRuntimeVersion(),
            version -> version.startsWith(majorVersion + "."));
    awaitRuntimeReady(true);
  }
}

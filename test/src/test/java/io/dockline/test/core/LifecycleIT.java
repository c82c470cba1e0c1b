package io.dockline.test.core;

import static io.dockline.api.v1.ContainerState.CONTAINER_CREATED;
import static io.dockline.api.v1.ContainerState.CONTAINER_EXITED;
import static io.dockline.api.v1.ContainerState.CONTAINER_RUNNING;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_NOTREADY;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.scaleTimeout;
import static io.grpc.Status.Code.FAILED_PRECONDITION;
import static io.grpc.Status.Code.NOT_FOUND;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ContainerStatus;
import io.dockline.test.fixture.Cluster;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import java.util.List;
import java.util.Set;
import java.util.function.Supplier;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The pod lifecycle, including repeated and out-of-order calls. */
@Tag("socket")
class LifecycleIT extends NodeTest {
  private static final String UNKNOWN_ID = "0123456789abcdef".repeat(4);

  @Test
  @Tag("vm")
  void podLifecycleOverV1ServesTrafficAndLeaksNothing() {
    verifyPodLifecycle(cri);
  }

  @Test
  void podLifecycleOverV1alpha2ServesTrafficAndLeaksNothing() {
    verifyPodLifecycle(cri.withApiVersion(CriClient.ApiVersion.V1ALPHA2));
  }

  private static void verifyPodLifecycle(CriClient client) {
    Pod pod = client.runPod(PodSpec.named("web").hostPort(8080, 80));
    PodContainer web =
        pod.createContainer(
            shell("web", "httpd -h /var/www; echo up; " + ContainerSpec.IDLE_SCRIPT));
    assertThat(web.getState()).isEqualTo(CONTAINER_CREATED);

    assertThat(web.start().getState()).isEqualTo(CONTAINER_RUNNING);
    web.awaitOutput("up");
    Http.awaitIndexPage(pod.getIp(), 80);
    Http.awaitIndexPage(Cluster.NODE_IP, 8080);
    assertThat(web.runScript("hostname")).isEqualTo("web\n");
    // Positive control: the leak check detects each kind of resource while it exists.
    assertThat(LeakDetector.findLeaks())
        .extracting(leak -> leak.split(" ")[0])
        .contains(
            "container",
            "address",
            "rule",
            "link",
            "namespace",
            "mount",
            "cgroup",
            "process",
            "file");

    assertThat(web.stop(scaleTimeout(ofSeconds(10)).toSeconds()).getStatus().getReason())
        .isEqualTo("Completed");
    assertThat(pod.stop().getState()).isEqualTo(SANDBOX_NOTREADY);
    web.remove();
    pod.remove();
    assertThat(client.listSandboxes()).isEmpty();
    assertThat(client.listContainers()).isEmpty();
    LeakDetector.assertNoLeaks();
  }

  @Test
  void listAndStatusReturnSameStateInBothApiVersions() {
    CriClient v1alpha2 = cri.withApiVersion(CriClient.ApiVersion.V1ALPHA2);
    Pod pod = v1alpha2.runPod("shared");
    PodContainer app = pod.withClient(cri).startContainer(sleeper("app"));

    assertThat(v1alpha2.listSandboxes()).hasSize(1).isEqualTo(cri.listSandboxes());
    assertThat(v1alpha2.listContainers()).hasSize(1).isEqualTo(cri.listContainers());
    assertThat(app.withClient(v1alpha2).getStatus()).isEqualTo(app.getStatus());
  }

  @Test
  void stopAndRemoveAreIdempotent() {
    Pod pod = cri.runPod("twice");
    PodContainer app = pod.startContainer(sleeper("app"));
    PodContainer unstarted = pod.createContainer(sleeper("unstarted"));

    ContainerStatus stopped = app.stop(0).getStatus();
    assertThat(app.stop(0).getStatus()).isEqualTo(stopped);
    app.remove().remove().stop(0);
    unstarted.stop(0).remove();
    pod.stop().stop().remove().remove().stop();

    assertFailsWith(NOT_FOUND, app::getStatus, app.id().substring(0, 12));
    assertFailsWith(NOT_FOUND, pod::getStatus, pod.id().substring(0, 12));
  }

  @ParameterizedTest
  @EnumSource
  void unknownIdSucceedsForStopAndRemoveAndIsNotFoundOtherwise(CriClient.ApiVersion api) {
    PodContainer container = cri.withApiVersion(api).getContainer(UNKNOWN_ID).stop(0).remove();
    Pod pod = cri.withApiVersion(api).getPod(UNKNOWN_ID).stop().remove();

    assertFailsWith(NOT_FOUND, container::getStatus);
    assertFailsWith(NOT_FOUND, container::start);
    assertFailsWith(NOT_FOUND, pod::getStatus);
    Pod configured =
        new Pod(cri.withApiVersion(api), UNKNOWN_ID, PodSpec.named("x").buildRequest().getConfig());
    assertFailsWith(NOT_FOUND, () -> configured.createContainer(sleeper("app")));
  }

  @Test
  void stopPodSandboxStopsContainersAndReleasesAddress() {
    Pod pod = cri.runPod("stopped");
    PodContainer app = pod.startContainer(shell("app", "sleep 1000"));
    PodContainer unstarted = pod.createContainer(sleeper("unstarted"));

    pod.stop();

    assertThat(app.getState()).isEqualTo(CONTAINER_EXITED);
    assertThat(Docker.getContainerPid(app.id())).isZero();
    assertThat(LeakDetector.listLeasedAddresses()).isEmpty();
    assertThat(pod.getIp()).isEmpty();
    assertFailsWith(FAILED_PRECONDITION, unstarted::start);
    assertFailsWith(FAILED_PRECONDITION, () -> pod.createContainer(sleeper("late")));
  }

  @Test
  void removePodSandboxWhileRunningRemovesAllResources() {
    Pod pod = cri.runPod(PodSpec.named("removed").hostPort(8080, 80));
    pod.startContainer(shell("app", "sleep 1000"));
    pod.createContainer(sleeper("unstarted"));

    pod.remove();

    assertThat(cri.listContainers()).isEmpty();
    LeakDetector.assertNoLeaks();
  }

  @Test
  void removeContainerAcceptsRunningAndStartContainerRejectsExited() {
    Pod pod = cri.runPod("once");
    PodContainer running = pod.startContainer(shell("running", "sleep 1000"));
    PodContainer finished = pod.startContainer(shell("done", "true"));
    ContainerStatus exited = finished.awaitExit();

    running.remove();

    assertThat(Docker.listContainerIds()).containsExactlyInAnyOrder(pod.listDockerIds(finished));
    assertFailsWith(FAILED_PRECONDITION, finished::start);
    assertThat(finished.getStatus()).isEqualTo(exited);
  }

  @Test
  void listAndStatusAfterCrashAreUnchangedAndTeardownSucceeds() {
    Pod web = cri.runPod(PodSpec.named("web").hostPort(8080, 80).annotation("note", "kept"));
    Pod host = cri.runPod(PodSpec.named("host").hostNetwork());
    Pod stopped = cri.runPod("stopped").stop();
    PodContainer running =
        web.startContainer(ContainerSpec.webServer("web", 80).resources(r -> r.setCpuShares(512)));
    PodContainer created =
        web.createContainer(sleeper("created").mount(Node.createTempDirectory("kept"), "/data"));
    PodContainer exited = host.startContainer(shell("exited", "exit 7"));
    exited.awaitExit();
    Supplier<List<Object>> snapshot =
        () ->
            List.of(
                Set.copyOf(cri.listSandboxes()),
                Set.copyOf(cri.listContainers()),
                List.of(web.getStatus(), host.getStatus(), stopped.getStatus()),
                List.of(running.getStatus(), created.getStatus(), exited.getStatus()));
    List<Object> before = snapshot.get();

    server.restart();

    assertThat(snapshot.get()).isEqualTo(before);
    Http.awaitIndexPage(web.getIp(), 80);
    assertThat(created.start().runScript("wget -qO- 127.0.0.1")).isEqualTo(Http.INDEX_PAGE);
    cri.removeAllPods();
    LeakDetector.assertNoLeaks();
  }
}

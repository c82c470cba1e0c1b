package io.dockline.test.fault;

import static io.dockline.api.v1.ContainerState.CONTAINER_CREATED;
import static io.dockline.api.v1.ContainerState.CONTAINER_RUNNING;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_NOTREADY;
import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.await;
import static io.grpc.Status.Code.NOT_FOUND;
import static java.nio.charset.StandardCharsets.US_ASCII;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.Container;
import io.dockline.api.v1.PodSandbox;
import io.dockline.api.v1.PodSandboxStatusRequest;
import io.dockline.test.fixture.Cluster;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Fault;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import java.io.IOException;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** SIGKILL of the server affects no running pod, and interrupted RPCs can be retried or undone. */
@Tag("fault")
class CrashIT extends FaultTest {
  @Test
  void containerStatusAfterExitDuringDowntimeReportsExitCode() throws IOException {
    Path gate = Node.createTempDirectory("gate");
    Pod pod = cri.runPod(newHostPortPodSpec("web"));
    String address = pod.getIp();
    PodContainer web = pod.startContainer(ContainerSpec.webServer("web", 80));
    PodContainer job =
        pod.startContainer(
            shell("job", "until test -e /gate/open; do sleep 0.1; done; echo done; exit 9")
                .mount(gate, "/gate"));
    PodContainer removed = pod.startContainer(sleeper("removed"));

    server.kill();
    Files.createFile(gate.resolve("open"));
    Docker.post("/containers/" + job.id() + "/wait");
    Docker.delete("/containers/" + removed.id() + "?force=1");
    Http.awaitIndexPage(Cluster.NODE_IP, 8080);
    server.start();

    assertThat(pod.getIp()).isEqualTo(address);
    assertThat(cri.listContainers())
        .filteredOn(container -> container.getState() == CONTAINER_RUNNING)
        .extracting(Container::getId)
        .containsExactly(web.id());
    assertThat(removed.getStatus().getReason()).isEqualTo("Unknown");
    assertThat(job.getStatus().getExitCode()).isEqualTo(9);
    assertThat(job.readStdout()).isEqualTo("done\n");
  }

  @ParameterizedTest
  @ValueSource(strings = {CREATE_REQUEST, START_REQUEST})
  void runPodSandboxCrashBeforeDockerResponseLeavesSandboxNotReady(String request) {
    PodSpec spec = newHostPortPodSpec("interrupted").withPauseContainer();

    crashServerDuring(
        () -> cri.runPod(spec), docker.injectOnce(Fault.Kind.HANG_BEFORE_RESPONSE, request));

    assertThat(cri.listSandboxes())
        .extracting(PodSandbox::getState)
        .containsExactly(SANDBOX_NOTREADY);
    assertOnlyReadyPodServesHttp(cri.runPod(spec));
  }

  @ParameterizedTest
  @ValueSource(strings = {"bridge.ADD.before", "bridge.ADD.after", "portmap.ADD.after"})
  void runPodSandboxCrashDuringCniAddLeavesSandboxNotReady(String step) {
    PodSpec spec = newHostPortPodSpec("interrupted");
    try (FaultInjectingPlugins.Rule stall = plugins.injectStall(step, "*")) {
      runInBackground(() -> cri.runPod(spec));
      stall.awaitHit();
      server.kill();
    }
    await().until(() -> !plugins.isRunning());
    server.start();

    assertThat(cri.listSandboxes())
        .extracting(PodSandbox::getState)
        .containsExactly(SANDBOX_NOTREADY);
    cri.getPod(cri.listSandboxes().getFirst().getId()).stop();
    assertOnlyReadyPodServesHttp(cri.runPod(spec.attempt(1)));
  }

  @Test
  void orphanedPluginAfterCrashCannotRecreateNetworkRules() {
    try (FaultInjectingPlugins.Rule stall = plugins.injectStall("portmap.ADD.before", "*")) {
      runInBackground(() -> cri.runPod(newHostPortPodSpec("orphaned")));
      stall.awaitHit();
      server.restart();
      cri.removeAllPods();
    }
    await().until(() -> !plugins.isRunning());

    assertThat(LeakDetector.listPodNatRules()).isEmpty();
  }

  @Test
  void stopPodSandboxAfterCrashDuringCniDelReleasesNetwork() {
    Pod pod = cri.runPod(newHostPortPodSpec("stopping"));
    try (FaultInjectingPlugins.Rule stall = plugins.injectStall("bridge.DEL.before", "*")) {
      runInBackground(pod::stop);
      stall.awaitHit();
      server.kill();
      server.start();
      assertThat(pod.getState()).isEqualTo(SANDBOX_NOTREADY);
    }

    pod.stop();

    assertThat(LeakDetector.listLeasedAddresses()).isEmpty();
    assertThat(LeakDetector.listPodNatRules()).isEmpty();
  }

  @Test
  void containerRpcsRetriedAfterCrashSucceed() {
    Pod pod = cri.runPod(PodSpec.named("interrupted").withPauseContainer());
    ContainerSpec spec = shell("app", "echo once; exec sleep 1000");
    cri.ensureImage(ContainerSpec.BUSYBOX_IMAGE);

    crashServerDuring(
        () -> pod.createContainer(spec),
        docker.injectOnce(Fault.Kind.HANG_BEFORE_RESPONSE, CREATE_REQUEST));
    PodContainer app = pod.createContainer(spec);
    assertThat(Docker.listContainerIds()).containsExactlyInAnyOrder(pod.listDockerIds(app));

    crashServerDuring(
        app::start, docker.injectOnce(Fault.Kind.HANG_BEFORE_RESPONSE, START_REQUEST));
    assertThat(app.getState()).isEqualTo(CONTAINER_RUNNING);
    assertThat(app.awaitOutput("once").readStdout()).isEqualTo("once\n");

    crashServerDuring(
        () -> app.stop(0),
        docker.injectOnce(Fault.Kind.HANG_BEFORE_RESPONSE, "POST /containers/\\w+/(stop|kill)"));
    assertThat(app.stop(0).getStatus().getExitCode()).isEqualTo(137);

    crashServerDuring(
        app::remove, docker.injectOnce(Fault.Kind.HANG_BEFORE_RESPONSE, "DELETE /containers/"));
    assertFailsWith(NOT_FOUND, app.remove()::getStatus);

    crashServerDuring(
        pod::remove, docker.injectOnce(Fault.Kind.HANG_BEFORE_RESPONSE, "DELETE /containers/"));
    assertFailsWith(NOT_FOUND, pod.remove()::getStatus);
  }

  @Test
  void startContainerAfterDockerCancelledEarlierStartSucceeds() throws IOException {
    PodContainer job = cri.runPod("cancelled").createContainer(shell("job", "echo ran"));
    cancelDockerStart(job.id());

    server.restart();

    assertThat(job.getState()).isEqualTo(CONTAINER_CREATED);
    assertThat(job.start().awaitExit().getExitCode()).isZero();
    assertThat(job.readStdout()).isEqualTo("ran\n");
    assertThat(job.getStatus().getMessage()).isEmpty();
  }

  /**
   * Sends a start request to Docker and disconnects, as a crashing server does. Docker cancels the
   * start only if it detects the disconnect before it creates the task. An unread archive download
   * holds the container's lock, and so blocks the start until then.
   */
  private static void cancelDockerStart(String containerId) throws IOException {
    String path = "/containers/" + containerId;
    try (SocketChannel download = SocketChannel.open(UnixDomainSocketAddress.of(Docker.SOCKET))) {
      download.write(US_ASCII.encode("GET " + path + "/archive?path=/ HTTP/1.0\r\n\r\n"));
      assertThat(Channels.newInputStream(download).readNBytes(12)).asString().endsWith(" 200");
      Docker.sendAndDisconnect("POST", path + "/start");
      // After this round trip Docker has accepted the earlier connection and polled its EOF.
      Docker.get("/version");
    }
    await()
        .untilAsserted(
            () ->
                assertThat(Docker.inspectContainer(containerId).at("/State/Error").asText())
                    .endsWith("context canceled"));
  }

  @ParameterizedTest
  @CsvSource({"POST, /kill", "DELETE, ?force=1", "POST, /restart?t=0"})
  void stopPodSandboxAfterPauseContainerLossDuringDowntimeReleasesNetwork(
      String method, String action) {
    Pod pod = cri.runPod(newHostPortPodSpec("lost").withPauseContainer());

    server.kill();
    // The wrapper rejects the second half of a restart.
    assertThat(Docker.sendRequest(method, "/containers/" + pod.id() + action, "").status())
        .isEqualTo(Node.hasWrapper() && action.contains("restart") ? 500 : 204);
    server.start();

    assertThat(pod.getState()).isEqualTo(SANDBOX_NOTREADY);
    pod.stop();
    assertThat(LeakDetector.listLeasedAddresses()).isEmpty();
    assertThat(LeakDetector.listPodNatRules()).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void stopPodSandboxReturnsAfterPauseProcessExits(boolean frozen) {
    Pod pod = cri.runPod(newHostPortPodSpec("stopped").withPauseContainer());
    long pausePid = Docker.getContainerPid(pod.id());
    assertThat(getReportedPid(pod)).isEqualTo(pausePid);
    if (frozen) {
      Docker.post("/containers/" + pod.id() + "/pause");
    }

    pod.stop();

    assertThat(Path.of("/proc/" + pausePid)).doesNotExist();
    assertThat(getReportedPid(pod)).isZero();
    server.restart();
    assertThat(pod.getState()).isEqualTo(SANDBOX_NOTREADY);
  }

  /** Returns {@code pid} from the verbose PodSandboxStatus. Throws if the key is missing. */
  private long getReportedPid(Pod pod) {
    PodSandboxStatusRequest request =
        PodSandboxStatusRequest.newBuilder().setPodSandboxId(pod.id()).setVerbose(true).build();
    String info = cri.getRuntimeService().podSandboxStatus(request).getInfoOrThrow("info");
    return Long.parseLong(Json.parse(info).required("pid").asText());
  }

  @Test
  void pauseContainerRestartWithDroppedEventsMakesSandboxNotReady() {
    Pod pod = cri.runPod(newHostPortPodSpec("restarted").withPauseContainer());
    docker.filterEvents(_ -> "");

    Docker.sendRequest("POST", "/containers/" + pod.id() + "/restart?t=0", "");

    pod.awaitState(SANDBOX_NOTREADY);
    server.restart();
    assertThat(pod.getState()).isEqualTo(SANDBOX_NOTREADY);
  }
}

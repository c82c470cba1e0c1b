package io.dockline.test.adopt;

import static io.dockline.api.v1.ContainerState.CONTAINER_RUNNING;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_NOTREADY;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_READY;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Invariants.assertHoldsThroughout;
import static io.dockline.test.fixture.Node.await;
import static io.grpc.Status.Code.DEADLINE_EXCEEDED;
import static io.grpc.Status.Code.FAILED_PRECONDITION;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.entry;

import io.dockline.api.v1.ContainerStatsRequest;
import io.dockline.api.v1.ContainerStatus;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.PodIP;
import io.dockline.api.v1.PodSandbox;
import io.dockline.api.v1.PodSandboxStatus;
import io.dockline.api.v1.PortForwardRequest;
import io.dockline.api.v1.ReopenContainerLogRequest;
import io.dockline.streaming.client.SpdyClient;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.DockerProxy;
import io.dockline.test.fixture.Fault;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.net.InetAddress;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Adoption of pods that were created as cri-dockerd creates them. */
@Tag("latest")
class AdoptionIT extends NodeTest {
  private static final String WEB_SCRIPT =
      "echo old; httpd -p 80 -h /var/www; " + ContainerSpec.IDLE_SCRIPT;

  /** Every cri-dockerd flag, in the syntaxes that systemd units use. */
  private static final String UNIT_FLAGS =
      """
      --container-runtime-endpoint unix:///var/run/dockline.sock --network-plugin=cni
      --docker-endpoint=unix:///var/run/docker.sock --cni-bin-dir=/opt/cni/bin,/usr/lib/cni
      --cni-conf-dir /etc/cni/net.d --cni-cache-dir=/var/lib/cni/cache --pod-cidr=10.88.0.0/16
      --ipv6-dual-stack --hairpin-mode=hairpin-veth --network-plugin-mtu=1460 --runtime-cgroups=
      --pod-infra-container-image=registry.k8s.io/pause:3.10 --streaming-bind-addr=::1
      --image-pull-progress-deadline=1m30s --runtime-request-timeout=2m0s --log-level info
      --cri-dockerd-root-directory=/var/lib/cri-dockerd
      """;

  private CriDockerdSimulator criDockerd;

  @BeforeEach
  void pullImages() {
    criDockerd = new CriDockerdSimulator(cri);
  }

  @Test
  void adoptedRunningPodSupportsAllRpcsAndLeaksNothing() throws IOException {
    server.kill();
    Pod pod =
        criDockerd.startSandbox(
            PodSpec.named("web")
                .attempt(1)
                .label("app", "shop")
                .annotation("note", "value")
                .with(config -> config.getDnsConfigBuilder().addServers("10.96.0.10")),
            "none");
    String address = criDockerd.attachNetwork(pod);
    PodContainer web = criDockerd.startContainer(pod, "web", WEB_SCRIPT);
    PodContainer finished = criDockerd.startContainer(pod, "init", "exit 3");
    long pid = Docker.getContainerPid(web.id());
    server.setFlags(UNIT_FLAGS.strip().split("\\s+")).start();
    assertThat(server.readLog())
        .contains("--hairpin-mode", "--network-plugin-mtu", "--ipv6-dual-stack");

    PodSandboxStatus sandbox = pod.getStatus();
    assertThat(sandbox.getState()).isEqualTo(SANDBOX_READY);
    assertThat(sandbox.getMetadata()).isEqualTo(pod.config().getMetadata());
    assertThat(sandbox.getLabelsMap())
        .containsAllEntriesOf(pod.config().getLabelsMap())
        .doesNotContainKeys(
            "io.kubernetes.docker.type", "io.kubernetes.container.name", "annotation.note");
    assertThat(sandbox.getAnnotationsMap()).containsOnly(entry("note", "value"));
    assertThat(sandbox.getNetwork().getIp()).isEqualTo(address);
    assertThat(sandbox.getNetwork().getAdditionalIpsList()).isEmpty();
    assertThat(finished.awaitExit().getExitCode()).isEqualTo(3);
    assertContainerStatus(pod, web.getStatus());
    assertContainerRpcsSucceed(web);

    PodContainer newContainer =
        pod.startContainer(ContainerSpec.shell("new", "echo new; " + ContainerSpec.IDLE_SCRIPT))
            .awaitOutput("new");
    Http.awaitIndexPage("127.0.0.1", CriDockerdSimulator.HOST_PORT);
    assertPortForwardSucceeds(pod);
    assertThat(
            newContainer.runScript(
                "wget -qO- http://" + address + "; hostname; cat /etc/resolv.conf"))
        .isEqualTo("hello\nweb\nnameserver 10.96.0.10\n");

    server.restart();
    assertThat(pod.getIp()).isEqualTo(address);
    assertThat(Docker.getContainerPid(web.id())).isEqualTo(pid);
    pod.stop();
    assertThat(LeakDetector.listLeasedAddresses()).isEmpty();
    assertThat(LeakDetector.listPodNatRules()).isEmpty();
    pod.remove();
    assertNoLeaksOrCheckpoints();
    assertThat(CriDockerdSimulator.getLogPath(pod, "web").getParent()).isEmptyDirectory();
  }

  private static void assertContainerStatus(Pod pod, ContainerStatus web) {
    assertThat(web.getState()).isEqualTo(CONTAINER_RUNNING);
    assertThat(web.getMetadata().getName()).isEqualTo("web");
    assertThat(web.getMetadata().getAttempt()).isEqualTo(2);
    assertThat(web.getCreatedAt()).isBetween(pod.getStatus().getCreatedAt(), web.getStartedAt());
    assertThat(web.getLabelsMap())
        .containsKeys("io.kubernetes.pod.uid", "io.kubernetes.container.name")
        .doesNotContainKeys("io.kubernetes.sandbox.id", "io.kubernetes.container.logpath");
    assertThat(web.getAnnotationsMap())
        .containsOnly(entry("io.kubernetes.container.hash", "c0ffee"));
    assertThat(web.getImage().getImage()).contains("busybox");
    assertThat(web.getMountsList())
        .singleElement()
        .matches(mount -> mount.getContainerPath().equals("/mounted") && mount.getReadonly());
    assertThat(web.getResources().getLinux().getMemoryLimitInBytes()).isEqualTo(64 << 20);
    assertThat(web.getLogPath()).isEqualTo(CriDockerdSimulator.getLogPath(pod, "web").toString());
  }

  private void assertContainerRpcsSucceed(PodContainer web) {
    assertThat(web.runScript("echo exec")).isEqualTo("exec\n");
    ContainerStatsRequest stats =
        ContainerStatsRequest.newBuilder().setContainerId(web.id()).build();
    assertThat(
            cri.getRuntimeService()
                .containerStats(stats)
                .getStats()
                .getCpu()
                .getUsageCoreNanoSeconds()
                .getValue())
        .isPositive();
    web.updateResources(limits -> limits.setMemoryLimitInBytes(128 << 20));
    await()
        .until(
            () -> Docker.inspectContainer(web.id()).at("/HostConfig/Memory").asLong() == 128 << 20);
    assertThat(web.getStatus().getResources().getLinux().getCpuShares()).isEqualTo(102);
    ReopenContainerLogRequest reopen =
        ReopenContainerLogRequest.newBuilder().setContainerId(web.id()).build();
    assertFailsWith(
        FAILED_PRECONDITION, () -> cri.getRuntimeService().reopenContainerLog(reopen), "adopted");
    awaitJsonLog(web.getLogPath(), "old\n");
  }

  private void assertPortForwardSucceeds(Pod pod) throws IOException {
    PortForwardRequest request = PortForwardRequest.newBuilder().setPodSandboxId(pod.id()).build();
    String url = cri.getRuntimeService().portForward(request).getUrl();
    assertThat(InetAddress.getByName(URI.create(url).getHost()))
        .isEqualTo(InetAddress.ofLiteral("::1"));
    try (SpdyClient client = SpdyClient.connect(url, "portforward.k8s.io")) {
      SpdyClient.SpdyStream data = client.forwardPort(80).data();
      data.write("GET / HTTP/1.0\r\n\r\n");
      assertThat(data.awaitText()).endsWith(Http.INDEX_PAGE);
    }
  }

  @Test
  void sandboxAdoptedBeforeCniAddBecomesReadyAndReleasesCheckpointedPort() {
    Pod pod = criDockerd.createSandbox(PodSpec.named("late"), "none");
    awaitListed(pod);
    Docker.post("/containers/" + pod.id() + "/start");
    assertThat(pod.getState()).isEqualTo(SANDBOX_NOTREADY);
    String address = criDockerd.attachNetwork(pod);
    pod.awaitState(SANDBOX_READY);
    assertThat(pod.getIp()).isEqualTo(address);

    Shell.runBash("rm " + CriDockerdSimulator.CNI_CACHE + "/*" + pod.id() + "*");
    assertThat(LeakDetector.listPodNatRules()).isNotEmpty();
    pod.remove();
    assertNoLeaksOrCheckpoints();
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void startupWithOrphanedCheckpointReleasesNetwork(boolean hasCniCache) {
    server.kill();
    Pod pod = criDockerd.startSandbox(PodSpec.named("lost"), "none");
    criDockerd.attachNetwork(pod);
    Docker.delete("/containers/" + pod.id() + "?force=1");
    if (!hasCniCache) {
      Shell.runBash("rm " + CriDockerdSimulator.CNI_CACHE + "/*" + pod.id() + "*");
    }
    assertThat(LeakDetector.listLeasedAddresses()).isNotEmpty();
    assertThat(LeakDetector.listPodNatRules()).isNotEmpty();
    server.start();

    await().until(() -> Files.notExists(CriDockerdSimulator.CHECKPOINTS.resolve(pod.id())));
    assertNoLeaksOrCheckpoints();
  }

  /** This engine has no container with that ID, which appears only in a process's cgroup path. */
  @Test
  void startupRetainsCheckpointOfPodOnAnotherEngine() throws IOException {
    server.kill();
    String foreignId = "f".repeat(64);
    String checkpoint = "{\"data\": {\"host_network\": true}}";
    Pod holder =
        criDockerd.startSandbox(
            PodSpec.named("holder").hostNetwork().cgroupParent(Node.getCgroupParent(foreignId)),
            "host");
    Path foreignCheckpoint =
        Files.writeString(CriDockerdSimulator.CHECKPOINTS.resolve(foreignId), checkpoint);
    Path orphanedCheckpoint =
        Files.writeString(CriDockerdSimulator.CHECKPOINTS.resolve("e".repeat(64)), checkpoint);
    server.start();

    await().until(() -> Files.notExists(orphanedCheckpoint));
    assertHoldsThroughout(ofSeconds(1), () -> assertThat(foreignCheckpoint).exists());
    holder.remove();
    server.restart();
    await().until(() -> Files.notExists(foreignCheckpoint));
  }

  @Test
  void podSandboxStatusReportsLiveNetworkState() throws IOException {
    server.kill();
    Pod host = criDockerd.startSandbox(PodSpec.named("host").hostNetwork(), "host");
    Pod restarted = criDockerd.startSandbox(PodSpec.named("restarted"), "none");
    criDockerd.attachNetwork(restarted);
    Docker.post("/containers/" + restarted.id() + "/restart?t=0");
    Pod dual = criDockerd.startSandbox(PodSpec.named("dual"), "none");
    String address = criDockerd.attachNetwork(dual);
    // Some Docker versions disable IPv6 in the network namespaces that they create.
    Shell.run(
        "nsenter",
        "-n",
        "-t",
        Long.toString(Docker.getContainerPid(dual.id())),
        "sh",
        "-ec",
        "echo 0 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6; ip address add fd00:88::2/64 dev eth0");
    Files.writeString(CriDockerdSimulator.CHECKPOINTS.resolve(dual.id()), "{\"version\":");
    server.start();

    assertThat(host.getState()).isEqualTo(SANDBOX_READY);
    assertThat(host.getStatus().getLinux().getNamespaces().getOptions().getNetwork())
        .isEqualTo(NamespaceMode.NODE);
    assertThat(restarted.getState()).isEqualTo(SANDBOX_NOTREADY);
    assertThat(dual.getIp()).isEqualTo(address);
    assertThat(dual.getStatus().getNetwork().getAdditionalIpsList())
        .extracting(PodIP::getIp)
        .containsExactly("fd00:88::2");
    assertThat(server.readLog()).contains("read the checkpoint");
    cri.removeAllPods();
    assertNoLeaksOrCheckpoints();
  }

  @Test
  void startContainerLinksJsonLogAndNeverMixesLogFormats() throws IOException {
    Pod pod = criDockerd.startSandbox(PodSpec.named("logs").hostNetwork(), "host");
    PodContainer first = criDockerd.createContainer(pod, "job", "echo json");
    await().until(() -> cri.listContainers().size() == 1);
    pod.awaitState(SANDBOX_READY);
    first.start().awaitExit();
    awaitJsonLog(first.getLogPath(), "json\n");
    Path jsonLogFile = first.getLogPath().toRealPath();

    ContainerSpec samePath =
        ContainerSpec.shell("job", "echo cri").attempt(3).with(c -> c.setLogPath("job/2.log"));
    assertThat(pod.runAndGetStdout(samePath)).isEqualTo("cri\n");
    awaitJsonLog(jsonLogFile, "json\n");
    first.remove();
    assertThat(CriDockerdSimulator.getLogPath(pod, "job")).isRegularFile();
  }

  @Test
  void firstListWaitsForSlowInspectOfAdoptedPod() {
    server.kill();
    Pod pod = criDockerd.startSandbox(PodSpec.named("slow").hostNetwork(), "host");
    DockerProxy docker = DockerProxy.getInstance();
    try (Fault slow =
        docker.injectAlways(Fault.Kind.HANG, "GET /containers/" + pod.id() + "/json")) {
      server.setFlags(docker.getEndpointFlag()).startAndAwaitSocket();
      slow.awaitHit();
      assertFailsWith(
          DEADLINE_EXCEEDED, () -> cri.withDeadline(Duration.ofSeconds(3)).listSandboxes());
    }
    assertThat(cri.listSandboxes()).extracting(PodSandbox::getId).containsExactly(pod.id());
  }

  @Test
  void firstStatusWaitsForSlowInspectAndReportsRuntimeReady() {
    server.kill();
    criDockerd.startSandbox(PodSpec.named("slow").hostNetwork(), "host");
    DockerProxy docker = DockerProxy.getInstance();
    try (Fault _ = docker.injectAlways(Fault.Kind.DELAY, "GET /containers/")) {
      server.setFlags(docker.getEndpointFlag()).startAndAwaitSocket();
      assertThat(cri.getCondition("RuntimeReady").getStatus()).isTrue();
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "{\"version\":"})
  void startupWithCorruptOrphanedCheckpointReleasesAddress(String content) throws IOException {
    server.kill();
    Pod pod = criDockerd.startSandbox(PodSpec.named("corrupt"), "none");
    String address = criDockerd.attachNetwork(pod);
    Docker.delete("/containers/" + pod.id() + "?force=1");
    Shell.runBash("rm " + CriDockerdSimulator.CNI_CACHE + "/*" + pod.id() + "*");
    Path checkpoint = CriDockerdSimulator.CHECKPOINTS.resolve(pod.id());
    String validContent = Files.readString(checkpoint);
    Files.writeString(checkpoint, content);
    assertThat(LeakDetector.listLeasedAddresses()).containsExactly(address);
    try {
      server.start();

      await().until(() -> Files.notExists(checkpoint));
      assertThat(LeakDetector.listLeasedAddresses()).isEmpty();
    } finally {
      // The portmap plugin deletes its rules only if it is given the ports.
      Files.writeString(checkpoint, validContent);
      server.restart();
      await().until(() -> Files.notExists(checkpoint));
    }
  }

  @Test
  void sandboxInHostNamespaceWithAnotherNetworkModeIsAdoptedAsHostNetwork() {
    server.kill();
    Pod host = criDockerd.startSandbox(PodSpec.named("host").hostNetwork(), "host");
    Pod pod =
        criDockerd.startSandbox(PodSpec.named("joined").hostNetwork(), "container:" + host.id());
    server.start();

    PodSandboxStatus status = pod.getStatus();
    // Removed before the assertions: after a wrong adoption, teardown would run CNI DEL on eth0.
    Docker.delete("/containers/" + pod.id() + "?force=1");

    assertThat(status.getLinux().getNamespaces().getOptions().getNetwork())
        .isEqualTo(NamespaceMode.NODE);
    assertThat(status.getNetwork().getIp()).isEmpty();
  }

  @Test
  void containerWhoseImageInspectFailsIsAdoptedWithImageId() {
    server.kill();
    Pod pod = criDockerd.startSandbox(PodSpec.named("broken-image").hostNetwork(), "host");
    PodContainer app = criDockerd.startContainer(pod, "app", ContainerSpec.IDLE_SCRIPT);
    DockerProxy docker = DockerProxy.getInstance();
    try (Fault _ = docker.injectAlways(Fault.Kind.FAIL, "GET /images/sha256.*/json")) {
      server.setFlags(docker.getEndpointFlag()).start();

      assertThat(app.getState()).isEqualTo(CONTAINER_RUNNING);
      assertThat(app.getStatus().getImageRef())
          .isEqualTo(Docker.inspectContainer(app.id()).required("Image").asText());
    }
  }

  private void awaitListed(Pod pod) {
    await()
        .until(
            () -> cri.listSandboxes().stream().map(PodSandbox::getId).anyMatch(pod.id()::equals));
  }

  private static void awaitJsonLog(Path file, String line) {
    await()
        .until(
            () ->
                Files.readAllLines(file).stream()
                    .map(row -> Json.parse(row).get("log").asText())
                    .toList(),
            List.of(line)::equals);
  }

  private static void assertNoLeaksOrCheckpoints() {
    LeakDetector.assertNoLeaks();
    assertThat(CriDockerdSimulator.CHECKPOINTS).isEmptyDirectory();
  }
}

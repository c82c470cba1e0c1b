package io.dockline.shim.cni;

import static io.dockline.shim.cni.FakeCniNode.SANDBOX_ID;
import static io.dockline.shim.cni.FakeCniNode.createEndpoint;
import static io.dockline.shim.cni.FakeCniNode.createPodConfig;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.Protocol;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.util.Base64;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

@Timeout(60)
class PodNetworkTest {
  private static final SandboxEndpoint POD = createEndpoint(createPodConfig());

  private FakeCniNode node;
  private PodNetwork network;

  @BeforeEach
  void createNode(@TempDir Path root) throws IOException {
    node = new FakeCniNode(root);
    node.writeChain("{'type': 'first'}, {'type': 'second'}");
    network = node.createNetwork();
  }

  @Test
  void detachAfterRestartRunsStoredChainInReverseOrder() throws IOException {
    assertThat(network.attachSandbox(POD)).containsExactly("10.0.0.2", "fd00::2");
    assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(node.getRecordFile())))
        .isEqualTo("rw-------");
    node.deleteChain();

    PodNetwork restarted = node.createNetwork();
    restarted.detachSandbox(new SandboxEndpoint(SANDBOX_ID, POD.config(), "", ""), false);
    restarted.detachSandbox(POD, false);

    assertThat(node.readCalls())
        .containsExactly("ADD first", "ADD second", "DEL second", "DEL first");
    assertThat(node.readRequest("first", "ADD").has("prevResult")).isFalse();
    assertThat(node.readRequest("second", "ADD").at("/prevResult/ips")).hasSize(3);
    assertThat(node.readRequest("first", "DEL").at("/prevResult/ips")).hasSize(3);
    assertThat(node.readEnvironment("first", "DEL"))
        .contains(
            "CNI_NETNS=",
            "CNI_IFNAME=eth0",
            "CNI_CONTAINERID=" + SANDBOX_ID,
            "CNI_ARGS=IgnoreUnknown=1;K8S_POD_NAMESPACE=shop;K8S_POD_NAME=web;"
                + ("K8S_POD_INFRA_CONTAINER_ID=" + SANDBOX_ID + ";K8S_POD_UID=u-1"));
    assertThat(node.resultDirectory).isEmptyDirectory();
  }

  @Test
  void attachPassesEachPluginItsEnabledCapabilities() throws IOException {
    node.writeChain(
        """
        {'type': 'first', 'capabilities': {'ipRanges': true, 'dns': true, 'cgroupPath': true,
          'bandwidth': false, 'io.kubernetes.cri.pod-annotations': true}},
        {'type': 'portmap', 'capabilities': {'portMappings': true}}
        """);

    network.setPodCidrs("10.0.0.0/24, fd00::/64");
    PodSandboxConfig.Builder config =
        createPodConfig().putAnnotations("kubernetes.io/egress-bandwidth", "1M");
    config.getDnsConfigBuilder().addServers("10.96.0.10");
    config.addPortMappingsBuilder().setContainerPort(81);
    config.addPortMappingsBuilder().setContainerPort(53).setHostPort(54).setProtocol(Protocol.UDP);

    node.createNetwork().attachSandbox(createEndpoint(config));

    assertThat(node.readRequest("first", "ADD").get("runtimeConfig"))
        .isEqualTo(
            FakeCniNode.parseJson(
                """
                {"ipRanges": [[{"subnet": "10.0.0.0/24"}], [{"subnet": "fd00::/64"}]],
                 "dns": {"servers": ["10.96.0.10"], "searches": [], "options": []},
                 "cgroupPath": "/kubepods/pod1",
                 "io.kubernetes.cri.pod-annotations": {"kubernetes.io/egress-bandwidth": "1M"}}
                """));
    assertThat(node.readRequest("portmap", "ADD").get("runtimeConfig"))
        .hasToString(
            "{\"portMappings\":[{\"hostPort\":54,\"containerPort\":53,\"protocol\":\"udp\",\"hostIP\":\"\"}]}");
  }

  @Test
  void attachSkipsPluginsWithoutInputAndStoresNoUnusedAnnotations() throws IOException {
    node.writeChain(
        """
        {'type': 'first'}, {'type': 'portmap', 'snat': true, 'capabilities': {'portMappings': true}},
        {'type': 'bandwidth', 'capabilities': {'bandwidth': true}}, {'type': 'bandwidth', 'egressRate': 9}
        """);
    network.attachSandbox(createEndpoint(createPodConfig().putAnnotations("manifest", "hunter2")));
    assertThat(node.getRecordFile()).content().doesNotContain("hunter2");
    network.detachSandbox(POD, false);
    assertThat(node.readCalls())
        .containsExactly("ADD first", "ADD bandwidth", "DEL bandwidth", "DEL first");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
          echo '{"code": 11, "msg": "no address", "details": "pool is full"}'; exit 1 | no address; pool is full
          echo panic: broken >&2; exit 2 | exit code 2 panic: broken
          echo done; exit 0              | not a JSON result
          head -c 1100000 /dev/zero      | limit of 1 MiB
          echo {}; exit 0                | has no address
          """)
  void attachWithFailingPluginReportsCauseAndDetachCleansUp(String script, String cause)
      throws IOException {
    node.installPlugin("second", "if [ $CNI_COMMAND = ADD ]; then " + script + "; fi");
    assertThatThrownBy(() -> network.attachSandbox(POD)).hasMessageContainingAll("CNI ADD", cause);
    network.detachSandbox(POD, false);
    assertThat(node.readCalls()).endsWith("DEL second", "DEL first");
    assertThat(node.resultDirectory).isEmptyDirectory();
  }

  @Test
  void attachWhileExecutableIsOpenForWritingRetries() throws IOException {
    assertThat(network.findProblem()).isEmpty();
    CompletableFuture<List<String>> add;
    try (OutputStream _ =
        Files.newOutputStream(node.getExecutable("second"), StandardOpenOption.APPEND)) {
      add = CompletableFuture.supplyAsync(() -> network.attachSandbox(POD));
      await().atMost(Duration.ofSeconds(50)).until(() -> node.readCalls().contains("ADD first"));
      assertThatThrownBy(() -> add.get(500, TimeUnit.MILLISECONDS))
          .isInstanceOf(TimeoutException.class);
    }
    assertThat(add.join()).hasSize(2);
  }

  @Test
  void readEnvironOfBlockedProcessTimesOut() throws Exception {
    Path fifo = node.root.resolve("environ");
    assertThat(new ProcessBuilder("mkfifo", fifo.toString()).start().waitFor()).isZero();
    assertThat(OrphanedPluginKiller.readEnviron(fifo)).isEmpty();
    // Ends the blocked read.
    Files.writeString(fifo, "");
  }

  @Test
  void attachAtTimeoutKillsPluginAndItsChildren() throws Exception {
    node.installPlugin("first", "sleep 600 & echo $! >child; wait");
    assertThatThrownBy(() -> node.createNetwork(Duration.ofSeconds(2)).attachSandbox(POD))
        .hasMessageContaining("timed out");
    Path childDirectory =
        Path.of("/proc", Files.readString(node.root.resolve("child")).strip(), "cwd");
    await().until(() -> !Files.exists(childDirectory));
  }

  @Test
  void attachReturnsWhileDaemonHoldsPluginPipesOpen() throws IOException {
    node.installPlugin("second", "sleep 600 & echo $! >child");
    assertThat(network.attachSandbox(POD)).hasSize(2);
    long daemon = Long.parseLong(Files.readString(node.root.resolve("child")).strip());
    assertThat(ProcessHandle.of(daemon).orElseThrow().destroyForcibly()).isTrue();
  }

  @Test
  void detachKillsOrphanedAddProcessBeforeDel() throws Exception {
    ProcessBuilder builder = new ProcessBuilder("sleep", "600");
    builder.environment().put("CNI_COMMAND", "ADD");
    builder.environment().put("CNI_CONTAINERID", SANDBOX_ID);
    Process orphan = builder.start();
    try {
      node.installPlugin("second", "[ ! -e /proc/" + orphan.pid() + "/cwd ] || exit 1");
      network.detachSandbox(POD, true);
      assertThat(orphan.waitFor()).isEqualTo(137);
    } finally {
      orphan.destroyForcibly();
    }
  }

  @Test
  void detachRunsDelForCorruptRecordButNotForMissingRecord() throws IOException {
    network.detachSandbox(POD, false);
    assertThat(node.readCalls()).isEmpty();
    Files.createDirectories(node.resultDirectory);
    Files.writeString(node.getRecordFile(), "{\"kind\": \"cniCa");
    network.detachSandbox(POD, false);
    assertThat(node.readCalls()).containsExactly("DEL second", "DEL first");
    assertThat(node.resultDirectory).isEmptyDirectory();
  }

  @Test
  void detachWithNewerRecordFormatFailsAndRetainsRecord() throws IOException {
    Files.createDirectories(node.resultDirectory);
    Files.writeString(node.getRecordFile(), "{\"kind\": \"cniCacheV2\"}");
    assertThatThrownBy(() -> network.detachSandbox(POD, true)).hasMessageContaining("newer format");
    assertThat(node.getRecordFile()).exists();
  }

  @Test
  void detachWithLibcniRecordRunsDel() throws IOException {
    String config =
        "{\"cniVersion\":\"0.3.1\",\"name\":\"net\",\"plugins\":[{\"type\":\"first\"}]}";
    Files.createDirectories(node.resultDirectory);
    Files.writeString(node.resultDirectory.resolve("cni-loopback-" + SANDBOX_ID + "-eth0"), "{}");
    Files.writeString(
        node.getRecordFile(),
        """
        {"kind": "cniCacheV1", "config": "%s", "cniArgs": [["K8S_POD_NAME", "old"]], "result": %s}
        """
            .formatted(
                Base64.getEncoder().encodeToString(config.getBytes(UTF_8)), FakeCniNode.RESULT));
    network.detachSandbox(POD, false);
    assertThat(node.readCalls()).containsExactly("DEL first");
    assertThat(node.readEnvironment("first", "DEL")).contains("CNI_ARGS=K8S_POD_NAME=old");
    assertThat(node.readRequest("first", "DEL").has("prevResult"))
        .as("prevResult before 0.4.0")
        .isFalse();
    assertThat(node.resultDirectory).isEmptyDirectory();
  }
}

package io.dockline.test.network;

import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.network.CniConfigs.formatPtpFields;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.api.v1.PodIP;
import io.dockline.api.v1.UpdateRuntimeConfigRequest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** CNI configs that are added and changed while the server runs. */
@Tag("socket")
class CniConfigIT extends NodeTest {
  private static CniConfigs cni;

  @BeforeAll
  static void createCniDirectories() {
    cni = new CniConfigs(Server.getInstance());
  }

  @AfterEach
  void deleteConfigs() throws IOException {
    cni.deleteConfigs();
  }

  @AfterAll
  static void deleteStoredPodCidrs() throws IOException {
    Files.deleteIfExists(Path.of("/var/lib/cni/cache/dockline-pod-cidrs-v1"));
  }

  @Test
  void runPodSandboxUsesFirstValidConfigWithoutRestart() throws IOException {
    await().until(() -> !cri.getCondition("NetworkReady").getStatus());
    assertThat(cri.getCondition("NetworkReady").getMessage()).contains("no CNI config");
    assertThat(catchStatus(() -> cri.runPod("early")).getDescription()).contains("no CNI config");
    assertThat(cri.listSandboxes()).isEmpty();

    cni.writeConfig("05.conflist", "{'name': 'truncated', 'plugins': [");
    cni.writeConfig(
        "30.conf", "{'cniVersion': '0.3.1', 'name': 'c', " + formatPtpFields("10.91.3.0/24") + "}");
    await().until(() -> cri.getCondition("NetworkReady").getStatus());
    assertThat(cri.runPod("conf").getIp()).startsWith("10.91.3.");
    cni.writeConfig(
        "20.json",
        "\uFEFF{'cniVersion': '0.2.0',\r\n'name': 'j', "
            + formatPtpFields("10.91.2.0/24")
            + "}\r\n");
    assertThat(cri.runPod("json").getIp()).startsWith("10.91.2.");
    cni.writeConfigList("1.0.0", "{" + formatPtpFields("10.91.1.0/24") + "}");
    assertThat(cri.runPod("conflist").getIp()).startsWith("10.91.1.");

    cni.deleteConfigs();
    cri.removeAllPods();
    LeakDetector.assertNoLeaks();
  }

  @Test
  void runPodSandboxOnHostNetworkNeedsNoCniConfig() {
    Pod pod =
        cri.runPod(
            PodSpec.named("host")
                .hostNetwork()
                .with(c -> c.getDnsConfigBuilder().addServers("10.96.0.10").addSearches("a.test")));
    assertThat(pod.runAndGetStdout(ContainerSpec.shell("dns", "cat /etc/resolv.conf")).lines())
        .containsExactlyInAnyOrder("nameserver 10.96.0.10", "search a.test");
  }

  @ParameterizedTest
  @ValueSource(strings = {"0.3.1", "0.4.0", "1.0.0", "1.1.0"})
  void runPodSandboxPassesPodUidAndBandwidthInEachCniVersion(String version) throws IOException {
    cni.installSpyPlugin("ptp");
    cni.writeConfigList(
        version,
        "{'capabilities': {'bandwidth': true}, "
            + formatPtpFields("10.91.4.0/24").replace("ptp", "spy")
            + "}");
    Pod pod = cri.runPod(PodSpec.named("web").annotation("kubernetes.io/ingress-bandwidth", "10M"));

    assertThat(LeakDetector.listLeasedAddresses()).containsExactly(pod.getIp());
    assertThat(cni.readSpyRecord("ADD.args"))
        .contains("K8S_POD_UID=" + pod.config().getMetadata().getUid());
    JsonNode input = Json.parse(cni.readSpyRecord("ADD.json"));
    assertThat(input.get("cniVersion").asText()).isEqualTo(version);
    assertThat(input.at("/runtimeConfig/bandwidth"))
        .hasToString("{\"ingressRate\":10000000,\"ingressBurst\":10000000}");
    pod.stop();
    assertThat(Json.parse(cni.readSpyRecord("DEL.json")).has("prevResult"))
        .isEqualTo(!version.equals("0.3.1"));
    assertThat(LeakDetector.listLeasedAddresses()).isEmpty();
  }

  @Test
  void runPodSandboxWithBandwidthAnnotationCreatesQdisc() throws IOException {
    cni.writeConfigList(
        "1.0.0",
        "{"
            + formatPtpFields("10.91.5.0/24")
            + "}, {'type': 'bandwidth', 'capabilities': {'bandwidth': true}}");
    Pod pod =
        cri.runPod(PodSpec.named("slow").annotation("kubernetes.io/ingress-bandwidth", "10M"));
    assertThat(Shell.run("tc", "qdisc")).containsPattern("tbf .* rate 10Mbit");
    pod.remove();
    LeakDetector.assertNoLeaks();
  }

  @Test
  void runPodSandboxAfterRestartUsesBothStoredPodCidrs() throws IOException {
    cni.writeConfigList(
        "1.0.0",
        "{'type': 'ptp', 'capabilities': {'ipRanges': true}, 'ipam': {'type': 'host-local'}}");
    assertFailsWith(INVALID_ARGUMENT, () -> setPodCidr("10.91.6.0"), "pod_cidr");
    setPodCidr("fd00:91::/64,10.91.6.0/24");
    server.restart();

    Pod pod = cri.runPod("dual");
    assertThat(pod.getIp()).startsWith("10.91.6.");
    assertThat(pod.getStatus().getNetwork().getAdditionalIpsList())
        .extracting(PodIP::getIp)
        .singleElement()
        .asString()
        .startsWith("fd00:91::");
    pod.stop();
    assertThat(LeakDetector.listLeasedAddresses()).isEmpty();
  }

  @Test
  void runPodSandboxWithExhaustedSubnetReturnsPluginErrorAndLeaksNothing() throws IOException {
    cni.writeConfigList("1.0.0", "{" + formatPtpFields("10.91.7.0/30") + "}");
    cri.runPod("only");
    assertThat(catchStatus(() -> cri.runPod("extra")).getDescription())
        .contains("CNI ADD", "ptp", "no IP addresses available");
    cri.removeAllPods();
    LeakDetector.assertNoLeaks();
  }

  private void setPodCidr(String cidrs) {
    UpdateRuntimeConfigRequest.Builder request = UpdateRuntimeConfigRequest.newBuilder();
    request.getRuntimeConfigBuilder().getNetworkConfigBuilder().setPodCidr(cidrs);
    cri.getRuntimeService().updateRuntimeConfig(request.build());
  }
}

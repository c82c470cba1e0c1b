package io.dockline.shim.cni;

import static io.dockline.shim.cni.FakeCniNode.SANDBOX_ID;
import static io.dockline.shim.cni.FakeCniNode.createEndpoint;
import static io.dockline.shim.cni.FakeCniNode.createPodConfig;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.api.v1.PodSandboxConfig;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(60)
class NetworkTeardownTest {
  private static final SandboxEndpoint POD = createEndpoint(createPodConfig());

  private FakeCniNode node;
  private PodNetwork network;

  @BeforeEach
  void createNode(@TempDir Path root) throws IOException {
    node = new FakeCniNode(root);
    network = node.createNetwork();
  }

  @ParameterizedTest
  @ValueSource(strings = {"exit 1", "sleep 600"})
  void detachWithFailingUnconfiguredPluginRunsRemainingPlugins(String script) throws IOException {
    attachToChain("{'type': 'first'}, {'type': 'second'}");
    node.installPlugin("second", script);
    node.writeChain("{'type': 'first'}");

    node.createNetwork(Duration.ofSeconds(3)).detachSandbox(POD, false);

    assertThat(node.readCalls()).endsWith("DEL second", "DEL first");
    assertThat(node.resultDirectory).isEmptyDirectory();
  }

  @Test
  void detachWithFailingConfiguredPluginRetainsRecordAndAddress() throws IOException {
    attachToChain("{'type': 'first'}, {'type': 'second'}");
    node.installPlugin("second", "exit 1");

    assertDetachFails("DEL of plugin second", "10.conflist");
    assertThat(node.readCalls()).containsExactly("ADD first", "ADD second", "DEL second");

    node.installPlugin("second", "");
    network.detachSandbox(POD, false);
    assertThat(node.readCalls()).endsWith("DEL second", "DEL first");
  }

  @Test
  void detachWithFailingPluginInShadowedConfigFails() throws IOException {
    attachToChain("{'type': 'second'}");
    node.installPlugin("second", "exit 1");
    node.writeConfig("00.conf", "{'cniVersion': '1.0.0', 'name': 'multi', 'type': 'first'}");

    assertDetachFails("configured in", "10.conflist");
  }

  @Test
  void detachWithFailingPluginInRenamedNetworkFails() throws IOException {
    attachToChain("{'type': 'second'}");
    node.installPlugin("second", "exit 1");
    node.deleteChain();
    node.writeConfig("20.conf", "{'cniVersion': '1.0.0', 'name': 'renamed', 'type': 'second'}");

    assertDetachFails("configured in", "20.conf");
  }

  @Test
  void detachWithFailingPluginAndNoReadableConfigFailsUntilUninstall() throws IOException {
    attachToChain("{'type': 'second', 'ipam': {'type': 'host-local'}}");
    node.installPlugin("second", "exit 1");
    node.deleteChain();
    assertDetachFails("missing or invalid");
    node.writeConfig("10.conflist", "{'name': 'truncated");
    node.writeConfig("99.conf", "{'name': 'other', 'type': 'first'}");
    assertDetachFails("missing or invalid");

    Files.delete(node.getExecutable("second"));
    network.detachSandbox(POD, false);

    assertThat(node.readCalls()).endsWith("DEL host-local");
    assertThat(node.readRequest("host-local", "DEL").get("name").asText()).isEqualTo("net");
  }

  @Test
  void detachAfterPluginUpgradeUsesCurrentConfigAndStoredNetworkName() throws IOException {
    node.writeChain("0.4.0", "{'type': 'first', 'agent': 'old'}");
    network.attachSandbox(POD);
    node.installPlugin("first", "! grep -q old first.DEL.in || exit 1");
    node.deleteChain();
    node.writeConfig("20.conf", "{'cniVersion': '1.0.0', 'name': 'renamed', 'type': 'first'}");

    network.detachSandbox(POD, false);

    JsonNode request = node.readRequest("first", "DEL");
    assertThat(request.get("name").asText()).isEqualTo("net");
    assertThat(request.at("/prevResult/cniVersion").asText()).isEqualTo("1.0.0");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "{'name': 'net', 'plugins': [{'type': 'first', 'subnet': '10.0.0.0/24'}]}",
        "{'name': 'net', 'plugins': [{'type': 'first'}, {'type': 'second'}]}",
        "{'name': 'other', 'plugins': [{'type': 'first', 'subnet': 'typo'}]}"
      })
  void detachAfterFailedAddSucceedsOnceConfigIsReplaced(String replacement) throws IOException {
    node.installPlugin("first", "! grep -q typo first.$CNI_COMMAND.in || exit 1");
    node.writeChain("{'type': 'first', 'subnet': 'typo'}");
    assertThatThrownBy(() -> network.attachSandbox(POD)).hasMessageContaining("ADD");
    assertDetachFails("DEL");

    node.writeConfig("10.conflist", replacement);
    network.detachSandbox(POD, false);

    assertThat(node.resultDirectory).isEmptyDirectory();
  }

  @ParameterizedTest
  @CsvSource({
    "3, no such container, /ns, true",
    "999, Link not found, /ns, true",
    "999, 'failed to open netns: no such file or directory', '', true",
    "999, 'failed to open netns: no such file or directory', /ns, false",
    "999, 'dial unix /run/agent.sock: connect: no such file or directory', '', false",
    "999, 'iptables: executable file not found in PATH', /ns, false",
    "11, try again later, /ns, false"
  })
  void detachIgnoresOnlyErrorsThatMeanAlreadyDeleted(
      int code, String message, String netns, boolean ignored) throws IOException {
    attachToChain("{'type': 'first'}, {'type': 'second'}");
    node.installPlugin(
        "second", "echo '{\"code\": %d, \"msg\": \"%s\"}'; exit 1".formatted(code, message));
    SandboxEndpoint endpoint = new SandboxEndpoint(SANDBOX_ID, POD.config(), "", netns);

    if (ignored) {
      network.detachSandbox(endpoint, false);
    } else {
      assertThatThrownBy(() -> network.detachSandbox(endpoint, false))
          .hasMessageContaining(message);
    }

    assertThat(node.readCalls().contains("DEL first")).isEqualTo(ignored);
  }

  @Test
  void detachWithoutRecordAcceptsConfigThatAttachRejects() throws IOException {
    node.writeChain("{'type': 'first', 'capabilities': {'bandwidth': true}}");
    PodSandboxConfig.Builder config =
        createPodConfig().putAnnotations("kubernetes.io/egress-bandwidth", "fast");
    config.getMetadataBuilder().setUid("a;IP=10.0.0.9");

    network.detachSandbox(createEndpoint(config), true);

    assertThat(node.readEnvironment("first", "DEL"))
        .anyMatch(variable -> variable.contains("K8S_POD_NAME=web"))
        .noneMatch(variable -> variable.contains("10.0.0.9"));
  }

  private void attachToChain(String plugins) throws IOException {
    node.writeChain(plugins);
    network.attachSandbox(POD);
  }

  private void assertDetachFails(String... messageParts) {
    assertThatThrownBy(() -> network.detachSandbox(POD, false))
        .hasMessageContainingAll(messageParts);
    assertThat(node.getRecordFile()).exists();
  }
}

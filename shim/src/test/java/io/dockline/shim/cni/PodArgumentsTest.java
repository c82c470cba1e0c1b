package io.dockline.shim.cni;

import static io.dockline.shim.cni.FakeCniNode.createEndpoint;
import static io.dockline.shim.cni.FakeCniNode.createPodConfig;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.api.v1.PodSandboxConfig;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class PodArgumentsTest {
  private static final String INGRESS = "kubernetes.io/ingress-bandwidth";

  private FakeCniNode node;

  @BeforeEach
  void createNode(@TempDir Path root) throws IOException {
    node = new FakeCniNode(root);
    node.writeChain("{'type': 'first', 'capabilities': {'portMappings': true, 'bandwidth': true}}");
  }

  @ParameterizedTest
  @CsvSource({
    "10M, 10000000, 10000000",
    "1k, 1000, 131072",
    "1.5Gi, 1610612736, 1610612736",
    "1e10, 10000000000, 2147483647",
    "1000001m, 1001, 131072",
    "1P, 1000000000000000, 2147483647"
  })
  void parseAnnotationsReturnsBitRateAndOneSecondBurst(String annotation, long rate, long burst) {
    JsonNode limits = Bandwidth.parseAnnotations(Map.of(INGRESS, annotation));
    assertThat(limits)
        .hasToString("{\"ingressRate\":%d,\"ingressBurst\":%d}".formatted(rate, burst));
  }

  @Test
  void parseAnnotationsReturnsSameRateForEquivalentQuantities() {
    Random random = new Random(1);
    for (int i = 0; i < 500; i++) {
      long mega = random.nextInt(1, 1_000_000);
      for (String text : List.of(mega + "M", mega + "000k", mega + "E6", "+" + mega + "000000.0")) {
        assertThat(Bandwidth.parseAnnotations(Map.of(INGRESS, text)).get("ingressRate").asLong())
            .as(text)
            .isEqualTo(mega * 1_000_000);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "10Mbit", "10m", "-5M", "999", "2P", "1e999999999", "10K"})
  void checkWithInvalidRateNamesAnnotation(String annotation) {
    assertRejected(createPodConfig().putAnnotations(INGRESS, annotation), INGRESS);
  }

  @ParameterizedTest
  @CsvSource({"70000, 80, host_port", "80, 0, container_port"})
  void checkWithInvalidPortRejectsItOnlyIfPluginMapsPorts(
      int hostPort, int containerPort, String field) throws IOException {
    PodSandboxConfig.Builder config = createPodConfig();
    config.addPortMappingsBuilder().setHostPort(hostPort).setContainerPort(containerPort);
    assertRejected(config, "port_mappings[0]." + field);

    node.writeChain("{'type': 'first'}");
    assertThat(node.createNetwork().attachSandbox(createEndpoint(config))).isNotEmpty();
  }

  @Test
  void attachSkipsNegativeHostPortAndPassesHostIpUnchanged() throws IOException {
    PodSandboxConfig.Builder config = createPodConfig();
    config.addPortMappingsBuilder().setHostPort(-1).setContainerPort(80);
    config.addPortMappingsBuilder().setHostPort(81).setContainerPort(81).setHostIp("localhost");

    node.createNetwork().attachSandbox(createEndpoint(config));

    assertThat(node.readRequest("first", "ADD").findValuesAsText("hostIP"))
        .containsExactly("localhost");
  }

  @Test
  void attachWithoutHostPortsOmitsPortMappings() throws IOException {
    node.createNetwork().attachSandbox(createEndpoint(createPodConfig()));

    assertThat(node.readRequest("first", "ADD").has("runtimeConfig")).isFalse();
  }

  @ParameterizedTest
  @ValueSource(strings = {"999.5", "1000000000u", "1000000000000n", "1e003"})
  void attachAcceptsEveryKubernetesQuantityNotation(String rate) throws IOException {
    node.createNetwork()
        .attachSandbox(createEndpoint(createPodConfig().putAnnotations(INGRESS, rate)));

    assertThat(node.readRequest("first", "ADD").findValuesAsText("ingressRate"))
        .containsExactly("1000");
  }

  @ParameterizedTest
  @ValueSource(strings = {"localhost", "10.1", "10.0.0.256"})
  void validateDockerPortMappingsWithInvalidHostIpNamesField(String hostIp) {
    PodSandboxConfig.Builder config = createPodConfig();
    config.addPortMappingsBuilder().setHostPort(80).setContainerPort(80).setHostIp(hostIp);

    assertThatThrownBy(() -> PodArguments.validateDockerPortMappings(config.build()))
        .hasMessageContaining("port_mappings[0].host_ip");
  }

  @Test
  void checkWithSeparatorInPodNameNamesField() {
    PodSandboxConfig.Builder config = createPodConfig();
    config.getMetadataBuilder().setName("web;IP=10.0.0.9");
    assertRejected(config, "metadata.name");
  }

  @ParameterizedTest
  @ValueSource(strings = {"10.0.0.0", "10.0.0.0/33", "10.0.0.0/24,", "fd00::/129", "pods/24"})
  void podCidrStoreWithInvalidCidrNamesFlag(String cidrs) {
    assertThatThrownBy(() -> new PodCidrStore(Path.of("unused"), cidrs))
        .hasMessageContaining("--pod-cidr");
  }

  private void assertRejected(PodSandboxConfig.Builder config, String field) {
    assertThatThrownBy(() -> node.createNetwork().validateConfig(config.build()))
        .hasMessageContaining(field);
  }
}

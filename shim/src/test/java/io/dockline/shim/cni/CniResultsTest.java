package io.dockline.shim.cni;

import static io.dockline.shim.cni.FakeCniNode.createEndpoint;
import static io.dockline.shim.cni.FakeCniNode.createPodConfig;
import static io.dockline.shim.cni.FakeCniNode.parseJson;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Random;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class CniResultsTest {
  private static final SandboxEndpoint POD = createEndpoint(createPodConfig());

  private FakeCniNode node;
  private PodNetwork network;

  @BeforeEach
  void createNode(@TempDir Path root) throws IOException {
    node = new FakeCniNode(root);
    network = node.createNetwork();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "{'cniVersion': '0.2.0', 'ip4': {'ip': '10.0.0.2/24'}, 'ip6': {'ip': 'fd00::2/64'}}",
        "{'ips': [{'address': 'fd00::2/64'}, {'address': '10.0.0.2/24', 'interface': null}]}",
        "{'IPs': [{'Address': '10.0.0.2/24'}, {'Address': 'fd00::2/64'}]}",
        "{'ips': [{'address': '10.0.0.2/24'}, {'address': 'FD00:0:0::0002/64'}]}"
      })
  void attachReturnsCanonicalAddressesFromEveryResultFormat(String result) throws IOException {
    node.writeChain("{'type': 'first'}");
    node.installPluginWithResult("first", result);

    assertThat(network.attachSandbox(POD)).containsExactly("10.0.0.2", "fd00::2");
  }

  @Test
  void attachWithInvalidAddressInResultFails() throws IOException {
    node.writeChain("{'type': 'first'}");
    node.installPluginWithResult(
        "first", "{'ips': [{'address': '10.0.0.2/24'}, {'address': 'fd00::2'}]}");

    assertThatThrownBy(() -> network.attachSandbox(POD))
        .hasMessageContainingAll("first", "fd00::2");
  }

  @Test
  void attachWithNullResultContinuesChain() throws IOException {
    node.writeChain("{'type': 'first'}, {'type': 'second'}");
    node.installPluginWithResult("first", "null");

    assertThat(network.attachSandbox(POD)).hasSize(2);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
          {'ips': [{'address': '10.0.0.2/24'}]} \
            | {'cniVersion': '1.0.0', 'ips': [{'address': '10.0.0.2/24'}]}
          {'cniVersion': '0.3.1', 'ips': [{'version': '4', 'address': '10.0.0.2/24'}]} \
            | {'cniVersion': '1.0.0', 'ips': [{'address': '10.0.0.2/24'}]}
          {'cniVersion': '1.0.0', 'ips': [{'address': 'fd00::2/64'}]} \
            | {'cniVersion': '0.4.0', 'ips': [{'version': '6', 'address': 'fd00::2/64'}]}
          {'cniVersion': '0.2.0', 'ip4': {'ip': '10.0.0.2/24', 'gateway': '10.0.0.1', 'routes': [{'dst': '0.0.0.0/0'}]}} \
            | {'cniVersion': '1.0.0', 'ips': [{'address': '10.0.0.2/24', 'gateway': '10.0.0.1'}], 'routes': [{'dst': '0.0.0.0/0'}]}
          """)
  void attachAndDetachConvertPrevResultToConfigVersion(String result, String expectedJson)
      throws IOException {
    JsonNode expected = parseJson(expectedJson);
    node.writeChain(expected.get("cniVersion").asText(), "{'type': 'first'}, {'type': 'second'}");
    node.installPluginWithResult("first", result);
    node.installPluginWithResult("second", result);

    network.attachSandbox(POD);
    network.detachSandbox(POD, false);

    assertThat(node.readRequest("second", "ADD").get("prevResult")).isEqualTo(expected);
    assertThat(node.readRequest("first", "DEL").get("prevResult")).isEqualTo(expected);
  }

  @Test
  void convertThroughRandomVersionsPreservesAddresses() throws IOException {
    Random random = new Random(1);
    for (int iteration = 0; iteration < 200; iteration++) {
      String ipv4 = "10.%d.0.%d".formatted(random.nextInt(256), random.nextInt(256));
      String ipv6 = "fd00::%x".formatted(random.nextInt(1, 65536));
      String format =
          random.nextBoolean()
              ? "{'ip6': {'ip': '%s/64'}, 'ip4': {'ip': '%s/8'}}"
              : "{'ips': [{'address': '%s/64'}, {'address': '%s/8'}]}";
      ObjectNode result = (ObjectNode) parseJson(format.formatted(ipv6, ipv4));
      for (int step = 0; step < 4; step++) {
        CniVersion version = CniVersion.values()[random.nextInt(CniVersion.values().length)];
        result = CniResults.convert(result, version);
        assertThat(CniResults.getPodAddresses(result)).containsExactly(ipv4, ipv6);
      }
    }
  }
}

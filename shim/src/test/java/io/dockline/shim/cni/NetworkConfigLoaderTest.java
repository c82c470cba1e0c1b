package io.dockline.shim.cni;

import static io.dockline.shim.cni.FakeCniNode.createEndpoint;
import static io.dockline.shim.cni.FakeCniNode.createPodConfig;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Path;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class NetworkConfigLoaderTest {
  private FakeCniNode node;
  private PodNetwork network;

  @BeforeEach
  void createNode(@TempDir Path root) throws IOException {
    node = new FakeCniNode(root);
    network = node.createNetwork();
  }

  @Test
  void attachUsesFirstValidFileInNameOrder() throws IOException {
    assertThat(network.findProblem())
        .get()
        .asString()
        .contains("no CNI config", node.configDirectory.toString());
    node.writeConfig("05.conf", "{'name': 'broken'");
    node.writeConfig("06.conf.bak", "{'name': 'backup', 'type': 'first'}");
    node.writeConfig("30.conf", "{'name': 'late', 'type': 'first'}");
    node.writeConfig("20.json", "\uFEFF{'Name': 'chosen',\r\n\t'TYPE': 'first'}\r\n");
    assertThat(network.findProblem()).isEmpty();
    network.attachSandbox(createEndpoint(createPodConfig()));
    assertThat(node.readRequest("first", "ADD").get("name").asText()).isEqualTo("chosen");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
          a.conf     | {'name': 'n', 'token': hunter2}                     | not valid JSON at line 1
          a.conf     | {'name': 'n', 'type': 'first'} {}                   | not valid JSON
          a.conf     | ``                                                  | the file is empty
          a.conf     | []                                                  | not a JSON object
          a.conf     | {'name': 'n', 'type': 'first',}                     | trailing comma
          a.conf     | {'name': 'n', 'type': 'fi                           | unexpected end of input
          a.conf     | {'name': 'n', 'type': '../bin/first'}               | plain file name
          a.conf     | {'name': 'n', 'type': 'first '}                     | is "first "
          a.conf     | {'name': '../n', 'type': 'first'}                   | "name" must be
          a.conf     | {'name': 'n', 'type': 'absent'}                     | no executable plugin absent
          a.conf     | {'name': 'n', 'plugins': [{'type': 'first'}]}       | ends in .conflist
          a.conflist | {'name': 'n', 'type': 'first'}                      | "plugins" must be
          a.conf     | {'name': 'n', 'type': 'first', 'disableGC': 'no'}    | "disableGC" is "no"
          a.conf     | {'name': 'n', 'type': 'first', 'cniVersion': '9.0'} | "cniVersion" is "9.0"
          a.conf     | {'name': 'n', 'type': 'second', 'cniVersion': '1.1.0'}        | supports CNI versions
          a.conf     | {'name': 'n', 'type': 'first', 'capabilities': {'dns': 'yes'}} | true or false
          """)
  void invalidConfigIsReportedWithFileNameAndCause(String file, String json, String cause)
      throws IOException {
    node.writeConfig(file, json);
    assertThat(network.findProblem())
        .get()
        .asString()
        .contains(file, cause)
        .doesNotContain("hunter2");
  }

  @ParameterizedTest
  @CsvSource({"first, 1.1.0", "second, 1.0.0"})
  void attachUsesNewestVersionThatAllPluginsSupport(String type, String version)
      throws IOException {
    node.writeConfig(
        "a.conflist",
        """
        {'name': 'n', 'cniVersion': '0.4.0', 'cniVersions': ['1.0.0', '1.1.0', '7.0.0'],
         'plugins': [{'type': '%s'}]}
        """
            .formatted(type));
    network.attachSandbox(createEndpoint(createPodConfig()));
    assertThat(node.readRequest(type, "ADD").get("cniVersion").asText()).isEqualTo(version);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
          echo '{"code": 50, "msg": "agent is down"}'; exit 1  | agent is down
          echo '{"code": 999, "msg": "agent is down"}'; exit 1 | agent is down
          echo panic >&2; exit 2                               | exit code 2 panic
          """)
  void failedStatusCommandMakesNetworkNotReady(String script, String cause) throws IOException {
    node.writeChain("1.1.0", "{'type': 'first'}");
    assertThat(network.findProblem()).isEmpty();
    node.installPlugin("first", script);
    assertThat(network.findProblem()).contains("CNI STATUS of plugin first: " + cause);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
          'plugins': [{'type': 'host-local'}]                                 | ADD host-local,ADD first,ADD second
          'loadOnlyInlinedPlugins': false                                     | ADD first,ADD second
          'plugins': [{'type': 'host-local'}], 'loadOnlyInlinedPlugins': true | ADD host-local
          """)
  void attachAppendsPluginsFromNetworkSubdirectory(String fields, String expectedCalls)
      throws IOException {
    node.writeConfig("a.conflist", "{'cniVersion': '1.0.0', 'name': 'net', " + fields + "}");
    node.writeConfig("net/2.conf", "{'type': 'second'}");
    node.writeConfig("net/1.conf", "{'type': 'first'}");
    node.writeConfig("net/3.conf.bak", "{'type': 'absent'}");
    network.attachSandbox(createEndpoint(createPodConfig()));
    assertThat(node.readCalls()).containsExactly(expectedCalls.split(","));
  }

  @Test
  void attachPassesWholeNumbersAsIntegers() throws IOException {
    node.writeChain("{'type': 'first', 'values': [1500.0, 1e10, 0.25]}");
    network.attachSandbox(createEndpoint(createPodConfig()));
    assertThat(node.root.resolve("first.ADD.in")).content().contains("[1500,10000000000,0.25]");
  }

  @Test
  void ipRangesCapabilityRequiresPodCidrOnlyWithoutConfiguredSubnet() throws IOException {
    String plugin =
        "{'type': 'first', 'capabilities': {'ipRanges': true}, 'ipam': {'type': 'host-local'%s}}";
    node.writeChain(plugin.formatted(""));
    assertThat(network.findProblem()).get().asString().contains("needs a pod CIDR");
    node.writeChain(plugin.formatted(", 'ranges': [[{'subnet': '10.0.0.0/24'}]]"));
    assertThat(network.findProblem()).isEmpty();
  }
}

package io.dockline.shim.cni;

import static io.dockline.shim.cni.FakeCniNode.SANDBOX_ID;
import static io.dockline.shim.cni.FakeCniNode.createEndpoint;
import static io.dockline.shim.cni.FakeCniNode.createPodConfig;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(60)
class NetworkGarbageCollectorTest {
  private static final SandboxEndpoint POD = createEndpoint(createPodConfig());

  private FakeCniNode node;
  private PodNetwork network;

  @BeforeEach
  void createNode(@TempDir Path root) throws IOException {
    node = new FakeCniNode(root);
    network = node.createNetwork();
  }

  @Test
  void collectGarbageDeletesOnlyUnlistedSandboxesWithoutNamespace() throws IOException {
    node.writeChain("1.1.0", "{'type': 'first'}, {'type': 'portmap'}");
    String listedId = "cd".repeat(32);
    String startingId = "ef".repeat(32);
    String recordlessId = "01".repeat(32);
    network.attachSandbox(POD);
    network.attachSandbox(new SandboxEndpoint(listedId, POD.config(), "", "/ns"));
    network.attachSandbox(new SandboxEndpoint(startingId, POD.config(), "", node.root.toString()));
    node.installPlugin("first", "[ $CNI_COMMAND != GC ] || exit 1");

    network.collectGarbage(Set.of(listedId, recordlessId));

    assertThat(node.readCalls())
        .containsOnlyOnce("DEL first")
        .endsWith("DEL first", "GC first", "GC portmap");
    assertThat(node.readEnvironment("first", "DEL")).contains("CNI_CONTAINERID=" + SANDBOX_ID);
    JsonNode validAttachments = node.readRequest("portmap", "GC").get("cni.dev/valid-attachments");
    assertThat(validAttachments.findValuesAsText("containerID"))
        .containsExactlyInAnyOrder(listedId, startingId, recordlessId);
    assertThat(validAttachments.findValuesAsText("ifname")).containsOnly("eth0");
  }

  @Test
  void collectGarbageBeforeVersion110SendsOnlyDel() throws IOException {
    node.writeChain("{'type': 'first'}");
    network.attachSandbox(POD);

    network.collectGarbage(Set.of());

    assertThat(node.readCalls()).containsExactly("ADD first", "DEL first");
  }

  @ParameterizedTest
  @ValueSource(strings = {"true", "'True'"})
  void collectGarbageWithDisableGcCallsNoPlugin(String value) throws IOException {
    node.writeConfig(
        "10.conflist",
        "{'cniVersion': '1.1.0', 'name': 'net', 'disableGC': %s, 'plugins': [{'type': 'first'}]}"
            .formatted(value));
    network.attachSandbox(POD);

    network.collectGarbage(Set.of());

    assertThat(node.readCalls()).containsExactly("ADD first");
  }

  @Test
  void collectGarbageDuringAddSendsNoCommand() throws IOException {
    node.writeChain("1.1.0", "{'type': 'first'}");
    node.installPlugin("first", "until [ -e resume ]; do sleep 0.05; done");
    SandboxEndpoint starting =
        new SandboxEndpoint(SANDBOX_ID, POD.config(), "", node.root.toString());
    CompletableFuture<List<String>> add =
        CompletableFuture.supplyAsync(() -> network.attachSandbox(starting));
    await().atMost(Duration.ofSeconds(50)).until(() -> !node.readCalls().isEmpty());

    network.collectGarbage(Set.of());

    Files.createFile(node.root.resolve("resume"));
    assertThat(add.join()).isNotEmpty();
    assertThat(node.readCalls()).containsExactly("ADD first");
  }
}

package io.dockline.shim.oci;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.IDMapping;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.NamespaceOption;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.docker.DockerJson;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Random;
import java.util.function.IntUnaryOperator;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class SpecEditorTest {
  private static final String SPEC =
      """
      {"future": {"number": 18446744073709551615}, "hostname": "docker", "root": {"path": "/merged"},
       "process": {"args": ["sh", "hunter2"], "env": ["TOKEN=hunter2"], "capabilities": {"bounding": ["CAP_KILL"]}},
       "hooks": {"prestart": [{"path": "/hook", "env": ["KEY=hunter2"]}]},
       "mounts": [{"destination": "/sys", "type": "sysfs"}],
       "linux": {"future": 1, "sysctl": {"net.x": "1"}, "namespaces": [{"type": "mount"}, {"type": "network"},
         {"type": "uts"}, {"type": "ipc"}, {"type": "pid", "path": "/proc/9/ns/pid"}, {"type": "future"}]}}
      """;
  private static final IDMapping MAPPING =
      IDMapping.newBuilder().setHostId(0x80000000).setLength(65536).build();

  @Test
  void randomPodJoinsExactlyItsPinsAndKeepsUnknownFields() throws IOException {
    Random random = new Random(14);
    for (int round = 0; round < 300; round++) {
      PodSandboxConfig.Builder pod =
          PodSandboxConfig.newBuilder().setHostname(random.nextBoolean() ? "web" : "");
      NamespaceOption.Builder modes =
          pod.getLinuxBuilder().getSecurityContextBuilder().getNamespaceOptionsBuilder();
      boolean hostNetwork = random.nextBoolean();
      boolean hostIpc = random.nextBoolean();
      boolean mapped = random.nextBoolean();
      modes
          .setNetwork(hostNetwork ? NamespaceMode.NODE : NamespaceMode.POD)
          .setIpc(hostIpc ? NamespaceMode.NODE : NamespaceMode.POD);
      if (mapped) {
        modes.getUsernsOptionsBuilder().addUids(MAPPING).addGids(MAPPING);
      }
      ObjectNode spec = parseSpec();

      SpecEditor.edit(spec, "id", pod.build(), ContainerConfig.getDefaultInstance());

      Map<String, String> expected =
          new HashMap<>(Map.of("mount", "", "pid", "/proc/9/ns/pid", "future", ""));
      expected.put("network", hostNetwork ? null : "/var/run/netns/dockline-id");
      expected.put("ipc", hostIpc ? null : "/run/dockline/sandboxes/id/ipc");
      expected.put(
          "uts",
          hostNetwork && pod.getHostname().isEmpty() ? null : "/run/dockline/sandboxes/id/uts");
      expected.put("user", mapped ? "/run/dockline/sandboxes/id/user" : null);
      expected.values().removeIf(Objects::isNull);
      assertThat(
              spec.at("/linux/namespaces")
                  .valueStream()
                  .collect(
                      Collectors.toMap(n -> n.get("type").asText(), n -> n.path("path").asText())))
          .isEqualTo(expected);
      assertThat(spec.at("/linux/uidMappings/0/hostID").asLong()).isEqualTo(mapped ? 1L << 31 : 0);
      assertThat(spec.at("/mounts/0/type").asText())
          .isEqualTo(mapped && hostNetwork ? "bind" : "sysfs");
      assertThat(spec.toString())
          .contains("18446744073709551615", "\"future\":1")
          .doesNotContain("hostname", "sysctl");
    }
  }

  @Test
  void randomMountsKeepParentsFirstAndPodMountsAfterUnrelatedVolumes() throws IOException {
    Random random = new Random(15);
    List<String> paths = List.of("/a", "/b", "/a/a", "/a/b", "/b/a", "/a/a/a", "/b/b/b");
    for (int round = 0; round < 300; round++) {
      ObjectNode spec = parseSpec();
      ArrayNode mounts = spec.putArray("mounts");
      ContainerConfig.Builder config = ContainerConfig.newBuilder();
      List<String> present = paths.stream().filter(_ -> random.nextBoolean()).toList();
      List<String> requested = present.stream().filter(_ -> random.nextBoolean()).toList();
      present.forEach(path -> mounts.addObject().put("destination", path).put("type", "bind"));
      requested.forEach(path -> config.addMountsBuilder().setContainerPath(path + "/"));

      SpecEditor.edit(spec, "id", PodSandboxConfig.getDefaultInstance(), config.build());

      List<String> order = spec.get("mounts").findValuesAsText("destination");
      assertThat(order).containsExactlyInAnyOrderElementsOf(present);
      for (String path : order) {
        List<String> earlier = order.subList(0, order.indexOf(path));
        assertThat(earlier).noneMatch(other -> other.startsWith(path));
        if (requested.stream().noneMatch(path::startsWith)) {
          assertThat(earlier).noneMatch(requested::contains);
        }
      }
    }
  }

  @Test
  void ambientCapabilityOutsideTheBoundingSetIsNotGranted() throws IOException {
    ContainerConfig.Builder config = ContainerConfig.newBuilder();
    config
        .getLinuxBuilder()
        .getSecurityContextBuilder()
        .getCapabilitiesBuilder()
        .addAddAmbientCapabilities("kill")
        .addAddAmbientCapabilities("SYS_ADMIN");
    ObjectNode spec = parseSpec();

    SpecEditor.edit(spec, "id", PodSandboxConfig.getDefaultInstance(), config.build());

    assertThat(spec.at("/process/capabilities"))
        .hasSize(5)
        .allMatch(set -> set.toString().equals("[\"CAP_KILL\"]"));
  }

  @Test
  void ownerMappingIsIdempotent() {
    IntUnaryOperator mapper = UserNamespaceMounts.toMapper(MAPPING);

    assertThat(IntStream.of(0, 65535, 65536).map(mapper).map(mapper))
        .containsExactly(0x80000000, 0x8000ffff, 65536);
  }

  @Test
  void redactedSpecHasNamesButNoValuesOrArguments() throws IOException {
    assertThat(SpecRedactor.redact(parseSpec()).toString())
        .contains("TOKEN=", "\"sh\"", "/hook")
        .doesNotContain("hunter2");
  }

  private static ObjectNode parseSpec() throws IOException {
    return DockerJson.MAPPER.readValue(SPEC, ObjectNode.class);
  }
}

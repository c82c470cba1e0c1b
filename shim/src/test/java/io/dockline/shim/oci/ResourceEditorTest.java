package io.dockline.shim.oci;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.docker.DockerJson;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.OptionalInt;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ResourceEditorTest {
  private static final long MIB = 1 << 20;
  private static final String V1 = "/sys/fs/cgroup/all rw - cgroup cgroup rw,memory,hugetlb";
  private static final String V2 = "/sys/fs/cgroup rw - cgroup2 cgroup2 rw";
  private static final String OOM_POLICY = "org.systemd.property.OOMPolicy";
  private static final String DOCKER_SPEC =
      """
      {"future": [1], "annotations": {"other": "kept"},
       "mounts": [{"destination": "/sys/fs/cgroup", "options": ["ro"]}],
       "linux": {"future": 2, "resources": {"future": 3, "cpu": {"shares": 2},
         "memory": {"future": 4, "limit": 6291456, "swap": 6291456}}}}
      """;

  @TempDir Path root;

  private final Random random = new Random(14);
  private final LinuxContainerResources.Builder limits = LinuxContainerResources.newBuilder();

  @Test
  void editIsIdempotentAndChangesOnlyLimits() throws IOException {
    List<Cgroups> hosts = List.of(detectCgroups(V1), detectCgroups(V2));
    for (int i = 0; i < 500; i++) {
      Cgroups cgroups = hosts.get(i % 2);
      boolean v2 = cgroups.getLayout() == Cgroups.Layout.V2;
      long memory = random.nextLong(1, 12 * MIB);
      long swap = random.nextInt(3) * MIB;
      long hugeBytes = random.nextInt(3) * 2 * MIB;
      int highKibibytes = random.nextInt(1, 1 << 20);
      limits.clear().setMemoryLimitInBytes(memory).setMemorySwapLimitInBytes(memory + swap);
      limits.putUnified("memory.oom.group", "1\n");
      limits.addHugepageLimitsBuilder().setPageSize("2MB").setLimit(hugeBytes);
      limits.addHugepageLimitsBuilder().setPageSize("1GB");
      if (v2) {
        limits.putUnified("memory.high", highKibibytes + "k");
      }
      OptionalInt systemd = v2 && random.nextBoolean() ? OptionalInt.of(257) : OptionalInt.empty();

      ObjectNode spec = edit(DOCKER_SPEC, cgroups, systemd);

      assertThat(edit(spec.toString(), cgroups, systemd)).hasToString(spec.toString());
      ObjectNode expected = parse(DOCKER_SPEC);
      ObjectNode resources = expected.withObject("/linux/resources");
      if (memory < 6 * MIB) {
        resources.withObjectProperty("memory").put("limit", memory).put("swap", memory + swap);
      }
      if (v2) {
        resources
            .putObject("unified")
            .put("hugetlb.2MB.max", "" + hugeBytes)
            .put("memory.high", "" + highKibibytes * 1024L)
            .put("memory.oom.group", "1");
      } else {
        resources
            .putArray("hugepageLimits")
            .addObject()
            .put("pageSize", "2MB")
            .put("limit", hugeBytes);
      }
      if (systemd.isPresent()) {
        expected
            .withObjectProperty("annotations")
            .put("org.systemd.property.MemoryHigh", "uint64 " + highKibibytes * 1024L)
            .put("org.systemd.property.MemorySwapMax", "uint64 " + swap)
            .put("org.systemd.property.CollectMode", "'inactive-or-failed'")
            .put(OOM_POLICY, "'kill'");
      }
      assertThat((Object) parse(spec.toString())).isEqualTo(parse(expected.toString()));
    }
  }

  @Test
  void oomPolicyIsOmittedWhereSystemdRejectsItOrKillsForNestedCgroups() throws IOException {
    Cgroups cgroups = detectCgroups(V2);
    String privileged = DOCKER_SPEC.replace("\"ro\"", "\"rw\"");
    limits.putUnified("memory.oom.group", "1");

    assertThat(hasOomPolicy(DOCKER_SPEC, cgroups, 252)).isFalse();
    assertThat(hasOomPolicy(DOCKER_SPEC, cgroups, 253)).isTrue();
    assertThat(hasOomPolicy(privileged, cgroups, 258)).isFalse();
    assertThat(hasOomPolicy(privileged, cgroups, 259)).isTrue();
    limits.putUnified("memory.oom.group", "0");
    assertThat(hasOomPolicy(DOCKER_SPEC, cgroups, 259)).isFalse();
  }

  @Test
  void swapLimitThatDockerDiscardedIsNotRestored() throws IOException {
    limits.setMemoryLimitInBytes(5 * MIB).setMemorySwapLimitInBytes(5 * MIB);

    JsonNode memory =
        edit(DOCKER_SPEC.replace(", \"swap\": 6291456", ""), detectCgroups(V1), OptionalInt.empty())
            .at("/linux/resources/memory");

    assertThat(memory.toString()).isEqualTo("{\"future\":4,\"limit\":5242880}");
  }

  private boolean hasOomPolicy(String json, Cgroups cgroups, int version) throws IOException {
    return edit(json, cgroups, OptionalInt.of(version)).path("annotations").has(OOM_POLICY);
  }

  private ObjectNode edit(String json, Cgroups cgroups, OptionalInt systemd) throws IOException {
    ObjectNode spec = parse(json);
    ResourceEditor.edit(spec, limits.build(), cgroups, systemd);
    return spec;
  }

  private static ObjectNode parse(String json) throws IOException {
    return (ObjectNode) DockerJson.MAPPER.readTree(json);
  }

  private Cgroups detectCgroups(String mount) throws IOException {
    Path proc = Files.createDirectories(root.resolve("proc/self"));
    Files.writeString(proc.resolve("mountinfo"), "32 24 0:27 / " + mount + "\n");
    Path cgroupRoot = Files.createDirectories(root.resolve("sys/fs/cgroup"));
    Files.writeString(cgroupRoot.resolve("cgroup.controllers"), "memory hugetlb\n");
    Files.createDirectories(root.resolve("sys/kernel/mm/hugepages/hugepages-2048kB"));
    return Cgroups.detect(root);
  }
}

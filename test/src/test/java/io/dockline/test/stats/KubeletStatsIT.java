package io.dockline.test.stats;

import static io.dockline.test.fixture.Cluster.awaitCluster;
import static io.dockline.test.stats.CgroupFiles.MIB;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import io.dockline.test.fixture.Cluster;
import io.dockline.test.fixture.ClusterTest;
import io.dockline.test.fixture.ConcurrentTest;
import io.dockline.test.fixture.Json;
import java.util.List;
import org.junit.jupiter.api.Tag;

/** Stats and limits as kubelet reports them with its default settings. */
class KubeletStatsIT extends ClusterTest {
  /** Uses 20 MiB of memory and 5 MiB of disk, and logs a line. */
  static final String POD_SPEC =
      """
      containers:
      - name: app
        image: IMAGE
        command: [sh, -c, "echo hello; head -c 5242880 /dev/zero >/file; dd if=/dev/zero bs=20M count=1 | sleep 86400"]
      """;

  @ConcurrentTest
  @Tag("kubelet")
  void summaryAndResourceMetricsIncludeContainer() {
    applyPod("measured", POD_SPEC);

    awaitCluster()
        .untilAsserted(
            () -> {
              JsonNode pod = getPodSummary(cluster, "measured");
              assertContainerStats(pod);
              assertThat(pod.at("/cpu/usageCoreNanoSeconds").asLong()).isPositive();
              assertThat(pod.at("/memory/workingSetBytes").asLong()).isBetween(20 * MIB, 32 * MIB);
              String page = cluster.getKubeletEndpoint("/metrics/resource");
              assertThat(getMetricValues(page, "container_memory_working_set_bytes", "measured"))
                  .singleElement()
                  .matches(bytes -> bytes > 20 * MIB && bytes < 30 * MIB);
              assertThat(getMetricValues(page, "container_cpu_usage_seconds_total", "measured"))
                  .singleElement()
                  .matches(seconds -> seconds > 0);
              assertThat(page).containsPattern("pod_memory_working_set_bytes\\{.*pod=\"measured\"");
            });
  }

  @ConcurrentTest
  @Tag("kubelet-latest")
  void podIsResizedInPlace() {
    applyPod(
        "resized",
        POD_SPEC
            + "  resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {cpu: 200m, memory: 64Mi}}\n");
    cluster.awaitReady("resized");
    String id = cluster.getContainerId("resized");

    cluster.runKubectl(
        "patch",
        "pod",
        "resized",
        "--subresource=resize",
        "-p",
        """
        {"spec": {"containers": [{"name": "app", "resources": {"limits": {"cpu": "400m", "memory": "128Mi"}}}]}}
        """);

    awaitCluster()
        .untilAsserted(
            () -> {
              JsonNode status = cluster.getPod("resized").at("/status/containerStatuses/0");
              assertThat(status.at("/resources/limits/cpu").asText()).isEqualTo("400m");
              assertThat(status.at("/resources/limits/memory").asText()).isEqualTo("128Mi");
              assertThat(status.get("restartCount").asInt()).isZero();
            });
    CgroupFiles cgroup = new CgroupFiles(id);
    assertThat(List.of(cgroup.getCpuQuota(), cgroup.getMemoryLimit()))
        .containsExactly(40_000L, 128 * MIB);
    assertThat(cluster.getContainerId("resized")).isEqualTo(id);
  }

  @ConcurrentTest
  @Tag("kubelet-latest")
  void podOverItsEphemeralStorageLimitIsEvicted() {
    applyPod("over-limit", POD_SPEC + "  resources: {limits: {ephemeral-storage: 2Mi}}\n");

    JsonNode status = cluster.awaitPhase("over-limit", "Failed").get("status");

    assertThat(status.get("reason").asText()).isEqualTo("Evicted");
    assertThat(status.get("message").asText()).contains("ephemeral");
  }

  static void assertContainerStats(JsonNode pod) {
    JsonNode container = pod.at("/containers/0");
    assertThat(container.at("/cpu/usageCoreNanoSeconds").asLong()).isPositive();
    assertThat(container.at("/memory/workingSetBytes").asLong()).isBetween(20 * MIB, 30 * MIB);
    assertThat(container.at("/rootfs/usedBytes").asLong()).isBetween(5 * MIB, 6 * MIB);
    assertThat(container.at("/rootfs/capacityBytes").asLong()).isPositive();
    assertThat(container.at("/logs/usedBytes").asLong()).isPositive();
  }

  static JsonNode getPodSummary(Cluster cluster, String pod) {
    String page = cluster.getKubeletEndpoint("/stats/summary");
    assertThat(page).startsWith("{");
    return Json.parse(page)
        .path("pods")
        .valueStream()
        .filter(one -> one.at("/podRef/name").asText().equals(pod))
        .findAny()
        .orElse(MissingNode.getInstance());
  }

  /** The values of a metric for the pod's container "app". */
  static List<Double> getMetricValues(String page, String name, String pod) {
    return page.lines()
        .filter(
            line ->
                line.startsWith(name + "{container=\"app\"")
                    && line.contains("pod=\"" + pod + "\""))
        .map(line -> Double.valueOf(line.substring(line.indexOf('}') + 2).split(" ")[0]))
        .toList();
  }
}

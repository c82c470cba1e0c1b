package io.dockline.test.stats;

import static io.dockline.test.fixture.Cluster.awaitCluster;
import static io.dockline.test.stats.CgroupFiles.MIB;
import static io.dockline.test.stats.KubeletStatsIT.getMetricValues;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.test.fixture.ClusterTest;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("kubelet-latest")
class KubeletCriStatsIT extends ClusterTest {
  @Test
  void kubeletWithCriStatsGateReportsPodStatsAndMetrics() {
    cluster.restartKubelet("", "PodAndContainerStatsFromCRI=true");
    applyPod("gated", KubeletStatsIT.POD_SPEC);

    awaitCluster()
        .untilAsserted(
            () -> {
              JsonNode pod = KubeletStatsIT.getPodSummary(cluster, "gated");
              KubeletStatsIT.assertContainerStats(pod);
              assertThat(pod.at("/cpu/usageCoreNanoSeconds").asLong()).isPositive();
              assertThat(pod.at("/memory/workingSetBytes").asLong()).isBetween(20 * MIB, 32 * MIB);
              assertThat(pod.at("/network/name").asText()).isEqualTo("eth0");
              assertThat(pod.at("/network/txBytes").asLong()).isPositive();
              assertThat(pod.at("/process_stats/process_count").asLong())
                  .isEqualTo(3 + StatsIT.countPauseProcesses("gated"));
            });

    String page = cluster.getKubeletEndpoint("/metrics/cadvisor");
    assertThat(getMetricValues(page, "container_memory_rss", "gated"))
        .singleElement()
        .matches(bytes -> bytes > 20 * MIB && bytes < 24 * MIB);
    assertThat(getMetricValues(page, "container_fs_usage_bytes", "gated"))
        .singleElement()
        .matches(bytes -> bytes > 5 * MIB && bytes < 6 * MIB);
    assertThat(getMetricValues(page, "container_cpu_usage_seconds_total", "gated")).hasSize(1);
    assertThat(page)
        .containsPattern(
            "container_network_transmit_bytes_total\\{.*interface=\"eth0\".*pod=\"gated\"");
  }
}

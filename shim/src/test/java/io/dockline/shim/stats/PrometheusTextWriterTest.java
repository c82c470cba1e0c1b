package io.dockline.shim.stats;

import static io.dockline.cgroups.CgroupStats.ABSENT;
import static io.dockline.cgroups.CgroupStats.UNLIMITED;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.PodSandboxMetadata;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.List;
import java.util.Random;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;

class PrometheusTextWriterTest {
  private static final Pattern LABEL = Pattern.compile("\\w+=\"((?:[^\"\\\\]|\\\\[\\\\\"n])*)\"");

  @Test
  void writeGroupsOrdersSeriesByMetricAndKeepsFractionalSeconds() throws IOException {
    MetricGroup first = createGroup("a");
    first.add(ContainerMetric.MEMORY_FAILCNT, 7);
    first.add(ContainerMetric.CPU_USAGE_SECONDS_TOTAL, 5_000_001, "total");
    first.add(ContainerMetric.MEMORY_SWAP, ABSENT);
    MetricGroup second = createGroup("b");
    second.add(ContainerMetric.CPU_USAGE_SECONDS_TOTAL, 12_500_000_000L, "total");
    second.add(ContainerMetric.THREADS_MAX, UNLIMITED);

    assertThat(writePage(first, second).replace("id=\"/id\",image=\"image\",name=\"name\",", ""))
        .isEqualTo(
            """
            # HELP container_cpu_usage_seconds_total CPU time used.
            # TYPE container_cpu_usage_seconds_total counter
            container_cpu_usage_seconds_total{container="a",namespace="ns",pod="a",cpu="total"} 0.005000001
            container_cpu_usage_seconds_total{container="b",namespace="ns",pod="b",cpu="total"} 12.500000000
            # HELP container_memory_failcnt Times that memory use reached the limit.
            # TYPE container_memory_failcnt counter
            container_memory_failcnt{container="a",namespace="ns",pod="a"} 7
            # HELP container_threads_max The limit on threads, or 0 for none.
            # TYPE container_threads_max gauge
            container_threads_max{container="b",namespace="ns",pod="b"} 0
            """);
    assertThat(second.toCri().getFirst().getValue().getValue()).isEqualTo(12);
  }

  @Test
  void writeGroupsRoundTripsRandomLabelValues() throws IOException {
    Random random = new Random(16);
    String alphabet = "\\\"\n\r{},=# n%é\0";
    for (int round = 0; round < 1000; round++) {
      StringBuilder builder = new StringBuilder();
      random
          .ints(random.nextInt(12), 0, alphabet.length())
          .forEach(i -> builder.append(alphabet.charAt(i)));
      String text = builder.toString();
      MetricGroup group = createGroup(text);
      group.add(ContainerMetric.NETWORK_RECEIVE_BYTES_TOTAL, 1, text);

      String[] lines = writePage(group).split("\n", -1);

      assertThat(lines).hasSize(4);
      assertThat(LABEL.matcher(lines[2]).replaceAll(""))
          .isEqualTo("container_network_receive_bytes_total{,,,,,,} 1");
      assertThat(LABEL.matcher(lines[2]).results().map(label -> label.group(1).translateEscapes()))
          .containsExactly(text, "/id", "image", "name", "ns", text, text);
    }
  }

  private static MetricGroup createGroup(String name) {
    return new MetricGroup(
        name,
        "/id",
        "image",
        "name",
        PodSandboxMetadata.newBuilder().setNamespace("ns").setName(name).build());
  }

  private static String writePage(MetricGroup... groups) throws IOException {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    PrometheusTextWriter.writeGroups(List.of(groups), out);
    return out.toString(UTF_8);
  }
}

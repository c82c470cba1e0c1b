package io.dockline.shim.stats;

import static io.dockline.cgroups.CgroupStats.ABSENT;
import static io.dockline.cgroups.CgroupStats.UNLIMITED;

import io.dockline.api.v1.Metric;
import io.dockline.api.v1.PodSandboxMetadata;
import java.util.ArrayList;
import java.util.List;

/** The series of one cgroup or one pod's network, which have the same common labels. */
final class MetricGroup {
  /**
   * {@code labelValues} are those of the metric's own labels. {@code value} is in nanoseconds if
   * {@link ContainerMetric#isDuration}.
   */
  record Series(ContainerMetric metric, List<String> labelValues, long value) {}

  private final List<String> commonLabelValues;
  private final List<Series> series = new ArrayList<>();

  MetricGroup(String container, String id, String image, String name, PodSandboxMetadata pod) {
    commonLabelValues = List.of(container, id, image, name, pod.getNamespace(), pod.getName());
  }

  /** The values of {@link ContainerMetric#COMMON_LABELS}. */
  List<String> getCommonLabelValues() {
    return commonLabelValues;
  }

  List<Series> getSeries() {
    return series;
  }

  /** Omits an absent value. As in cAdvisor, 0 stands for no limit. */
  void add(ContainerMetric metric, long value, String... labelValues) {
    if (value != ABSENT) {
      series.add(new Series(metric, List.of(labelValues), value == UNLIMITED ? 0 : value));
    }
  }

  /** CRI's values are integers, so durations are truncated. An unset timestamp means "now". */
  List<Metric> toCri() {
    Metric common = Metric.newBuilder().addAllLabelValues(commonLabelValues).build();
    List<Metric> metrics = new ArrayList<>(series.size());
    for (Series one : series) {
      long value =
          one.metric.isDuration() ? one.value / ContainerMetric.NANOS_PER_SECOND : one.value;
      metrics.add(
          common.toBuilder()
              .setName(one.metric.getMetricName())
              .setMetricType(one.metric.getType())
              .addAllLabelValues(one.labelValues)
              .setValue(CgroupSample.toUInt64(value))
              .build());
    }
    return metrics;
  }
}

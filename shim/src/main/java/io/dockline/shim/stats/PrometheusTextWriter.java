package io.dockline.shim.stats;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.escape.Escaper;
import com.google.common.escape.Escapers;
import io.dockline.api.v1.MetricType;
import java.io.IOException;
import java.io.OutputStream;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;

/**
 * Writes container metrics in Prometheus's text format 0.0.4.
 *
 * <p>The Prometheus client cannot write them: it appends {@code _total} to the name of every
 * counter, and cAdvisor's {@code container_memory_failcnt} is a counter.
 *
 * <p>Series have no timestamp, so that Prometheus ends them when their container exits.
 */
final class PrometheusTextWriter {
  private static final int NANOS_SCALE = 9;
  private static final Escaper LABEL_VALUE_ESCAPER =
      Escapers.builder()
          .addEscape('\\', "\\\\")
          .addEscape('"', "\\\"")
          .addEscape('\n', "\\n")
          .build();

  @SuppressWarnings("ArrayRecordComponent") // Lines are never compared, and share the array.
  private record Line(byte[] commonLabels, MetricGroup.Series series) {}

  private PrometheusTextWriter() {}

  static void writeGroups(List<MetricGroup> groups, OutputStream out) throws IOException {
    // The format requires that the series of one metric are consecutive.
    Map<ContainerMetric, List<Line>> families = new EnumMap<>(ContainerMetric.class);
    for (MetricGroup group : groups) {
      StringBuilder labels = new StringBuilder();
      appendLabels(labels, ContainerMetric.COMMON_LABELS, group.getCommonLabelValues());
      byte[] commonLabels = labels.substring(1).getBytes(UTF_8);
      for (MetricGroup.Series series : group.getSeries()) {
        families
            .computeIfAbsent(series.metric(), _ -> new ArrayList<>(groups.size()))
            .add(new Line(commonLabels, series));
      }
    }
    for (Map.Entry<ContainerMetric, List<Line>> family : families.entrySet()) {
      writeFamily(family.getKey(), family.getValue(), out);
    }
  }

  private static void writeFamily(ContainerMetric metric, List<Line> lines, OutputStream out)
      throws IOException {
    String name = metric.getMetricName();
    String type = metric.getType() == MetricType.COUNTER ? "counter" : "gauge";
    out.write(("# HELP " + name + " " + metric.getHelp() + "\n").getBytes(UTF_8));
    out.write(("# TYPE " + name + " " + type + "\n").getBytes(UTF_8));
    byte[] prefix = (name + "{").getBytes(UTF_8);
    StringBuilder suffix = new StringBuilder();
    for (Line line : lines) {
      suffix.setLength(0);
      appendLabels(suffix, metric.getLabels(), line.series.labelValues());
      suffix.append("} ");
      long value = line.series.value();
      if (metric.isDuration() && value != 0) {
        suffix.append(BigDecimal.valueOf(value, NANOS_SCALE).toPlainString());
      } else {
        suffix.append(value);
      }
      out.write(prefix);
      out.write(line.commonLabels);
      out.write(suffix.append('\n').toString().getBytes(UTF_8));
    }
  }

  /** Appends each label after a comma. */
  private static void appendLabels(StringBuilder out, List<String> names, List<String> values) {
    for (int i = 0; i < names.size(); i++) {
      out.append(',').append(names.get(i)).append("=\"");
      out.append(LABEL_VALUE_ESCAPER.escape(values.get(i))).append('"');
    }
  }
}

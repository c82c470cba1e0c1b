package io.dockline.test.metrics;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.test.fixture.Cluster;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Shell;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Translates a ServiceMonitor to scrape configs, with the target selection and labels of the
 * Prometheus Operator, which no distribution packages. The interval is left to the global config.
 *
 * @see <a
 *     href="https://github.com/prometheus-operator/prometheus-operator/blob/main/pkg/prometheus/promcfg.go">generateServiceMonitorConfig</a>
 */
final class ServiceMonitorTranslator {
  private static final String META = "__meta_kubernetes_";
  private static final Map<String, String> RELABELING_KEYS =
      Map.of("sourceLabels", "source_labels", "targetLabel", "target_label");

  private ServiceMonitorTranslator() {}

  static List<Map<String, Object>> translateManifest(Path manifest) {
    // A local empty patch converts YAML to JSON without the resource's definition.
    JsonNode spec =
        Json.parse(
                Shell.runWithInput(
                    "",
                    Cluster.buildKubectlCommand(
                        "patch", "--local", "--type=merge", "-p={}", "-o=json", "-f=" + manifest)))
            .get("spec");
    List<Map<String, Object>> jobs = new ArrayList<>();
    for (JsonNode endpoint : spec.get("endpoints")) {
      List<Map<String, Object>> relabelings = new ArrayList<>();
      for (Map.Entry<String, JsonNode> label : spec.at("/selector/matchLabels").properties()) {
        relabelings.add(
            keepTargets(
                "service_label_" + label.getKey().replaceAll("\\W", "_"), label.getValue()));
      }
      relabelings.add(keepTargets("endpoint_port_name", endpoint.get("port")));
      relabelings.add(copyLabel("endpoint_address_target_name", "node"));
      relabelings.add(copyLabel("namespace", "namespace"));
      relabelings.add(copyLabel("service_name", "service"));
      relabelings.add(copyLabel("service_name", "job"));
      relabelings.add(copyLabel("endpoint_port_name", "endpoint"));
      relabelings.addAll(translateRelabelings(endpoint.path("relabelings")));
      Map<String, Object> discovery =
          Map.of(
              "role",
              "endpoints",
              "namespaces",
              Map.of("names", spec.at("/namespaceSelector/matchNames")));
      jobs.add(
          Map.of(
              "job_name", "serviceMonitor/" + jobs.size(),
              "scheme", endpoint.get("scheme"),
              "metrics_path", endpoint.get("path"),
              "honor_labels", endpoint.path("honorLabels").asBoolean(),
              "kubernetes_sd_configs", List.of(discovery),
              "relabel_configs", relabelings,
              "metric_relabel_configs", translateRelabelings(endpoint.path("metricRelabelings"))));
    }
    return jobs;
  }

  private static Map<String, Object> keepTargets(String metaLabel, JsonNode value) {
    return Map.of("action", "keep", "source_labels", List.of(META + metaLabel), "regex", value);
  }

  private static Map<String, Object> copyLabel(String metaLabel, String targetLabel) {
    return Map.of("source_labels", List.of(META + metaLabel), "target_label", targetLabel);
  }

  private static List<Map<String, Object>> translateRelabelings(JsonNode relabelings) {
    List<Map<String, Object>> translated = new ArrayList<>();
    for (JsonNode relabeling : relabelings) {
      Map<String, Object> fields = new HashMap<>();
      relabeling.forEachEntry(
          (key, value) -> fields.put(RELABELING_KEYS.getOrDefault(key, key), value));
      translated.add(fields);
    }
    return translated;
  }
}

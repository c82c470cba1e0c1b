package io.dockline.bench;

import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.databind.JsonNode;
import com.google.common.collect.Maps;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Node;
import java.math.BigDecimal;
import java.math.MathContext;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;

/** Aggregates the nodes' samples, and formats them as Markdown tables and as JSON. */
final class BenchmarkReport {
  private static final String DOCKLINE_COLUMN = RuntimeUnderTest.DOCKLINE.displayName;

  private record Summary(double median, double p99, int samples) {
    static Summary of(List<Double> values) {
      // Nearest-rank method: with fewer than 100 samples, the 99th percentile is the maximum.
      List<Double> sorted = values.stream().sorted().toList();
      int count = sorted.size();
      return new Summary(
          (sorted.get((count - 1) / 2) + sorted.get(count / 2)) / 2,
          sorted.get(Math.ceilDiv(99 * count, 100) - 1),
          count);
    }

    @Override
    public String toString() {
      return samples == 1 ? formatNumber(median) : formatNumber(median) + " / " + formatNumber(p99);
    }
  }

  /** A ratio is the best peer's value divided by dockline's, or null if either is missing. */
  private record Row(
      String metric,
      @JsonProperty("of") Map<String, Summary> summaries,
      Double medianRatio,
      Double p99Ratio) {}

  private record TargetResult(
      String metric, String against, double target, double ratio, boolean met) {}

  private final Map<String, Map<String, List<Double>>> samples = new LinkedHashMap<>();
  private final Set<JsonNode> problems = new LinkedHashSet<>();

  void addResults(JsonNode response) {
    for (JsonNode sample : response.get("samples")) {
      samples
          .computeIfAbsent(sample.get("metric").asText(), _ -> new LinkedHashMap<>())
          .computeIfAbsent(sample.get("of").asText(), _ -> new ArrayList<>())
          .add(sample.get("value").asDouble());
    }
    response.get("problems").forEach(problems::add);
  }

  boolean hasDocklineErrors() {
    return problems.stream()
        .anyMatch(problem -> problem.get("of").asText().equals(DOCKLINE_COLUMN));
  }

  String toJson() {
    return Json.write(
            Map.of(
                "setting",
                describeEnvironment(),
                "metrics",
                buildRows(),
                "targets",
                evaluateTargets(),
                "problems",
                problems))
        + "\n";
  }

  String toMarkdown() {
    List<String> columns =
        new ArrayList<>(
            RuntimeUnderTest.getSelectedRuntimes().stream()
                .map(runtime -> runtime.displayName)
                .toList());
    columns.add(BenchmarkRunner.BASELINE_COLUMN);
    List<List<String>> metricTable = new ArrayList<>();
    metricTable.add(joinCells("Median / 99th percentile, in ms", columns, "Best peer ÷ dockline"));
    for (Row row : buildRows()) {
      metricTable.add(
          joinCells(
              row.metric(),
              columns.stream()
                  .map(column -> Objects.toString(row.summaries().get(column), ""))
                  .toList(),
              row.medianRatio() == null
                  ? ""
                  : "%.2f / %.2f".formatted(row.medianRatio(), row.p99Ratio())));
    }
    List<List<String>> targetTable = new ArrayList<>();
    targetTable.add(List.of("Metric", "Against", "Target", "Ratio", "Met"));
    for (TargetResult result : evaluateTargets()) {
      targetTable.add(
          List.of(
              result.metric(),
              result.against(),
              "%.2f".formatted(result.target()),
              "%.2f".formatted(result.ratio()),
              result.met() ? "yes" : "NO"));
    }
    StringBuilder text =
        new StringBuilder(
            describeEnvironment() + "\n\n" + formatTable(metricTable) + formatTable(targetTable));
    for (JsonNode problem : problems) {
      text.append(
          "- %s failed at %s: %s\n"
              .formatted(
                  problem.get("of").asText(),
                  problem.get("metric").asText(),
                  problem.get("text").asText()));
    }
    return text.toString();
  }

  private static String describeEnvironment() {
    return "Docker %d, %d pods, %d rounds, %d more bytes of annotations, %d processors, Linux %s"
        .formatted(
            Node.getEngineMajorVersion(),
            BenchmarkOptions.POD_COUNT,
            BenchmarkOptions.ROUND_COUNT,
            BenchmarkOptions.ANNOTATION_BYTES,
            Runtime.getRuntime().availableProcessors(),
            System.getProperty("os.version"));
  }

  private List<Row> buildRows() {
    List<Row> rows = new ArrayList<>();
    samples.forEach(
        (metric, values) -> {
          Map<String, Summary> summaries = Map.copyOf(Maps.transformValues(values, Summary::of));
          rows.add(
              new Row(
                  metric,
                  summaries,
                  computeRatio(summaries, Summary::median),
                  computeRatio(summaries, Summary::p99)));
        });
    return rows;
  }

  private static Double computeRatio(
      Map<String, Summary> summaries, Function<Summary, Double> statistic) {
    Map<String, Double> values = Maps.transformValues(summaries, statistic::apply);
    return PerformanceTarget.findBestPeerValue(values)
        .filter(_ -> summaries.containsKey(DOCKLINE_COLUMN))
        .map(best -> best / values.get(DOCKLINE_COLUMN))
        .orElse(null);
  }

  private List<TargetResult> evaluateTargets() {
    List<TargetResult> results = new ArrayList<>();
    for (PerformanceTarget target : PerformanceTarget.ALL) {
      Map<String, Double> medians =
          Maps.transformValues(
              samples.getOrDefault(target.metric(), Map.of()),
              values -> Summary.of(values).median());
      target
          .findReferenceMedian(medians)
          .filter(_ -> medians.containsKey(DOCKLINE_COLUMN))
          .map(reference -> reference / medians.get(DOCKLINE_COLUMN))
          .map(
              ratio ->
                  new TargetResult(
                      target.metric(),
                      target.reference().displayName,
                      target.minRatio(),
                      ratio,
                      ratio >= target.minRatio()))
          .ifPresent(results::add);
    }
    return results;
  }

  private static List<String> joinCells(String first, List<String> middle, String last) {
    return Stream.of(List.of(first), middle, List.of(last)).flatMap(List::stream).toList();
  }

  private static String formatNumber(double value) {
    return new BigDecimal(value, new MathContext(3)).toPlainString();
  }

  private static String formatTable(List<List<String>> lines) {
    StringBuilder format = new StringBuilder("|");
    StringBuilder separator = new StringBuilder("|");
    for (int i = 0; i < lines.getFirst().size(); i++) {
      int column = i;
      int width = lines.stream().mapToInt(line -> line.get(column).length()).max().orElseThrow();
      format.append(" %-").append(width).append("s |");
      separator.append("-".repeat(width + 2)).append('|');
    }
    List<String> text =
        new ArrayList<>(
            lines.stream().map(line -> format.toString().formatted(line.toArray())).toList());
    text.add(1, separator.toString());
    return String.join("\n", text) + "\n\n";
  }
}

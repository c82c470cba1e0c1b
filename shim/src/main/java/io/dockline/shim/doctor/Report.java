package io.dockline.shim.doctor;

import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.shim.doctor.Finding.Status;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/** The findings of all checks, formatted as text or JSON. */
public final class Report {
  private static final int JSON_VERSION = 1;

  private record Row(String check, Finding finding) {}

  /** One RPC of the {@link TrialPod}. */
  record Step(String name, Duration duration) {
    double toMillis() {
      return Math.round(duration.toNanos() / 1e5) / 10.0;
    }
  }

  private final List<Row> rows = new ArrayList<>();
  private final List<Step> steps = new ArrayList<>();

  Report() {}

  void addFindings(String check, List<Finding> findings) {
    findings.forEach(finding -> rows.add(new Row(check, finding)));
  }

  void addSteps(List<Step> completedSteps) {
    steps.addAll(completedSteps);
  }

  public long countProblems() {
    return rows.stream().filter(row -> row.finding.status() == Status.PROBLEM).count();
  }

  public String toText() {
    StringBuilder text = new StringBuilder();
    for (Row row : rows) {
      Finding finding = row.finding;
      text.append(
          "%-8s %-14s %s\n".formatted(finding.status().getLabel(), row.check, finding.message()));
      if (!finding.fix().isEmpty()) {
        text.append("%23s Fix: %s\n".formatted("", finding.fix()));
      }
    }
    for (Step step : steps) {
      text.append(
          String.format(Locale.ROOT, "%23s %-18s %8.1f ms\n", "", step.name, step.toMillis()));
    }
    long problemCount = countProblems();
    String summary =
        problemCount == 1 ? "1 problem" : (problemCount == 0 ? "No" : problemCount) + " problems";
    return text + "\n" + summary + " found.";
  }

  public String toJson() {
    ObjectNode json =
        JsonNodeFactory.instance
            .objectNode()
            .put("version", JSON_VERSION)
            .put("problems", countProblems());
    ArrayNode findings = json.putArray("findings");
    for (Row row : rows) {
      findings
          .addObject()
          .put("check", row.check)
          .put("status", row.finding.status().getLabel())
          .put("message", row.finding.message())
          .put("fix", row.finding.fix());
    }
    ArrayNode podSteps = json.putArray("podSteps");
    steps.forEach(
        step -> podSteps.addObject().put("step", step.name).put("milliseconds", step.toMillis()));
    return json.toPrettyString();
  }
}

package io.dockline.test.doctor;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.util.List;
import java.util.stream.Stream;

/** The report of one run of {@code dockline doctor --output json}. */
record Diagnosis(JsonNode json) {
  static Diagnosis runDoctor(String... flags) {
    return runDoctorWithWrapper(List.of(), flags);
  }

  /** Runs {@code script} and then doctor, in a private mount namespace. */
  static Diagnosis runDoctorWithMounts(String script, String... flags) {
    return runDoctorWithWrapper(
        List.of(
            "unshare",
            "--mount",
            "--propagation=private",
            "sh",
            "-ec",
            script + "; exec \"$@\"",
            "-"),
        flags);
  }

  static Diagnosis runDoctorWithWrapper(List<String> wrapper, String... flags) {
    List<String> doctor = List.of(Server.getExecutable(), "doctor", "--output", "json");
    Shell.Result result =
        Shell.tryRun("", Stream.of(wrapper, doctor, List.of(flags)).flatMap(List::stream).toList());
    assertThat(result.stderr()).isEmpty();
    Diagnosis diagnosis = new Diagnosis(Json.parse(result.stdout()));
    int problems = diagnosis.getFindings("problem").size();
    assertThat(diagnosis.json.get("problems").asInt()).isEqualTo(problems);
    assertThat(result.exitCode()).isEqualTo(problems == 0 ? 0 : 1);
    return diagnosis;
  }

  /** Returns the findings with {@code status}, each as {@code CHECK: MESSAGE Fix: FIX}. */
  List<String> getFindings(String status) {
    return json.get("findings")
        .valueStream()
        .filter(finding -> finding.get("status").asText().equals(status))
        .map(
            finding ->
                "%s: %s Fix: %s"
                    .formatted(
                        finding.get("check").asText(),
                        finding.get("message").asText(),
                        finding.get("fix").asText()))
        .toList();
  }

  /** Asserts that these are all the problems, in order. A {@code *} matches any text. */
  Diagnosis assertProblems(String... patterns) {
    return assertMatches(getFindings("problem"), patterns);
  }

  /** As {@link #assertProblems}, but ignores the host's free disk space. */
  Diagnosis assertWarnings(String... patterns) {
    return assertMatches(
        getFindings("warning").stream().filter(warning -> !warning.startsWith("disk:")).toList(),
        patterns);
  }

  private Diagnosis assertMatches(List<String> findings, String... patterns) {
    assertThat(findings).hasSameSizeAs(patterns);
    for (int i = 0; i < patterns.length; i++) {
      assertThat(findings.get(i)).containsSubsequence(patterns[i].split("\\*"));
    }
    return this;
  }

  List<String> getStepNames() {
    return json.get("podSteps").findValuesAsText("step");
  }
}

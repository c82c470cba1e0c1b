package io.dockline.bench;

import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/**
 * The entry point of hack/bench: starts the nodes, runs each part on them, and writes the report.
 */
public final class BenchmarkMain {
  private final BenchmarkReport report = new BenchmarkReport();

  private BenchmarkMain() {}

  public static void main(String[] arguments) throws IOException {
    BenchmarkMain benchmark = new BenchmarkMain();
    for (BenchmarkPart.Stage stage : BenchmarkPart.Stage.values()) {
      if (stage == BenchmarkPart.Stage.EMPTY) {
        benchmark.runStage(
            stage, RuntimeUnderTest.getSelectedRuntimes(), BenchmarkOptions.ROUND_COUNT);
      } else {
        RuntimeUnderTest.getSelectedRuntimes()
            .forEach(runtime -> benchmark.runStage(stage, List.of(runtime), 1));
      }
    }
    String table = benchmark.report.toMarkdown();
    System.out.print(table);
    Files.writeString(BenchmarkOptions.OUTPUT_DIRECTORY.resolve("results.md"), table);
    Files.writeString(
        BenchmarkOptions.OUTPUT_DIRECTORY.resolve("results.json"), benchmark.report.toJson());
    System.exit(benchmark.report.hasDocklineErrors() ? 1 : 0);
  }

  private void runStage(BenchmarkPart.Stage stage, List<RuntimeUnderTest> runtimes, int rounds) {
    List<BenchmarkPart> parts = BenchmarkPart.getSelectedParts(stage);
    if (parts.isEmpty()) {
      return;
    }
    List<NodeProcess> nodes = new ArrayList<>();
    try {
      runtimes.forEach(runtime -> nodes.add(new NodeProcess(runtime, stage)));
      nodes.forEach(node -> report.addResults(node.readResponse()));
      for (BenchmarkPart part : parts) {
        long startNanos = System.nanoTime();
        for (int iteration = 0; iteration < rounds * part.getIterationsPerRound(); iteration++) {
          nodes.forEach(node -> report.addResults(node.runPart(part)));
          Collections.rotate(nodes, 1);
        }
        System.err.printf(
            "%s on %s: %.0f s%n",
            part, runtimes, BenchmarkRunner.getMillisSince(startNanos) / 1000);
      }
    } finally {
      nodes.forEach(NodeProcess::close);
    }
  }
}

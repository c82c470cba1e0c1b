package io.dockline.bench;

import java.util.EnumSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;

/**
 * The selectable measurements, in execution order. In lowercase, the constants are the arguments of
 * hack/bench.
 */
enum BenchmarkPart {
  LIFECYCLE(Stage.EMPTY, LifecycleBenchmark::measureStartAndStop),
  EXEC(Stage.EMPTY, LifecycleBenchmark::measureExecAndUpdate),
  OUTPUT(Stage.EMPTY, ThroughputBenchmark::measureExecOutput),
  FORWARD(Stage.EMPTY, ThroughputBenchmark::measurePortForward),
  LOGS(Stage.EMPTY, ThroughputBenchmark::measureLogs),
  FILL(Stage.FULL, ConcurrencyBenchmark::fillNode),
  READS(Stage.FULL, ReadBenchmark::measureReads),
  STATS(Stage.FULL, ReadBenchmark::measureStats),
  IDLE(Stage.FULL, IdleBenchmark::measureUsage),
  BURST(Stage.FULL, ConcurrencyBenchmark::measureExecBurst),
  RPCS(Stage.FULL, RpcBenchmark::measureRpcs),
  CRICTL(Stage.FULL, RpcBenchmark::measureCrictl),
  CHURN(Stage.FULL, ConcurrencyBenchmark::measurePodChurn),
  IMAGES(Stage.FULL, ImageBenchmark::measureImageRpcs),
  RESTART(Stage.FULL, RestartBenchmark::measureRestart),
  COLD(Stage.FULL, RestartBenchmark::measureFirstCalls),
  SCRAPE(Stage.FULL, ScrapeBenchmark::measureScrape),
  INSPECT(Stage.FULL, BenchmarkRunner::runInspectScript),
  DEPLOYMENT(Stage.CLUSTER, DeploymentBenchmark::measureScaling);

  /** Each stage runs on new nodes. */
  enum Stage {
    /**
     * All nodes run concurrently and are measured alternately, so that drift affects them equally.
     */
    EMPTY,
    /** One node at a time, since an idle full node still uses CPU. */
    FULL,
    /** One node at a time, under kubelet. */
    CLUSTER
  }

  /** The code that a part runs inside a node. */
  interface Task {
    void run(BenchmarkRunner runner) throws Exception;
  }

  final Stage stage;
  final Task task;

  BenchmarkPart(Stage stage, Task task) {
    this.stage = stage;
    this.task = task;
  }

  /** A difference of 5% is distinguishable from drift only with many short iterations. */
  int getIterationsPerRound() {
    return this == LIFECYCLE || this == EXEC ? 4 : 1;
  }

  /**
   * The selected parts of {@code stage}. {@link #FILL} is implied by any other part of its stage.
   */
  static List<BenchmarkPart> getSelectedParts(Stage stage) {
    Set<BenchmarkPart> parts = EnumSet.noneOf(BenchmarkPart.class);
    for (String name : BenchmarkOptions.getString("PARTS").split(",")) {
      parts.add(valueOf(name.toUpperCase(Locale.ROOT)));
    }
    parts.removeIf(part -> part.stage != stage);
    if (stage == Stage.FULL && !parts.isEmpty()) {
      parts.add(FILL);
    }
    return List.copyOf(parts);
  }
}

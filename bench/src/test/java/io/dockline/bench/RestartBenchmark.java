package io.dockline.bench;

import io.dockline.test.fixture.ContainerSpec;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletionException;

/** Measures a server's startup on a full node. */
final class RestartBenchmark {
  private static final int RESTART_TIMEOUT_MILLIS = 120_000;

  private RestartBenchmark() {}

  static void measureRestart(BenchmarkRunner runner) throws IOException, InterruptedException {
    for (int round = 0; round < BenchmarkOptions.ROUND_COUNT; round++) {
      runner.recordSample("Restart, until the first full list", restartServer(runner));
      runner.recordSample("Server's CPU time until then", runner.process.getCpuMillis());
    }
  }

  static void measureFirstCalls(BenchmarkRunner runner) throws IOException, InterruptedException {
    List<ReadOperation> reads = new ArrayList<>(ReadBenchmark.createReads(runner));
    reads.add(ReadBenchmark.createContainerStatsRead(runner));
    for (int round = 0; round < BenchmarkOptions.ROUND_COUNT; round++) {
      restartServer(runner);
      for (ReadOperation read : reads) {
        String metric = read.metric() + ", just after a restart";
        runner.runTask(metric, _ -> runner.recordSample(metric, read.sampler().applyAsDouble(0)));
      }
      PodWorkload.StartedPod pod = runner.workload.startPod(ContainerSpec.sleeper("app"));
      PodWorkload.assertRunning(pod);
      runner.recordSample(
          "Pod start, just after a restart",
          pod.millisByRpc().values().stream().reduce(0.0, Double::sum));
      pod.remove();
    }
  }

  /**
   * Returns the milliseconds from exec until ListPodSandbox and ListContainers are both complete.
   */
  private static double restartServer(BenchmarkRunner runner)
      throws IOException, InterruptedException {
    runner.client.close();
    runner.process.kill();
    // Lets the other daemons detect the closed connections.
    Thread.sleep(300);
    long startNanos = System.nanoTime();
    runner.client = runner.process.start();
    while (true) {
      try {
        double elapsedMillis = BenchmarkRunner.getMillisSince(startNanos);
        return elapsedMillis
            + ReadBenchmark.createSandboxListRead(runner).sampler().applyAsDouble(0)
            + ReadBenchmark.createContainerListRead(runner).sampler().applyAsDouble(0);
      } catch (CompletionException | AssertionError e) {
        if (BenchmarkRunner.getMillisSince(startNanos) > RESTART_TIMEOUT_MILLIS) {
          throw e;
        }
        Thread.sleep(5);
      }
    }
  }
}

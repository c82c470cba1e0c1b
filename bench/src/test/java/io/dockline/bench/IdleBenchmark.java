package io.dockline.bench;

import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.Map;

/** Measures the CPU and memory usage of an idle full node that kubelet polls. */
final class IdleBenchmark {
  private IdleBenchmark() {}

  static void measureUsage(BenchmarkRunner runner) throws IOException, InterruptedException {
    Map<ReadOperation, Integer> intervalSeconds = new LinkedHashMap<>();
    // Kubelet lists every second for the PLEG, and every two seconds for housekeeping.
    for (int seconds = 1; seconds <= 2; seconds++) {
      intervalSeconds.put(ReadBenchmark.createSandboxListRead(runner), seconds);
      intervalSeconds.put(ReadBenchmark.createContainerListRead(runner), seconds);
    }
    intervalSeconds.put(RpcBenchmark.createStatusRead(runner), 5);
    intervalSeconds.put(RpcBenchmark.createVersionRead(runner), 10);
    intervalSeconds.put(RpcBenchmark.createImageFsInfoRead(runner), 10);
    intervalSeconds.put(ReadBenchmark.createContainerStatsRead(runner), 10);
    intervalSeconds.put(ReadBenchmark.createImageListRead(runner, "ListImages", 2), 30);

    double startNodeCpuMillis = runner.process.getNodeCpuMillis();
    double startServerCpuMillis = runner.process.getCpuMillis();
    long startNanos = System.nanoTime();
    for (int second = 0; second < BenchmarkOptions.IDLE_SECONDS; second++) {
      for (Map.Entry<ReadOperation, Integer> poll : intervalSeconds.entrySet()) {
        if (second % poll.getValue() == 0) {
          poll.getKey().sampler().applyAsDouble(second);
        }
      }
      Thread.sleep(
          Math.max(0, (second + 1) * 1000L - (long) BenchmarkRunner.getMillisSince(startNanos)));
    }
    double seconds = BenchmarkRunner.getMillisSince(startNanos) / 1000;
    runner.recordSample(
        "Idle node's CPU (millicores)",
        (runner.process.getNodeCpuMillis() - startNodeCpuMillis) / seconds);
    runner.recordSample(
        "Idle server's CPU (millicores)",
        (runner.process.getCpuMillis() - startServerCpuMillis) / seconds);
    runner.recordSample("Idle server's RSS (MiB)", runner.process.readStatusMebibytes("VmRSS"));
    runner.recordSample("Full node's PSS (MiB)", runner.process.readNodePssMebibytes());
  }
}

package io.dockline.bench;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.PodContainer;
import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;

/** Measures concurrent RPCs, and the latency of ListContainers during them. */
final class ConcurrencyBenchmark {
  private static final int FILL_CLIENT_COUNT = 8;
  private static final int EXEC_COUNT = 200;
  private static final int CHURN_CLIENT_COUNT = 4;
  private static final int CHURN_POD_COUNT = 40;

  private ConcurrencyBenchmark() {}

  static void fillNode(BenchmarkRunner runner) {
    long startNanos = System.nanoTime();
    runInParallel(
            FILL_CLIENT_COUNT, BenchmarkOptions.POD_COUNT, _ -> runner.pods.add(startPod(runner)))
        .join();
    runner.recordSample(
        "Filling the node from 8 clients", BenchmarkRunner.getMillisSince(startNanos));
    runner.pods.forEach(PodWorkload::assertRunning);
  }

  static void measureExecBurst(BenchmarkRunner runner) throws IOException, InterruptedException {
    // A separate connection, so that client-side queueing does not add to the lists' latency.
    try (CriClient execClient = CriClient.connect(runner.runtime.socket)) {
      long startNanos = System.nanoTime();
      measureListsDuring(
          runner,
          "ListContainers during 200 ExecSyncs",
          runInParallel(
              EXEC_COUNT,
              EXEC_COUNT,
              index -> {
                PodContainer container =
                    runner.getPod(index).getFirstContainer().withClient(execClient);
                assertThat(container.execSync(120, "echo", "ok").getStdout().toStringUtf8())
                    .isEqualTo("ok\n");
              }));
      runner.recordSample("200 ExecSyncs at once", BenchmarkRunner.getMillisSince(startNanos));
      runner.recordSample("Server's peak RSS (MiB)", runner.process.readStatusMebibytes("VmHWM"));
    }
  }

  static void measurePodChurn(BenchmarkRunner runner) throws InterruptedException {
    measureListsDuring(
        runner,
        "ListContainers while pods come and go",
        runInParallel(CHURN_CLIENT_COUNT, CHURN_POD_COUNT, _ -> startPod(runner).remove()));
  }

  private static PodWorkload.StartedPod startPod(BenchmarkRunner runner) {
    return runner.workload.startPod(ContainerSpec.sleeper("app"), ContainerSpec.sleeper("sidecar"));
  }

  private static void measureListsDuring(
      BenchmarkRunner runner, String metric, CompletableFuture<Void> load)
      throws InterruptedException {
    ReadOperation list = ReadBenchmark.createContainerListRead(runner);
    while (!load.isDone()) {
      runner.recordSample(metric, list.sampler().applyAsDouble(0));
      Thread.sleep(10);
    }
    load.join();
  }

  private static CompletableFuture<Void> runInParallel(
      int clientCount, int taskCount, IntConsumer task) {
    ExecutorService pool = Executors.newFixedThreadPool(clientCount, Thread.ofVirtual().factory());
    CompletableFuture<?>[] futures =
        IntStream.range(0, taskCount)
            .mapToObj(index -> CompletableFuture.runAsync(() -> task.accept(index), pool))
            .toArray(CompletableFuture<?>[]::new);
    pool.shutdown();
    return CompletableFuture.allOf(futures);
  }
}

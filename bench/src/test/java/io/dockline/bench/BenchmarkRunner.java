package io.dockline.bench;

import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Unchecked.callUnchecked;

import com.fasterxml.jackson.annotation.JsonProperty;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Shell;
import io.grpc.MethodDescriptor;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;

/**
 * The benchmark's process inside a node: it owns the server, its pods and the unreported samples.
 */
public final class BenchmarkRunner {
  /** The column name for the results of {@link DockerBaseline}. */
  static final String BASELINE_COLUMN = "Docker";

  private record Sample(String metric, @JsonProperty("of") String column, double value) {}

  private record Problem(String metric, @JsonProperty("of") String column, String text) {}

  final RuntimeUnderTest runtime;
  final RuntimeProcess process;
  final PodWorkload workload = new PodWorkload(this);
  final DockerBaseline baseline = new DockerBaseline();

  /** The pods of a full node. */
  final List<PodWorkload.StartedPod> pods = new CopyOnWriteArrayList<>();

  volatile TimingClient client;

  private final Queue<Sample> samples = new ConcurrentLinkedQueue<>();
  private final List<Problem> problems = new ArrayList<>();

  private BenchmarkRunner(RuntimeUnderTest runtime) throws IOException, InterruptedException {
    this.runtime = runtime;
    process = new RuntimeProcess(runtime);
    client = process.start();
    await()
        .ignoreExceptions()
        .until(
            () ->
                client.cri.getCondition("RuntimeReady").getStatus()
                    && client.cri.getCondition("NetworkReady").getStatus());
    // Each node has the same images, although dockline needs no pause image. The first pod creates
    // the bridge.
    client.cri.ensureImage(RuntimeUnderTest.PAUSE_IMAGE);
    client.cri.ensureImage(ContainerSpec.BUSYBOX_IMAGE);
    workload.startPod(ContainerSpec.sleeper("app")).remove();
  }

  public static void main(String[] arguments) throws IOException, InterruptedException {
    BenchmarkRunner runner = new BenchmarkRunner(RuntimeUnderTest.valueOf(arguments[0]));
    runner.flushResults();
    for (String name = IO.readln(); name != null; name = IO.readln()) {
      runner.runTask(name.toLowerCase(Locale.ROOT), BenchmarkPart.valueOf(name).task);
      runner.flushResults();
    }
    // The node kills the remaining processes on exit.
    System.exit(0);
  }

  private void flushResults() {
    System.out.println(Json.write(Map.of("samples", samples, "problems", problems)));
    samples.clear();
    problems.clear();
  }

  /**
   * Runs {@code task}. An exception or a failed assertion is reported, and discards the unreported
   * samples of {@code metric}.
   */
  void runTask(String metric, BenchmarkPart.Task task) {
    try {
      task.run(this);
    } catch (Exception | AssertionError e) {
      String text = e.toString().replaceAll("\\s+", " ");
      problems.add(
          new Problem(
              metric, runtime.displayName, text.substring(0, Math.min(text.length(), 400))));
      samples.removeIf(sample -> sample.metric().equals(metric));
    }
  }

  void recordSample(String metric, double value) {
    samples.add(new Sample(metric, runtime.displayName, value));
  }

  /** The baseline is measured only on dockline's node, between dockline's samples. */
  void recordBaseline(String metric, Callable<Double> millis) {
    if (runtime == RuntimeUnderTest.DOCKLINE) {
      samples.add(new Sample(metric, BASELINE_COLUMN, callUnchecked(millis)));
    }
  }

  /** Makes one call, and records its latency under the name of the RPC. */
  <Q, R> R measureCall(MethodDescriptor<Q, R> method, Q request) {
    TimingClient.TimedCall<R> timed = client.call(method, request);
    recordSample(method.getBareMethodName(), timed.millis());
    return timed.getFirstResponse();
  }

  /** Selects from {@link #pods} round-robin. */
  PodWorkload.StartedPod getPod(int iteration) {
    return pods.get(iteration % pods.size());
  }

  List<String> buildCrictlCommand(String... arguments) {
    String endpoint = "unix://" + runtime.socket;
    return Stream.concat(
            Stream.of(BenchmarkOptions.CRICTL, "-r", endpoint, "-i", endpoint, "-t", "60s"),
            Stream.of(arguments))
        .toList();
  }

  void runInspectScript() {
    System.err.print(
        Shell.run(
            "env",
            "SERVER_PID=" + process.getPid(),
            "bash",
            "-c",
            BenchmarkOptions.INSPECT_SCRIPT));
  }

  static double getMillisSince(long startNanos) {
    return (System.nanoTime() - startNanos) / 1e6;
  }
}

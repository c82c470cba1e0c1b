package io.dockline.bench;

import static io.dockline.test.fixture.Node.await;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Cluster;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Shell;
import java.time.Duration;

/** Scales a Deployment from zero replicas and back under kubelet, and times kubectl in between. */
final class DeploymentBenchmark {
  /** Raises kubelet's API rate limit, which would otherwise be the bottleneck. */
  private static final String KUBELET_CONFIG = "KUBELET_CONFIG=kubeAPIQPS: 200\nkubeAPIBurst: 400";

  private DeploymentBenchmark() {}

  static void measureScaling(BenchmarkRunner runner) {
    int replicas = BenchmarkOptions.REPLICA_COUNT;
    Shell.run(
        "env",
        KUBELET_CONFIG,
        "node-cluster",
        Node.getKubernetesVersion(),
        runner.runtime.socket.toString());
    runKubectl(
        "create",
        "deployment",
        "web",
        "--replicas=0",
        "--image=" + ContainerSpec.BUSYBOX_IMAGE,
        "--",
        "sh",
        "-c",
        "echo hello; " + ContainerSpec.IDLE_SCRIPT);

    double startCpuMillis = runner.process.getNodeCpuMillis();
    long startNanos = System.nanoTime();
    runKubectl("scale", "deployment/web", "--replicas=" + replicas);
    runKubectl(
        "wait",
        "deployment/web",
        "--timeout=230s",
        "--for=jsonpath={.status.readyReplicas}=" + replicas);
    runner.recordSample(
        "Deployment from 0 to " + replicas, BenchmarkRunner.getMillisSince(startNanos));
    runner.recordSample(
        "The runtime's CPU time for that", runner.process.getNodeCpuMillis() - startCpuMillis);

    String pod = runKubectl("get", "pods", "-o", "jsonpath={.items[0].metadata.name}");
    for (int i = 0; i < 10; i++) {
      measureKubectl(runner, "logs", pod);
      measureKubectl(runner, "exec", pod, "--", "echo", "hello");
    }

    startNanos = System.nanoTime();
    runKubectl("scale", "deployment/web", "--replicas=0");
    await(Duration.ofMinutes(4))
        .pollInterval(Duration.ofMillis(250))
        .until(() -> runKubectl("get", "pods", "-o", "name").isEmpty());
    runner.recordSample(
        "Deployment from " + replicas + " to 0", BenchmarkRunner.getMillisSince(startNanos));
  }

  private static void measureKubectl(BenchmarkRunner runner, String... arguments) {
    long startNanos = System.nanoTime();
    assertThat(runKubectl(arguments)).isEqualTo("hello\n");
    runner.recordSample("kubectl " + arguments[0], BenchmarkRunner.getMillisSince(startNanos));
  }

  private static String runKubectl(String... arguments) {
    return Shell.runWithInput("", Cluster.buildKubectlCommand(arguments));
  }
}

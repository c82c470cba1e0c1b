package io.dockline.bench;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ContainerState;
import io.dockline.api.v1.ExecSyncRequest;
import io.dockline.api.v1.ExecSyncResponse;
import io.dockline.api.v1.PodSandboxState;
import io.dockline.api.v1.RemoveContainerRequest;
import io.dockline.api.v1.RemovePodSandboxRequest;
import io.dockline.api.v1.RuntimeServiceGrpc;
import io.dockline.api.v1.StopContainerRequest;
import io.dockline.api.v1.StopPodSandboxRequest;
import io.dockline.api.v1.UpdateContainerResourcesRequest;
import io.dockline.test.fixture.ContainerSpec;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** One iteration of the RPCs that modify a pod, called sequentially. */
final class LifecycleBenchmark {
  private static final int POD_COUNT = 5;
  private static final int EXEC_COUNT = 10;
  private static final String QUOTA_FILE =
      Files.exists(Path.of("/sys/fs/cgroup/cgroup.controllers"))
          ? "/sys/fs/cgroup/cpu.max"
          : "/sys/fs/cgroup/cpu/cpu.cfs_quota_us";

  private LifecycleBenchmark() {}

  static void measureStartAndStop(BenchmarkRunner runner) {
    List<PodWorkload.StartedPod> pods = new ArrayList<>();
    for (int i = 0; i < POD_COUNT; i++) {
      PodWorkload.StartedPod pod = runner.workload.startPod(ContainerSpec.sleeper("app"));
      PodWorkload.assertRunning(pod);
      runner.recordSample(
          "Pod start", pod.millisByRpc().values().stream().reduce(0.0, Double::sum));
      pod.millisByRpc().forEach(runner::recordSample);
      pods.add(pod);
    }
    pods.forEach(pod -> measureTeardown(runner, pod));
  }

  /** Stops and removes the pod with kubelet's sequence of RPCs. */
  private static void measureTeardown(BenchmarkRunner runner, PodWorkload.StartedPod pod) {
    String container = pod.getFirstContainer().id();
    runner.measureCall(
        RuntimeServiceGrpc.getStopContainerMethod(),
        StopContainerRequest.newBuilder().setContainerId(container).setTimeout(5).build());
    assertThat(pod.getFirstContainer().getState()).isEqualTo(ContainerState.CONTAINER_EXITED);
    runner.measureCall(
        RuntimeServiceGrpc.getStopPodSandboxMethod(),
        StopPodSandboxRequest.newBuilder().setPodSandboxId(pod.getSandboxId()).build());
    assertThat(pod.pod().getState()).isEqualTo(PodSandboxState.SANDBOX_NOTREADY);
    runner.measureCall(
        RuntimeServiceGrpc.getRemoveContainerMethod(),
        RemoveContainerRequest.newBuilder().setContainerId(container).build());
    runner.measureCall(
        RuntimeServiceGrpc.getRemovePodSandboxMethod(),
        RemovePodSandboxRequest.newBuilder().setPodSandboxId(pod.getSandboxId()).build());
    assertThat(runner.client.cri.listSandboxes())
        .noneMatch(sandbox -> sandbox.getId().equals(pod.getSandboxId()));
  }

  /** Each exec reads the CPU quota that the preceding update set. */
  static void measureExecAndUpdate(BenchmarkRunner runner) {
    PodWorkload.StartedPod pod = runner.workload.startPod(ContainerSpec.sleeper("app"));
    String id = pod.getFirstContainer().id();
    List<String> command = List.of("cat", QUOTA_FILE);
    for (int i = 0; i < EXEC_COUNT; i++) {
      long quota = 200_000 + 1000L * i;
      UpdateContainerResourcesRequest.Builder update =
          UpdateContainerResourcesRequest.newBuilder().setContainerId(id);
      update.getLinuxBuilder().setCpuPeriod(100_000).setCpuQuota(quota);
      runner.measureCall(RuntimeServiceGrpc.getUpdateContainerResourcesMethod(), update.build());
      ExecSyncResponse response =
          runner.measureCall(
              RuntimeServiceGrpc.getExecSyncMethod(),
              ExecSyncRequest.newBuilder()
                  .setContainerId(id)
                  .addAllCmd(command)
                  .setTimeout(30)
                  .build());
      assertThat(response.getStdout().toStringUtf8()).startsWith(Long.toString(quota));
    }
    for (int i = 0; i < EXEC_COUNT; i++) {
      long quota = 200_000 + 1000L * i;
      runner.recordBaseline(
          "UpdateContainerResources",
          () -> DockerBaseline.updateCpuQuota(runner.baseline.getAppContainerId(), quota));
      runner.recordBaseline(
          "ExecSync",
          () -> DockerBaseline.execCommand(runner.baseline.getAppContainerId(), command, 1));
    }
    pod.remove();
  }
}

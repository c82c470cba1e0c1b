package io.dockline.test.fault;

import static io.dockline.api.v1.ContainerState.CONTAINER_EXITED;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_READY;
import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.Node.await;
import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ExecSyncResponse;
import io.dockline.api.v1.ImageFsInfoRequest;
import io.dockline.api.v1.ListContainerStatsRequest;
import io.dockline.api.v1.ListImagesRequest;
import io.dockline.api.v1.ListPodSandboxMetricsRequest;
import io.dockline.api.v1.ListPodSandboxStatsRequest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A node with more than twice kubelet's default {@code maxPods}. */
@Tag("soak")
class ScaleIT extends NodeTest {
  private static final int EXITED_PER_POD = 20;
  private static final int MAX_KIB_PER_CONTAINER = 32;

  private final List<PodContainer> loggers = new CopyOnWriteArrayList<>();

  /**
   * The server's memory and CPU time, which unlike wall time is independent of the machine's load.
   */
  private record Cost(long startupCpuMillis, long rpcCpuMillis, long rssAnonKib) {}

  @Test
  void rpcsWith250PodsAnd5000ExitedContainersSucceedAtLinearCost() {
    cri.ensureImage(ContainerSpec.BUSYBOX_IMAGE);
    Cost empty = measureCost(0);
    addPods(0, 50);
    Cost at50Pods = measureCost(50);
    addPods(50, 250);
    Cost at250Pods = measureCost(250);

    System.out.println("no pods: " + empty + "; 50 pods: " + at50Pods + "; 250 pods: " + at250Pods);
    assertThat(at250Pods.startupCpuMillis()).isLessThan(5 * at50Pods.startupCpuMillis());
    // Most RPCs return every object, so linear growth is a factor of 5; the rest is for noise.
    assertThat(at250Pods.rpcCpuMillis()).isLessThan(7 * at50Pods.rpcCpuMillis());
    assertThat((at250Pods.rssAnonKib() - empty.rssAnonKib()) / (250 * (EXITED_PER_POD + 1)))
        .as("KiB per container, above the JVM's memory with no pods")
        .isLessThan(MAX_KIB_PER_CONTAINER);
    verifyIdleExecsBlockNothingAndReleaseDescriptors();
    cri.removeAllPods();
    LeakDetector.assertNoLeaks();
  }

  private void addPods(int fromIndex, int toIndex) {
    try (ExecutorService pool = Executors.newFixedThreadPool(4)) {
      IntStream.range(fromIndex, toIndex)
          .mapToObj(i -> CompletableFuture.runAsync(() -> addPod(i), pool))
          .toList()
          .forEach(CompletableFuture::join);
    }
  }

  private void addPod(int index) {
    Pod pod = cri.runPod("pod" + index);
    for (int i = 0; i < EXITED_PER_POD; i++) {
      pod.startContainer(sleeper("job").attempt(i).command("true"));
    }
    loggers.add(pod.startContainer(shell("logger", "while echo tick; do sleep 10; done")));
  }

  private Cost measureCost(int podCount) {
    await(ofMinutes(1))
        .pollInterval(ofSeconds(1))
        .until(
            () ->
                cri.listContainers().stream().filter(c -> c.getState() == CONTAINER_EXITED).count()
                    == (long) podCount * EXITED_PER_POD);
    server.restart();
    long startupCpuMillis = getServerCpuMillis();
    for (int i = 0; i < 10; i++) {
      callEveryRpc(podCount);
    }
    return new Cost(
        startupCpuMillis, getServerCpuMillis() - startupCpuMillis, server.getAnonymousRssKib());
  }

  private void callEveryRpc(int podCount) {
    assertThat(cri.listSandboxes())
        .hasSize(podCount)
        .allMatch(sandbox -> sandbox.getState() == SANDBOX_READY);
    assertThat(cri.listContainers()).hasSize(podCount * (EXITED_PER_POD + 1));
    assertThat(
            cri.getRuntimeService()
                .listContainerStats(ListContainerStatsRequest.getDefaultInstance())
                .getStatsCount())
        .isGreaterThanOrEqualTo(podCount);
    assertThat(
            cri.getRuntimeService()
                .listPodSandboxStats(ListPodSandboxStatsRequest.getDefaultInstance())
                .getStatsCount())
        .isEqualTo(podCount);
    assertThat(
            cri.getRuntimeService()
                .listPodSandboxMetrics(ListPodSandboxMetricsRequest.getDefaultInstance())
                .getPodMetricsCount())
        .isEqualTo(podCount);
    assertThat(
            cri.getImageService()
                .listImages(ListImagesRequest.getDefaultInstance())
                .getImagesList())
        .isNotEmpty();
    assertThat(
            cri.getImageService()
                .imageFsInfo(ImageFsInfoRequest.getDefaultInstance())
                .getImageFilesystemsList())
        .isNotEmpty();
    Pod pod = cri.runPod("extra");
    PodContainer app =
        pod.startContainer(shell("app", "echo up; exec sleep 1000")).awaitOutput("up");
    assertThat(app.updateResources(r -> r.setCpuShares(64)).runScript("echo ran"))
        .isEqualTo("ran\n");
    app.stop(0).remove();
    pod.stop().remove();
  }

  private void verifyIdleExecsBlockNothingAndReleaseDescriptors() {
    int initialDescriptorCount = server.countOpenFileDescriptors();
    List<PodContainer> execTargets = loggers.subList(0, 100);
    List<CompletableFuture<ExecSyncResponse>> execs =
        execTargets.stream()
            .map(
                c ->
                    runInBackground(
                        () ->
                            c.withClient(cri.withDeadline(ofMinutes(10)))
                                .execSync(
                                    0,
                                    "sh",
                                    "-c",
                                    "mkfifo /tmp/idle; echo idle >/proc/1/fd/1; cat /tmp/idle")))
            .toList();
    execTargets.forEach(target -> target.awaitOutput("idle"));

    callEveryRpc(loggers.size());

    assertThat(execs).noneMatch(CompletableFuture::isDone);
    execTargets.forEach(target -> target.runScript("echo resumed >/tmp/idle"));
    assertThat(execs).allMatch(exec -> exec.join().getStdout().toStringUtf8().equals("resumed\n"));
    await(ofMinutes(2))
        .untilAsserted(
            () ->
                assertThat(server.countOpenFileDescriptors())
                    .isLessThan(initialDescriptorCount + 20));
  }

  private long getServerCpuMillis() {
    return ProcessHandle.of(server.getPid())
        .orElseThrow()
        .info()
        .totalCpuDuration()
        .orElseThrow()
        .toMillis();
  }
}

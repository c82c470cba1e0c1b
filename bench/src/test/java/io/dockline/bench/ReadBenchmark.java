package io.dockline.bench;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.Container;
import io.dockline.api.v1.ContainerFilter;
import io.dockline.api.v1.ContainerState;
import io.dockline.api.v1.ContainerStatusRequest;
import io.dockline.api.v1.ImageServiceGrpc;
import io.dockline.api.v1.ImageStatusRequest;
import io.dockline.api.v1.ListContainerStatsRequest;
import io.dockline.api.v1.ListContainerStatsResponse;
import io.dockline.api.v1.ListContainersRequest;
import io.dockline.api.v1.ListImagesRequest;
import io.dockline.api.v1.ListPodSandboxRequest;
import io.dockline.api.v1.PodSandbox;
import io.dockline.api.v1.PodSandboxState;
import io.dockline.api.v1.PodSandboxStatusRequest;
import io.dockline.api.v1.RuntimeServiceGrpc;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.PodContainer;
import java.util.List;
import java.util.stream.Collectors;

/** Measures kubelet's periodic reads on a full node. */
final class ReadBenchmark {
  private static final int STATS_SAMPLES = 8;

  private ReadBenchmark() {}

  static void measureReads(BenchmarkRunner runner) {
    // Several passes, so that a transient slowdown of the host does not skew a single metric.
    for (int pass = 0; pass < BenchmarkOptions.ROUND_COUNT; pass++) {
      createReads(runner).forEach(read -> read.measureRepeatedly(runner));
    }
    for (int i = 0; i < 30; i++) {
      runner.recordBaseline("ListContainers", DockerBaseline::listContainers);
    }
  }

  static void measureStats(BenchmarkRunner runner) throws InterruptedException {
    measureUncached(runner, createContainerStatsRead(runner));
  }

  /** Records samples more than a second apart, so that no server can respond from its cache. */
  static void measureUncached(BenchmarkRunner runner, ReadOperation read)
      throws InterruptedException {
    read.sampler().applyAsDouble(0);
    for (int iteration = 0; iteration < STATS_SAMPLES; iteration++) {
      Thread.sleep(1050);
      runner.recordSample(read.metric(), read.sampler().applyAsDouble(iteration));
    }
  }

  static List<ReadOperation> createReads(BenchmarkRunner runner) {
    ImageStatusRequest.Builder image = ImageStatusRequest.newBuilder();
    image.getImageBuilder().setImage(ContainerSpec.BUSYBOX_IMAGE);
    return List.of(
        createContainerListRead(runner),
        createSandboxListRead(runner),
        ReadOperation.of(
            runner,
            "ListContainers of one pod",
            RuntimeServiceGrpc.getListContainersMethod(),
            iteration ->
                ListContainersRequest.newBuilder()
                    .setFilter(
                        ContainerFilter.newBuilder()
                            .putAllLabelSelector(runner.getPod(iteration).getLabelSelector()))
                    .build(),
            (response, iteration) ->
                assertThat(response.getContainersList())
                    .hasSize(2)
                    .allMatch(
                        item ->
                            item.getPodSandboxId()
                                .equals(runner.getPod(iteration).getSandboxId()))),
        ReadOperation.of(
            runner,
            "PodSandboxStatus",
            RuntimeServiceGrpc.getPodSandboxStatusMethod(),
            iteration ->
                PodSandboxStatusRequest.newBuilder()
                    .setPodSandboxId(runner.getPod(iteration).getSandboxId())
                    .build(),
            (response, iteration) -> {
              assertThat(response.getStatus().getId())
                  .isEqualTo(runner.getPod(iteration).getSandboxId());
              assertThat(response.getStatus().getNetwork().getIp()).startsWith("10.88.");
            }),
        ReadOperation.of(
            runner,
            "ContainerStatus",
            RuntimeServiceGrpc.getContainerStatusMethod(),
            iteration ->
                ContainerStatusRequest.newBuilder()
                    .setContainerId(runner.getPod(iteration).getFirstContainer().id())
                    .build(),
            (response, iteration) -> {
              assertThat(response.getStatus().getId())
                  .isEqualTo(runner.getPod(iteration).getFirstContainer().id());
              assertThat(response.getStatus().getState())
                  .isEqualTo(ContainerState.CONTAINER_RUNNING);
            }),
        createImageListRead(runner, "ListImages", 2),
        ReadOperation.of(
            runner,
            ImageServiceGrpc.getImageStatusMethod(),
            image.build(),
            response ->
                response.getImage().getRepoTagsList().contains(ContainerSpec.BUSYBOX_IMAGE)));
  }

  /** Expects every container of {@link BenchmarkRunner#pods} to be listed as running. */
  static ReadOperation createContainerListRead(BenchmarkRunner runner) {
    return ReadOperation.of(
        runner,
        RuntimeServiceGrpc.getListContainersMethod(),
        ListContainersRequest.getDefaultInstance(),
        response ->
            response.getContainersList().stream()
                .filter(item -> item.getState() == ContainerState.CONTAINER_RUNNING)
                .map(Container::getId)
                .collect(Collectors.toSet())
                .containsAll(getContainerIds(runner)));
  }

  static ReadOperation createSandboxListRead(BenchmarkRunner runner) {
    return ReadOperation.of(
        runner,
        RuntimeServiceGrpc.getListPodSandboxMethod(),
        ListPodSandboxRequest.getDefaultInstance(),
        response ->
            response.getItemsList().stream()
                .filter(item -> item.getState() == PodSandboxState.SANDBOX_READY)
                .map(PodSandbox::getId)
                .collect(Collectors.toSet())
                .containsAll(
                    runner.pods.stream().map(PodWorkload.StartedPod::getSandboxId).toList()));
  }

  static ReadOperation createImageListRead(
      BenchmarkRunner runner, String metric, int expectedCount) {
    return ReadOperation.of(
        runner,
        metric,
        ImageServiceGrpc.getListImagesMethod(),
        _ -> ListImagesRequest.getDefaultInstance(),
        (response, _) -> assertThat(response.getImagesCount()).isEqualTo(expectedCount));
  }

  /** Expects stats for every container, at most one second older than the start of the call. */
  static ReadOperation createContainerStatsRead(BenchmarkRunner runner) {
    return new ReadOperation(
        "ListContainerStats",
        _ -> {
          long minTimestampNanos = (System.currentTimeMillis() - 1000) * 1_000_000;
          TimingClient.TimedCall<ListContainerStatsResponse> timed =
              runner.client.call(
                  RuntimeServiceGrpc.getListContainerStatsMethod(),
                  ListContainerStatsRequest.getDefaultInstance());
          assertThat(
                  timed.getFirstResponse().getStatsList().stream()
                      .filter(item -> item.getCpu().getTimestamp() >= minTimestampNanos)
                      .filter(item -> item.getCpu().getUsageCoreNanoSeconds().getValue() > 0)
                      .filter(item -> item.getMemory().getWorkingSetBytes().getValue() > 0)
                      .count())
              .as("containers with stats at most 1 s old")
              .isEqualTo(getContainerIds(runner).size());
          return timed.millis();
        });
  }

  private static List<String> getContainerIds(BenchmarkRunner runner) {
    return runner.pods.stream()
        .flatMap(pod -> pod.containers().stream())
        .map(PodContainer::id)
        .toList();
  }
}

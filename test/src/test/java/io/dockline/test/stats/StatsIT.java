package io.dockline.test.stats;

import static io.dockline.test.fixture.ContainerSpec.IDLE_SCRIPT;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.stats.CgroupFiles.MIB;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ContainerStats;
import io.dockline.api.v1.ContainerStatsFilter;
import io.dockline.api.v1.ContainerStatsRequest;
import io.dockline.api.v1.CpuUsage;
import io.dockline.api.v1.LinuxPodSandboxStats;
import io.dockline.api.v1.ListContainerStatsRequest;
import io.dockline.api.v1.ListMetricDescriptorsRequest;
import io.dockline.api.v1.ListPodSandboxMetricsRequest;
import io.dockline.api.v1.ListPodSandboxStatsRequest;
import io.dockline.api.v1.MemoryUsage;
import io.dockline.api.v1.Metric;
import io.dockline.api.v1.MetricDescriptor;
import io.dockline.api.v1.NetworkInterfaceUsage;
import io.dockline.api.v1.PodSandboxMetrics;
import io.dockline.api.v1.PodSandboxStatsFilter;
import io.dockline.api.v1.PodSandboxStatsRequest;
import io.dockline.api.v1.StreamContainerStatsRequest;
import io.dockline.api.v1.StreamPodSandboxMetricsRequest;
import io.dockline.api.v1.StreamPodSandboxStatsRequest;
import io.dockline.test.fixture.BackgroundTasks;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import io.grpc.Status;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Compares the stats with loads of known size. */
class StatsIT extends NodeTest {
  private static final long SECOND = 1_000_000_000;

  @Test
  @Tag("socket")
  @Tag("vm")
  void cpuStatsOfBusyLoopMatchQuota() {
    Pod pod = cri.runPod("busy");
    PodContainer busy =
        pod.startContainer(
            shell("busy", "while :; do :; done")
                .resources(r -> r.setCpuPeriod(100_000).setCpuQuota(10_000).setCpuShares(4096)));

    // A loaded host can give the loop less than its quota, so measure until an interval matches.
    await(Duration.ofMinutes(1))
        .untilAsserted(
            () -> {
              CpuUsage first = getStats(busy).getCpu();
              CpuUsage last =
                  await()
                      .until(
                          () -> getStats(busy).getCpu(),
                          cpu -> cpu.getTimestamp() > first.getTimestamp() + 2 * SECOND);
              double usedNanos =
                  last.getUsageCoreNanoSeconds().getValue()
                      - first.getUsageCoreNanoSeconds().getValue();
              assertThat(usedNanos / (last.getTimestamp() - first.getTimestamp()))
                  .isBetween(0.05, 0.13);
            });
    await()
        .untilAsserted(
            () -> {
              assertThat(getStats(busy).getCpu().getUsageNanoCores().getValue())
                  .isBetween(80_000_000L, 120_000_000L);
              assertThat(getStats(pod).getCpu().getUsageNanoCores().getValue())
                  .isBetween(80_000_000L, 120_000_000L);
            });
    assertThat(getStats(busy).getCpu().getPsi().getSome().getTotal())
        .as("nanoseconds waited")
        .isGreaterThan(SECOND / 2);
    assertThat(getMetrics(busy))
        .containsEntry("container_spec_cpu_quota", 10_000L)
        .containsEntry("container_spec_cpu_period", 100_000L)
        .containsEntry("container_spec_cpu_shares", 4096L)
        .containsEntry("container_processes", 1L)
        .containsEntry("container_threads", 1L)
        .hasEntrySatisfying(
            "container_cpu_cfs_throttled_periods_total", n -> assertThat(n).isGreaterThan(5));
  }

  @Test
  @Tag("socket")
  @Tag("vm")
  void workingSetIncludesAnonymousMemoryButNotInactivePageCache() {
    Pod pod = cri.runPod("memory");
    // dd keeps its full buffer while it waits for a reader that never reads.
    String load = "dd if=/dev/zero bs=100M count=1 | sleep 86400";
    PodContainer container =
        pod.startContainer(shell("load", load).resources(r -> r.setMemoryLimitInBytes(512 * MIB)));

    AtomicInteger writes = new AtomicInteger();
    await()
        .untilAsserted(
            () -> {
              // A host may reclaim idle cache at any time, so the file is rewritten when necessary.
              if (getStats(container).getMemory().getUsageBytes().getValue() < 300 * MIB) {
                container.runScript("dd if=/dev/zero of=/file bs=1M count=200 conv=fsync");
                writes.incrementAndGet();
              }
              MemoryUsage memory = getStats(container).getMemory();
              long workingSet = memory.getWorkingSetBytes().getValue();
              assertThat(memory.getRssBytes().getValue()).isBetween(100 * MIB, 105 * MIB);
              assertThat(memory.getUsageBytes().getValue()).isBetween(300 * MIB, 325 * MIB);
              assertThat(workingSet).isBetween(100 * MIB, 125 * MIB);
              assertThat(memory.getAvailableBytes().getValue()).isEqualTo(512 * MIB - workingSet);
              assertThat(memory.getPageFaults().getValue()).isPositive();
              assertThat(getStats(pod).getMemory().getWorkingSetBytes().getValue())
                  .isBetween(100 * MIB, 130 * MIB);
              Map<String, Long> metrics = getMetrics(container);
              assertThat(metrics.get("container_memory_cache")).isBetween(200 * MIB, 210 * MIB);
              assertThat(metrics.get("container_memory_working_set_bytes"))
                  .isBetween(100 * MIB, 125 * MIB);
              // On v1, newer kernels count a disk's I/O only once some cgroup has a limit on it.
              if (CgroupFiles.V2) {
                assertThat(metrics.get("container_fs_writes_bytes_total"))
                    .isBetween(writes.get() * 200 * MIB, writes.get() * 210 * MIB);
              }
              assertThat(metrics).containsEntry("container_spec_memory_limit_bytes", 512 * MIB);
            });
    assertThat(getStats(container).getSwap().hasSwapUsageBytes()).isTrue();
    assertThat(getStats(container).getIo().hasPsi()).isTrue();
  }

  @Test
  @Tag("latest")
  void metricsCountOomKillOfChildProcess() {
    String load = "dd if=/dev/zero of=/dev/null bs=100M count=1; " + IDLE_SCRIPT;
    PodContainer container =
        cri.runPod("oom")
            .startContainer(shell("load", load).resources(r -> r.setMemoryLimitInBytes(32 * MIB)));

    await()
        .untilAsserted(
            () ->
                assertThat(getMetrics(container)).containsEntry("container_oom_events_total", 1L));
  }

  @Test
  @Tag("socket")
  @Tag("vm")
  void podSandboxStatsCountsTransmittedBytesAndProcesses() {
    Pod pod = cri.runPod("sender");
    Pod receiver = cri.runPod("receiver");
    receiver.startContainer(shell("sink", "sleep 86400 | nc -l -p 9000 | wc -c"));
    PodContainer sender = pod.startContainer(sleeper("idle"));

    sender.runScript(
        "until head -c 10485760 /dev/zero | nc " + receiver.getIp() + " 9000; do sleep 0.1; done");

    await()
        .untilAsserted(
            () -> {
              LinuxPodSandboxStats stats = getStats(pod);
              NetworkInterfaceUsage eth0 = stats.getNetwork().getDefaultInterface();
              assertThat(eth0.getName()).isEqualTo("eth0");
              assertThat(eth0.getTxBytes().getValue()).isBetween(10 * MIB, 12 * MIB);
              assertThat(eth0.getRxBytes().getValue()).isLessThan(MIB);
              assertThat(stats.getNetwork().getInterfacesList()).contains(eth0);
              assertThat(
                      getStats(receiver).getNetwork().getDefaultInterface().getRxBytes().getValue())
                  .isBetween(10 * MIB, 12 * MIB);
              assertThat(stats.getProcess().getProcessCount().getValue())
                  .as("sh, sleep and any pause process")
                  .isEqualTo(2 + countPauseProcesses(pod.config().getMetadata().getName()));
              assertThat(stats.getContainersList())
                  .extracting(c -> c.getAttributes().getId())
                  .containsExactly(sender.id());
              assertThat(
                      sumByName(getMetrics(pod).getMetricsList())
                          .get("container_network_transmit_bytes_total"))
                  .isBetween(10 * MIB, 12 * MIB);
            });
  }

  @Test
  @Tag("latest")
  void podSandboxStatsWithoutCgroupParentSumsContainers() {
    cri.runPod(PodSpec.named("other").cgroupParent("")).startContainer(sleeper("idle"));
    Pod pod = cri.runPod(PodSpec.named("loose").cgroupParent("").hostNetwork());
    pod.startContainer(shell("load", "dd if=/dev/zero bs=20M count=1 | sleep 86400"));

    await()
        .untilAsserted(
            () -> {
              assertThat(getStats(pod).getMemory().getRssBytes().getValue())
                  .isBetween(20 * MIB, 24 * MIB);
              assertThat(getStats(pod).getProcess().getProcessCount().getValue()).isEqualTo(3);
            });
    assertThat(getStats(pod).hasNetwork()).isFalse();
  }

  @Test
  @Tag("latest")
  void podSandboxStatsBeforeFirstContainerHasNetworkAndLaterIncludesContainer() {
    Pod pod = cri.runPod("empty");

    assertThat(getStats(pod).getNetwork().getDefaultInterface().getName()).isEqualTo("eth0");
    assertThat(sumByName(getMetrics(pod).getMetricsList()))
        .containsKey("container_network_receive_bytes_total");

    pod.startContainer(shell("load", "dd if=/dev/zero bs=20M count=1 | sleep 86400"));
    await()
        .untilAsserted(
            () ->
                assertThat(getStats(pod).getMemory().getRssBytes().getValue())
                    .isBetween(20 * MIB, 24 * MIB));
    assertThat(getStats(pod).getCpu().getUsageCoreNanoSeconds().getValue()).isPositive();
    assertThat(sumByName(getMetrics(pod).getMetricsList()).get("container_memory_rss"))
        .isBetween(20 * MIB, 24 * MIB);
  }

  @Test
  @Tag("latest")
  void listAndStreamCallsApplyEveryFilter() {
    Pod web = cri.runPod(PodSpec.named("web").label("tier", "front"));
    Pod db = cri.runPod("db");
    String a = web.startContainer(sleeper("a").label("role", "main")).id();
    String b = web.startContainer(sleeper("b")).id();
    String c = db.startContainer(sleeper("c").label("role", "main")).id();
    PodContainer waiting = db.createContainer(sleeper("waiting"));

    assertThat(listContainerStatsIds(_ -> {})).containsExactlyInAnyOrder(a, b, c);
    assertThat(listContainerStatsIds(f -> f.setId(a.substring(0, 12)))).containsExactly(a);
    assertThat(listContainerStatsIds(f -> f.setPodSandboxId(web.id().substring(0, 12))))
        .containsExactlyInAnyOrder(a, b);
    assertThat(listContainerStatsIds(f -> f.putLabelSelector("role", "main")))
        .containsExactlyInAnyOrder(a, c);
    assertThat(listContainerStatsIds(f -> f.setId(a).setPodSandboxId(db.id()))).isEmpty();
    List<ContainerStats> streamed = new ArrayList<>();
    cri.getRuntimeService()
        .streamContainerStats(
            StreamContainerStatsRequest.newBuilder()
                .setFilter(ContainerStatsFilter.newBuilder().setPodSandboxId(web.id()))
                .build())
        .forEachRemaining(batch -> streamed.addAll(batch.getContainerStatsList()));
    assertThat(streamed)
        .extracting(one -> one.getAttributes().getId())
        .containsExactlyInAnyOrder(a, b);
    assertThat(listPodStatsIds(_ -> {})).containsExactlyInAnyOrder(web.id(), db.id());
    assertThat(listPodStatsIds(f -> f.setId(db.id()))).containsExactly(db.id());
    assertThat(listPodStatsIds(f -> f.putLabelSelector("tier", "front"))).containsExactly(web.id());
    assertThat(getStats(cri.getContainer(a)).getAttributes().getLabelsMap())
        .containsEntry("role", "main");
    assertThat(getStats(waiting).getAttributes().getMetadata().getName()).isEqualTo("waiting");
    assertThat(getStats(waiting).hasCpu()).isFalse();
    assertFailsWith(Status.Code.NOT_FOUND, () -> getStats(cri.getContainer("0123456789abcdef")));
    assertFailsWith(Status.Code.NOT_FOUND, () -> getStats(cri.getPod("0123456789abcdef")));
    assertThat(
            cri.withApiVersion(CriClient.ApiVersion.V1ALPHA2)
                .getRuntimeService()
                .listPodSandboxStats(ListPodSandboxStatsRequest.getDefaultInstance())
                .getStatsCount())
        .isEqualTo(2);

    Map<String, Integer> labelCounts =
        cri
            .getRuntimeService()
            .listMetricDescriptors(ListMetricDescriptorsRequest.getDefaultInstance())
            .getDescriptorsList()
            .stream()
            .collect(
                Collectors.toMap(MetricDescriptor::getName, MetricDescriptor::getLabelKeysCount));
    List<Metric> all = new ArrayList<>();
    cri.getRuntimeService()
        .streamPodSandboxMetrics(StreamPodSandboxMetricsRequest.getDefaultInstance())
        .forEachRemaining(
            batch ->
                batch
                    .getPodSandboxMetricsList()
                    .forEach(
                        pod -> {
                          all.addAll(pod.getMetricsList());
                          pod.getContainerMetricsList()
                              .forEach(container -> all.addAll(container.getMetricsList()));
                        }));
    assertThat(all)
        .isNotEmpty()
        .allSatisfy(
            m -> assertThat(labelCounts).containsEntry(m.getName(), m.getLabelValuesCount()));
    assertThat(all).extracting(m -> m.getName() + m.getLabelValuesList()).doesNotHaveDuplicates();
  }

  @Test
  @Tag("latest")
  void exitingContainersFailNoListCallAndLeakNoFileDescriptor() {
    Pod pod = cri.runPod("churn");
    String steady = pod.startContainer(sleeper("steady")).id();
    CompletableFuture<Void> churn =
        BackgroundTasks.runInBackground(
            () -> {
              for (int i = 0; i < 6; i++) {
                pod.startContainer(shell("brief" + i, "sleep 0.1")).awaitExit();
              }
            });

    await()
        .until(
            () -> {
              assertThat(listContainerStatsIds(_ -> {})).contains(steady);
              assertThat(getMetrics(pod).getContainerMetricsList()).isNotEmpty();
              return churn.isDone();
            });
    churn.join();

    assertThat(listOpenCgroupFiles(server.getPid())).isNotEmpty();
    pod.stop();
    await().untilAsserted(() -> assertThat(listOpenCgroupFiles(server.getPid())).isEmpty());
  }

  @Test
  @Tag("latest")
  void containerStatsSucceedsAfterRestartWhileDockerHangs() {
    PodContainer container = cri.runPod("restarted").startContainer(sleeper("idle"));
    long before = getStats(container).getCpu().getUsageCoreNanoSeconds().getValue();
    server.restart();
    String dockerd = Long.toString(Docker.getDaemonPid());

    Shell.run("kill", "-STOP", dockerd);
    try {
      assertThat(listContainerStatsIds(_ -> {})).containsExactly(container.id());
      assertThat(getStats(container).getCpu().getUsageCoreNanoSeconds().getValue())
          .isPositive()
          .isGreaterThanOrEqualTo(before);
      await().until(() -> getStats(container).hasWritableLayer());
    } finally {
      Shell.run("kill", "-CONT", dockerd);
    }
  }

  @Test
  @Tag("latest")
  void statsCallsUnderLowFileDescriptorLimitCacheAtMostAQuarterOfIt() throws IOException {
    int descriptorLimit = 256;
    List<String> containerIds = new ArrayList<>();
    for (int i = 0; i < 6; i++) {
      containerIds.add(
          cri.runPod(PodSpec.named("pod" + i).hostNetwork()).startContainer(sleeper("app")).id());
    }
    server.kill();
    Process limitedServer =
        new ProcessBuilder("prlimit", "--nofile=" + descriptorLimit, Server.getExecutable())
            .redirectErrorStream(true)
            .redirectOutput(Node.createTempDirectory("limited").resolve("log").toFile())
            .start();
    try {
      await().until(cri::isConnected);
      await().until(() -> cri.getCondition("RuntimeReady").getStatus());

      assertThat(listPodStatsIds(_ -> {})).hasSameSizeAs(containerIds);
      assertThat(listContainerStatsIds(_ -> {})).containsExactlyInAnyOrderElementsOf(containerIds);

      assertThat(listOpenCgroupFiles(limitedServer.pid())).hasSizeBetween(1, descriptorLimit / 4);
      assertThat(containerIds).allMatch(id -> getStats(cri.getContainer(id)).hasMemory());
    } finally {
      limitedServer.destroyForcibly().onExit().join();
      await().until(() -> !cri.isConnected());
    }
  }

  /** Returns 1 if the pod has a running pause container, and otherwise 0. */
  static long countPauseProcesses(String podName) {
    return Docker.get("/containers/json")
        .valueStream()
        .filter(item -> item.at("/Names/0").asText().startsWith("/k8s_POD_" + podName + "_"))
        .count();
  }

  private static List<String> listOpenCgroupFiles(long pid) {
    return Shell.tryRun("ls", "-l", "/proc/" + pid + "/fd")
        .stdout()
        .lines()
        .filter(line -> line.contains("/sys/fs/cgroup/"))
        .toList();
  }

  static ContainerStats getStats(PodContainer container) {
    return container
        .cri()
        .getRuntimeService()
        .containerStats(ContainerStatsRequest.newBuilder().setContainerId(container.id()).build())
        .getStats();
  }

  private LinuxPodSandboxStats getStats(Pod pod) {
    return cri.getRuntimeService()
        .podSandboxStats(PodSandboxStatsRequest.newBuilder().setPodSandboxId(pod.id()).build())
        .getStats()
        .getLinux();
  }

  private List<String> listContainerStatsIds(
      Consumer<ContainerStatsFilter.Builder> configureFilter) {
    ContainerStatsFilter.Builder filter = ContainerStatsFilter.newBuilder();
    configureFilter.accept(filter);
    List<ContainerStats> stats =
        cri.getRuntimeService()
            .listContainerStats(ListContainerStatsRequest.newBuilder().setFilter(filter).build())
            .getStatsList();
    assertThat(stats).allMatch(one -> one.getAttributes().hasMetadata());
    return stats.stream().map(one -> one.getAttributes().getId()).toList();
  }

  private List<String> listPodStatsIds(Consumer<PodSandboxStatsFilter.Builder> configureFilter) {
    PodSandboxStatsFilter.Builder filter = PodSandboxStatsFilter.newBuilder();
    configureFilter.accept(filter);
    List<String> streamed = new ArrayList<>();
    cri.getRuntimeService()
        .streamPodSandboxStats(StreamPodSandboxStatsRequest.newBuilder().setFilter(filter).build())
        .forEachRemaining(
            batch ->
                batch
                    .getPodSandboxStatsList()
                    .forEach(one -> streamed.add(one.getAttributes().getId())));
    assertThat(
            cri.getRuntimeService()
                .listPodSandboxStats(
                    ListPodSandboxStatsRequest.newBuilder().setFilter(filter).build())
                .getStatsList())
        .extracting(one -> one.getAttributes().getId())
        .isEqualTo(streamed);
    return streamed;
  }

  private List<PodSandboxMetrics> getMetrics() {
    return cri.getRuntimeService()
        .listPodSandboxMetrics(ListPodSandboxMetricsRequest.getDefaultInstance())
        .getPodMetricsList();
  }

  private PodSandboxMetrics getMetrics(Pod pod) {
    return getMetrics().stream()
        .filter(one -> one.getPodSandboxId().equals(pod.id()))
        .findAny()
        .orElseThrow();
  }

  private Map<String, Long> getMetrics(PodContainer container) {
    return sumByName(
        getMetrics().stream()
            .flatMap(pod -> pod.getContainerMetricsList().stream())
            .filter(one -> one.getContainerId().equals(container.id()))
            .flatMap(one -> one.getMetricsList().stream())
            .toList());
  }

  private static Map<String, Long> sumByName(List<Metric> metrics) {
    return metrics.stream()
        .collect(Collectors.toMap(Metric::getName, m -> m.getValue().getValue(), Long::sum));
  }
}

package io.dockline.shim.stats;

import static io.dockline.cgroups.CgroupStats.ABSENT;

import com.google.common.base.Suppliers;
import com.google.common.collect.Lists;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.UnknownFieldSet;
import io.dockline.api.v1.ContainerFilter;
import io.dockline.api.v1.ContainerStats;
import io.dockline.api.v1.ContainerStatsFilter;
import io.dockline.api.v1.ImageFsInfoResponse;
import io.dockline.api.v1.LinuxPodSandboxStats;
import io.dockline.api.v1.MetricDescriptor;
import io.dockline.api.v1.PodSandboxAttributes;
import io.dockline.api.v1.PodSandboxFilter;
import io.dockline.api.v1.PodSandboxStats;
import io.dockline.api.v1.PodSandboxStatsFilter;
import io.dockline.api.v1.ProcessUsage;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.docker.ContainerdClient;
import io.dockline.shim.docker.DockerClient;
import io.dockline.shim.docker.DockerEngine;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.EncodedListResponse;
import io.dockline.shim.util.Parallel;
import java.io.IOException;
import java.nio.file.FileStore;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Implements the stats and metrics RPCs from cgroup files, with no request to Docker. */
public final class StatsService {
  record RunningContainer(Container container, ContainerStatsCollector collector) {}

  /** A ready pod, with its running containers. */
  record ReadyPod(Sandbox sandbox, CgroupSampler sampler, List<RunningContainer> containers) {}

  private record CachedLayerStore(
      EngineInfo engine, LayerStore layerStore, Supplier<Optional<FileStore>> fileStore) {}

  private static final int MIN_PARALLEL_ITEMS = 32;

  private final StateStore store;
  private final DockerEngine engine;
  private final ContainerdClient containerd;
  private final String sandboxImage;
  private final DiskUsageScheduler scheduler = new DiskUsageScheduler();
  private final OpenFileCounter.Scheduler recountScheduler = new OpenFileCounter.Scheduler();
  private final Cgroups.Layout cgroupLayout;
  private final StatsCollectorRegistry registry;
  private final ImageUsageJob imageUsage;
  private volatile @Nullable CachedLayerStore cachedLayerStore;

  public StatsService(
      StateStore store,
      DockerEngine engine,
      DockerClient docker,
      Cgroups cgroups,
      String sandboxImage) {
    this.store = store;
    this.engine = engine;
    containerd = new ContainerdClient(docker);
    this.sandboxImage = sandboxImage;
    cgroupLayout = cgroups.getLayout();
    registry =
        new StatsCollectorRegistry(
            store, cgroups, scheduler, new DockerLayerSizeReader(engine, docker));
    imageUsage =
        new ImageUsageJob(
            () -> engine.findInfo().map(this::getLayerStore),
            new ContainerLayerFinder(containerd)::findDirectories);
  }

  /** Subscribes to the store, and starts measuring disk usage. */
  public void start() {
    registry.start();
    scheduler.submitJob(imageUsage);
  }

  public ImageFsInfoResponse imageFsInfo() {
    Path mountpoint = getLayerStore(engine.getInfo()).mountpoint();
    return ImageFsInfoResponse.newBuilder()
        .addImageFilesystems(imageUsage.getUsage().toCri(mountpoint))
        .build();
  }

  /** For a container that is not running, returns only the attributes. */
  public ContainerStats containerStats(String id) {
    Container container = store.getContainerOrThrow(id);
    ContainerStatsCollector collector = registry.getCollector(container.id());
    try {
      return collector == null
          ? ContainerStatsCollector.toAttributesOnly(container)
          : ContainerStats.parseFrom(collector.takeSnapshot(findLayerMountpoint()).encoded());
    } catch (InvalidProtocolBufferException e) {
      throw CriException.fromIoException("read the stats of " + container, e);
    }
  }

  public EncodedListResponse listContainerStats(ContainerStatsFilter filter) {
    ContainerFilter storeFilter =
        ContainerFilter.newBuilder()
            .setId(filter.getId())
            .setPodSandboxId(filter.getPodSandboxId())
            .putAllLabelSelector(filter.getLabelSelectorMap())
            .build();
    return new EncodedListResponse(
        Lists.transform(
            sampleContainers(findRunningContainers(store.listContainers(storeFilter))),
            ContainerStatsCollector.Snapshot::encoded));
  }

  public PodSandboxStats podSandboxStats(String id) {
    Sandbox sandbox = store.getReadySandboxOrThrow(id);
    return listReadyPods(List.of(sandbox)).stream()
        .findAny()
        .map(this::toCri)
        .orElseThrow(
            () ->
                new CriException(CriException.Code.FAILED_PRECONDITION, sandbox + " is not ready"));
  }

  public EncodedListResponse listPodSandboxStats(PodSandboxStatsFilter filter) {
    PodSandboxFilter storeFilter =
        PodSandboxFilter.newBuilder()
            .setId(filter.getId())
            .putAllLabelSelector(filter.getLabelSelectorMap())
            .build();
    return new EncodedListResponse(
        mapInParallel(
            listReadyPods(store.listSandboxes(storeFilter)), pod -> toCri(pod).toByteString()));
  }

  public List<MetricDescriptor> listMetricDescriptors() {
    return Stream.of(ContainerMetric.values()).map(ContainerMetric::toDescriptor).toList();
  }

  public EncodedListResponse listPodSandboxMetrics() {
    return new EncodedListResponse(
        mapInParallel(
            readMetrics(/* includesPodCgroups= */ true), pod -> pod.toCri().toByteString()));
  }

  /**
   * Reads the series of {@link #listPodSandboxMetrics} but those of the pods' own cgroups. Kubelet
   * reports them itself, so a Prometheus that scrapes both would count them twice.
   */
  public MetricsPage readMetricsPage() {
    List<MetricGroup> groups =
        readMetrics(/* includesPodCgroups= */ false).stream()
            .flatMap(PodMetrics::streamGroups)
            .toList();
    return out -> PrometheusTextWriter.writeGroups(groups, out);
  }

  /** Uses no cached sample: the series have no timestamp, so their age would distort a rate. */
  private List<PodMetrics> readMetrics(boolean includesPodCgroups) {
    PodMetricsBuilder builder =
        new PodMetricsBuilder(
            sandboxImage,
            cgroupLayout,
            engine.findInfo().flatMap(info -> getCachedLayerStore(info).fileStore.get()));
    List<ReadyPod> pods = listReadyPods(store.listSandboxes());
    Supplier<List<NetworkStats>> pendingNetworks =
        Parallel.start(() -> NetworkStats.readAll(Lists.transform(pods, ReadyPod::sandbox)));
    List<PodMetrics> cgroupMetrics =
        mapInParallel(pods, pod -> builder.buildCgroupMetrics(pod, includesPodCgroups));
    List<NetworkStats> networks = pendingNetworks.get();
    List<PodMetrics> metrics = new ArrayList<>();
    for (int i = 0; i < pods.size(); i++) {
      metrics.add(
          cgroupMetrics
              .get(i)
              .withPodGroup(builder.buildNetworkMetrics(pods.get(i), networks.get(i))));
    }
    recountScheduler.requestRecount(
        pods.stream()
            .flatMap(pod -> pod.containers.stream())
            .map(running -> running.collector.getOpenFileCounter())
            .toList());
    return metrics;
  }

  /** Maps a list of {@link #MIN_PARALLEL_ITEMS} or more on two threads. */
  private static <T, R> List<R> mapInParallel(List<T> items, Function<T, R> mapper) {
    if (items.size() < MIN_PARALLEL_ITEMS) {
      return items.stream().map(mapper).toList();
    }
    int half = items.size() / 2;
    Supplier<List<R>> secondHalf =
        Parallel.start(() -> items.subList(half, items.size()).stream().map(mapper).toList());
    List<R> results = new ArrayList<>(items.size());
    items.subList(0, half).forEach(item -> results.add(mapper.apply(item)));
    results.addAll(secondHalf.get());
    return results;
  }

  /** Omits a container whose cgroup is gone. */
  private List<ContainerStatsCollector.Snapshot> sampleContainers(
      List<RunningContainer> containers) {
    Optional<Path> layerMountpoint = findLayerMountpoint();
    return mapInParallel(
            containers, running -> running.collector.getRecentSnapshot(layerMountpoint))
        .stream()
        .filter(snapshot -> !snapshot.sample().isEmpty())
        .toList();
  }

  private List<RunningContainer> findRunningContainers(List<Container> containers) {
    List<RunningContainer> running = new ArrayList<>(containers.size());
    for (Container container : containers) {
      ContainerStatsCollector collector = registry.getCollector(container.id());
      if (collector != null) {
        running.add(new RunningContainer(container, collector));
      }
    }
    return running;
  }

  private List<ReadyPod> listReadyPods(List<Sandbox> sandboxes) {
    Map<String, List<Container>> bySandbox = new HashMap<>();
    for (Container container : store.listContainers()) {
      bySandbox.computeIfAbsent(container.sandboxId(), _ -> new ArrayList<>()).add(container);
    }
    List<ReadyPod> pods = new ArrayList<>();
    for (Sandbox sandbox : sandboxes) {
      CgroupSampler sampler = registry.getPodSampler(sandbox.id());
      if (sampler != null) {
        pods.add(
            new ReadyPod(
                sandbox,
                sampler,
                findRunningContainers(bySandbox.getOrDefault(sandbox.id(), List.of()))));
      }
    }
    return pods;
  }

  private PodSandboxStats toCri(ReadyPod pod) {
    Sandbox sandbox = pod.sandbox;
    CgroupSample sample = pod.sampler.takeSample();
    List<CgroupSample> samples = new ArrayList<>();
    UnknownFieldSet.Field.Builder containers = UnknownFieldSet.Field.newBuilder();
    for (ContainerStatsCollector.Snapshot snapshot : sampleContainers(pod.containers)) {
      samples.add(snapshot.sample());
      containers.addLengthDelimited(snapshot.encoded());
    }
    long processes = pod.sampler.listProcesses().size();
    if (!StatsCollectorRegistry.hasOwnCgroup(sandbox)) {
      sample = CgroupSample.sum(sample.timestamp(), samples);
      processes =
          pod.containers.stream()
              .mapToLong(running -> running.collector.getSampler().listProcesses().size())
              .sum();
    } else if (sample.nanoCores() == ABSENT) {
      sample =
          new CgroupSample(
              sample.timestamp(),
              sample.usage(),
              CgroupSample.sumPresent(samples, CgroupSample::nanoCores));
    }
    LinuxPodSandboxStats.Builder linux =
        LinuxPodSandboxStats.newBuilder()
            .setProcess(
                ProcessUsage.newBuilder()
                    .setTimestamp(sample.timestamp())
                    .setProcessCount(CgroupSample.toUInt64(processes)))
            // An unknown field serializes the encoded containers without parsing them again.
            .setUnknownFields(
                UnknownFieldSet.newBuilder()
                    .addField(LinuxPodSandboxStats.CONTAINERS_FIELD_NUMBER, containers.build())
                    .build());
    sample.toCpuUsage().ifPresent(linux::setCpu);
    sample.toMemoryUsage().ifPresent(linux::setMemory);
    sample.toIoUsage().ifPresent(linux::setIo);
    NetworkStats.readAll(List.of(sandbox))
        .getFirst()
        .toCri(sample.timestamp())
        .ifPresent(linux::setNetwork);
    return PodSandboxStats.newBuilder()
        .setAttributes(
            PodSandboxAttributes.newBuilder()
                .setId(sandbox.id())
                .setMetadata(sandbox.metadata())
                .putAllLabels(sandbox.labels())
                .putAllAnnotations(sandbox.config().getAnnotationsMap()))
        .setLinux(linux)
        .build();
  }

  private Optional<Path> findLayerMountpoint() {
    return engine.findInfo().map(info -> getLayerStore(info).mountpoint());
  }

  private LayerStore getLayerStore(EngineInfo info) {
    return getCachedLayerStore(info).layerStore;
  }

  private CachedLayerStore getCachedLayerStore(EngineInfo info) {
    CachedLayerStore cached = cachedLayerStore;
    if (cached == null || !cached.engine.equals(info)) {
      LayerStore layerStore = LayerStore.of(info, containerd);
      // The lookup parses the mount table, which has several entries for each pod.
      cached =
          new CachedLayerStore(
              info, layerStore, Suppliers.memoize(() -> findFileStore(layerStore.mountpoint())));
      cachedLayerStore = cached;
    }
    return cached;
  }

  private static Optional<FileStore> findFileStore(Path directory) {
    try {
      return Optional.of(Files.getFileStore(directory));
    } catch (IOException _) {
      return Optional.empty();
    }
  }
}

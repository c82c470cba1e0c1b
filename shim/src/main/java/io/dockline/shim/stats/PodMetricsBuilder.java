package io.dockline.shim.stats;

import static io.dockline.cgroups.CgroupStats.ABSENT;
import static io.dockline.cgroups.CgroupStats.UNLIMITED;

import io.dockline.cgroups.CgroupReader;
import io.dockline.cgroups.CgroupStats.CpuDetail;
import io.dockline.cgroups.CgroupStats.Detail;
import io.dockline.cgroups.CgroupStats.DeviceIo;
import io.dockline.cgroups.CgroupStats.IoCost;
import io.dockline.cgroups.CgroupStats.Memory;
import io.dockline.cgroups.CgroupStats.MemoryDetail;
import io.dockline.cgroups.CgroupStats.Pressure;
import io.dockline.cgroups.CgroupStats.Stall;
import io.dockline.cgroups.CgroupStats.Usage;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Sandbox;
import java.io.IOException;
import java.nio.file.FileStore;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Reads the series of pods, for one scrape or one ListPodSandboxMetrics call. Thread-safe. */
final class PodMetricsBuilder {
  /** cAdvisor's filter: a nested engine's bridge and veths carry traffic that eth0 counts too. */
  private static final Pattern IGNORED_INTERFACE =
      Pattern.compile("lo|veth|docker|nerdctl", Pattern.CASE_INSENSITIVE);

  private record Filesystem(String device, long size) {}

  private final String sandboxImage;
  private final Cgroups.Layout layout;
  private final Optional<Filesystem> filesystem;
  private final Map<String, String> deviceNames = new ConcurrentHashMap<>();

  /** Two ready sandboxes of one pod have the same cgroup, whose series must not be repeated. */
  private final Set<List<String>> podCgroupLabels = ConcurrentHashMap.newKeySet();

  /** {@code layerFileStore} is the filesystem of the writable layers. */
  PodMetricsBuilder(
      String sandboxImage, Cgroups.Layout layout, Optional<FileStore> layerFileStore) {
    this.sandboxImage = sandboxImage;
    this.layout = layout;
    filesystem = layerFileStore.flatMap(PodMetricsBuilder::readFilesystem);
  }

  /** Reads the containers' cgroups. As in cAdvisor, the pod's own has an empty container label. */
  PodMetrics buildCgroupMetrics(StatsService.ReadyPod pod, boolean includesPodCgroup) {
    Map<String, MetricGroup> containerGroups = new LinkedHashMap<>();
    int podProcessCount = 0;
    for (StatsService.RunningContainer running : pod.containers()) {
      Container container = running.container();
      CgroupSampler sampler = running.collector().getSampler();
      MetricGroup group =
          new MetricGroup(
              container.config().getMetadata().getName(),
              sampler.getCgroupPath(),
              container.status().getImage().getImage(),
              container.name(),
              container.record().getPod());
      long requestedShares = container.resources().getCpuShares();
      if (addCgroup(group, sampler, requestedShares > 0 ? requestedShares : ABSENT)) {
        int processCount = sampler.listProcesses().size();
        podProcessCount += processCount;
        addProcesses(group, processCount, container.process().getStartedAt());
        addFiles(group, running.collector());
        containerGroups.put(container.id(), group);
      }
    }

    Sandbox sandbox = pod.sandbox();
    MetricGroup podCgroup =
        new MetricGroup("", pod.sampler().getCgroupPath(), "", "", sandbox.metadata());
    if (includesPodCgroup
        && podCgroupLabels.add(podCgroup.getCommonLabelValues())
        && addCgroup(podCgroup, pod.sampler(), ABSENT)) {
      addProcesses(podCgroup, podProcessCount, sandbox.createdAt());
    }
    return new PodMetrics(sandbox.id(), List.of(podCgroup), containerGroups);
  }

  MetricGroup buildNetworkMetrics(StatsService.ReadyPod pod, NetworkStats stats) {
    Sandbox sandbox = pod.sandbox();
    MetricGroup network =
        new MetricGroup(
            "POD", pod.sampler().getCgroupPath(), sandboxImage, sandbox.name(), sandbox.metadata());
    for (NetworkStats.InterfaceStats counters : stats.interfaces()) {
      if (!IGNORED_INTERFACE.matcher(counters.name()).lookingAt()) {
        addNetwork(network, counters);
      }
    }
    return network;
  }

  private static void addProcesses(MetricGroup out, int processCount, long startedAt) {
    out.add(ContainerMetric.PROCESSES, processCount);
    out.add(ContainerMetric.START_TIME_SECONDS, startedAt / ContainerMetric.NANOS_PER_SECOND);
  }

  private void addFiles(MetricGroup out, ContainerStatsCollector collector) {
    DiskUsage usage = collector.getLayerJob().getUsage();
    if (usage != null && filesystem.isPresent()) {
      out.add(ContainerMetric.FS_USAGE_BYTES, usage.bytes(), filesystem.get().device);
      out.add(ContainerMetric.FS_LIMIT_BYTES, filesystem.get().size, filesystem.get().device);
    }
    OpenFileCounter.Result result = collector.getOpenFileCounter().getLatest().orElse(null);
    if (result != null) {
      out.add(ContainerMetric.FILE_DESCRIPTORS, result.openFiles().descriptorCount());
      out.add(ContainerMetric.SOCKETS, result.openFiles().socketCount());
      out.add(ContainerMetric.ULIMITS_SOFT, result.softLimit(), "max_open_files");
    }
  }

  /**
   * Adds nothing and returns false if the cgroup does not exist. {@code requestedShares} replaces
   * the CPU shares, which only cgroup v1 exposes.
   */
  private boolean addCgroup(MetricGroup out, CgroupSampler sampler, long requestedShares) {
    CgroupSample sample = sampler.takeSample();
    Optional<CgroupReader> reader = sampler.getReader();
    if (sample.isEmpty() || reader.isEmpty()) {
      return false;
    }
    Usage usage = sample.usage();
    Detail detail = reader.get().readDetail();
    out.add(ContainerMetric.CPU_USAGE_SECONDS_TOTAL, usage.cpuNanos(), "total");
    long shares = detail.cpuLimits().shares();
    out.add(ContainerMetric.SPEC_CPU_SHARES, shares == ABSENT ? requestedShares : shares);
    addCpu(out, detail);
    Memory memory = usage.memory();
    if (memory != null) {
      addMemory(out, memory, detail.memory());
    }
    addPressure(
        out,
        usage.cpuPressure(),
        ContainerMetric.PRESSURE_CPU_WAITING_SECONDS_TOTAL,
        ContainerMetric.PRESSURE_CPU_STALLED_SECONDS_TOTAL);
    addPressure(
        out,
        usage.memoryPressure(),
        ContainerMetric.PRESSURE_MEMORY_WAITING_SECONDS_TOTAL,
        ContainerMetric.PRESSURE_MEMORY_STALLED_SECONDS_TOTAL);
    addPressure(
        out,
        usage.ioPressure(),
        ContainerMetric.PRESSURE_IO_WAITING_SECONDS_TOTAL,
        ContainerMetric.PRESSURE_IO_STALLED_SECONDS_TOTAL);
    detail.io().forEach(device -> addIo(out, device));
    out.add(ContainerMetric.THREADS, detail.threads());
    out.add(ContainerMetric.THREADS_MAX, detail.threadLimit());
    out.add(ContainerMetric.LAST_SEEN, sample.timestamp() / ContainerMetric.NANOS_PER_SECOND);
    return true;
  }

  private static void addCpu(MetricGroup out, Detail detail) {
    CpuDetail cpu = detail.cpu();
    out.add(ContainerMetric.CPU_USER_SECONDS_TOTAL, cpu.userNanos());
    out.add(ContainerMetric.CPU_SYSTEM_SECONDS_TOTAL, cpu.systemNanos());
    out.add(ContainerMetric.SPEC_CPU_PERIOD, detail.cpuLimits().period());
    // Alert rules divide by these, and rely on their absence when there is no quota.
    if (detail.cpuLimits().quota() != UNLIMITED) {
      out.add(ContainerMetric.SPEC_CPU_QUOTA, detail.cpuLimits().quota());
      out.add(ContainerMetric.CPU_CFS_PERIODS_TOTAL, cpu.periods());
      out.add(ContainerMetric.CPU_CFS_THROTTLED_PERIODS_TOTAL, cpu.throttledPeriods());
      out.add(ContainerMetric.CPU_CFS_THROTTLED_SECONDS_TOTAL, cpu.throttledNanos());
      out.add(ContainerMetric.CPU_CFS_BURST_PERIODS_TOTAL, cpu.burstPeriods());
      out.add(ContainerMetric.CPU_CFS_BURST_SECONDS_TOTAL, cpu.burstNanos());
    }
  }

  private void addMemory(MetricGroup out, Memory memory, MemoryDetail detail) {
    out.add(ContainerMetric.MEMORY_USAGE_BYTES, memory.usage());
    out.add(ContainerMetric.MEMORY_WORKING_SET_BYTES, memory.getWorkingSet());
    out.add(ContainerMetric.MEMORY_MAX_USAGE_BYTES, detail.peak());
    out.add(ContainerMetric.MEMORY_RSS, memory.rss());
    out.add(ContainerMetric.MEMORY_CACHE, memory.cache());
    out.add(ContainerMetric.MEMORY_MAPPED_FILE, memory.mappedFile());
    out.add(ContainerMetric.MEMORY_SWAP, memory.swap());
    out.add(ContainerMetric.MEMORY_KERNEL_USAGE, detail.kernel());
    out.add(ContainerMetric.MEMORY_TOTAL_ACTIVE_FILE_BYTES, memory.activeFile());
    out.add(ContainerMetric.MEMORY_TOTAL_INACTIVE_FILE_BYTES, memory.inactiveFile());
    out.add(ContainerMetric.MEMORY_FAILCNT, detail.limitHits());
    for (String scope : List.of("container", "hierarchy")) {
      out.add(ContainerMetric.MEMORY_FAILURES_TOTAL, memory.pageFaults(), "pgfault", scope);
      out.add(ContainerMetric.MEMORY_FAILURES_TOTAL, memory.majorPageFaults(), "pgmajfault", scope);
    }
    out.add(ContainerMetric.OOM_EVENTS_TOTAL, detail.oomKills());
    out.add(ContainerMetric.SPEC_MEMORY_LIMIT_BYTES, memory.limit());
    long swapLimit = memory.swapLimit();
    // cAdvisor reports the kernel's own value, which on cgroup v1 includes the memory limit.
    boolean includesMemory =
        layout != Cgroups.Layout.V2 && swapLimit != ABSENT && swapLimit != UNLIMITED;
    out.add(
        ContainerMetric.SPEC_MEMORY_SWAP_LIMIT_BYTES,
        includesMemory ? swapLimit + memory.limit() : swapLimit);
    out.add(ContainerMetric.SPEC_MEMORY_RESERVATION_LIMIT_BYTES, detail.reservation());
  }

  private static void addPressure(
      MetricGroup out, @Nullable Pressure pressure, ContainerMetric some, ContainerMetric full) {
    if (pressure != null) {
      out.add(some, pressure.some().totalNanos());
      Stall fullStall = pressure.full();
      out.add(full, fullStall == null ? ABSENT : fullStall.totalNanos());
    }
  }

  private void addIo(MetricGroup out, DeviceIo io) {
    String device = deviceNames.computeIfAbsent(io.device(), PodMetricsBuilder::getDeviceName);
    String[] deviceNumber = io.device().split(":", 2);
    out.add(ContainerMetric.FS_READS_BYTES_TOTAL, io.readBytes(), device);
    out.add(ContainerMetric.FS_WRITES_BYTES_TOTAL, io.writtenBytes(), device);
    out.add(ContainerMetric.FS_READS_TOTAL, io.reads(), device);
    out.add(ContainerMetric.FS_WRITES_TOTAL, io.writes(), device);
    out.add(
        ContainerMetric.BLKIO_DEVICE_USAGE_TOTAL,
        io.readBytes(),
        device,
        deviceNumber[0],
        deviceNumber[1],
        "Read");
    out.add(
        ContainerMetric.BLKIO_DEVICE_USAGE_TOTAL,
        io.writtenBytes(),
        device,
        deviceNumber[0],
        deviceNumber[1],
        "Write");
    IoCost cost = io.cost();
    if (cost != null) {
      out.add(ContainerMetric.FS_IO_COST_USAGE_SECONDS_TOTAL, cost.usageNanos(), device);
      out.add(ContainerMetric.FS_IO_COST_WAIT_SECONDS_TOTAL, cost.waitNanos(), device);
      out.add(ContainerMetric.FS_IO_COST_INDEBT_SECONDS_TOTAL, cost.inDebtNanos(), device);
      out.add(ContainerMetric.FS_IO_COST_INDELAY_SECONDS_TOTAL, cost.inDelayNanos(), device);
    }
  }

  private static void addNetwork(MetricGroup out, NetworkStats.InterfaceStats counters) {
    String name = counters.name();
    out.add(ContainerMetric.NETWORK_RECEIVE_BYTES_TOTAL, counters.received().bytes(), name);
    out.add(ContainerMetric.NETWORK_RECEIVE_PACKETS_TOTAL, counters.received().packets(), name);
    out.add(ContainerMetric.NETWORK_RECEIVE_ERRORS_TOTAL, counters.received().errors(), name);
    out.add(
        ContainerMetric.NETWORK_RECEIVE_PACKETS_DROPPED_TOTAL, counters.received().dropped(), name);
    out.add(ContainerMetric.NETWORK_TRANSMIT_BYTES_TOTAL, counters.transmitted().bytes(), name);
    out.add(ContainerMetric.NETWORK_TRANSMIT_PACKETS_TOTAL, counters.transmitted().packets(), name);
    out.add(ContainerMetric.NETWORK_TRANSMIT_ERRORS_TOTAL, counters.transmitted().errors(), name);
    out.add(
        ContainerMetric.NETWORK_TRANSMIT_PACKETS_DROPPED_TOTAL,
        counters.transmitted().dropped(),
        name);
  }

  private static String getDeviceName(String deviceNumber) {
    try {
      return "/dev/"
          + Files.readSymbolicLink(Path.of("/sys/dev/block", deviceNumber)).getFileName();
    } catch (IOException _) {
      return deviceNumber;
    }
  }

  private static Optional<Filesystem> readFilesystem(FileStore store) {
    try {
      return Optional.of(new Filesystem(store.name(), store.getTotalSpace()));
    } catch (IOException _) {
      return Optional.empty();
    }
  }
}

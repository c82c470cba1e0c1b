package io.dockline.shim.stats;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import com.google.protobuf.ByteString;
import io.dockline.api.v1.ContainerAttributes;
import io.dockline.api.v1.ContainerStats;
import io.dockline.cgroups.Cgroups;
import io.dockline.cgroups.MountInfo;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.state.Container;
import io.dockline.shim.util.Timestamps;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Collects the cgroup stats and disk usage of one run of a container. Thread-safe. */
final class ContainerStatsCollector {
  /** List calls within this interval share a snapshot. */
  private static final long MAX_SNAPSHOT_AGE_NANOS = Duration.ofMillis(500).toNanos();

  /** For an older container, the average since its start is not a useful current CPU rate. */
  private static final long MAX_AGE_FOR_INITIAL_RATE_NANOS = Duration.ofMinutes(1).toNanos();

  private static final String UPPER_DIRECTORY_OPTION = "upperdir=";

  /** A sample, and the container's encoded {@link ContainerStats}. */
  record Snapshot(long monotonicNanos, CgroupSample sample, ByteString encoded) {}

  private final Container container;
  private final CgroupSampler sampler;
  private final WritableLayerUsageJob layerJob;
  private final OpenFileCounter openFileCounter;
  private volatile @Nullable Path layerPath;

  @GuardedBy("this")
  private @Nullable ByteString encodedAttributes;

  @GuardedBy("this")
  private @Nullable Snapshot latest;

  ContainerStatsCollector(Container container, Cgroups cgroups, DockerLayerSizeReader sizeReader) {
    this.container = container;
    layerJob =
        new WritableLayerUsageJob(
            this::findDirectories,
            () -> layerPath == null ? sizeReader.getSize(container.id()) : OptionalLong.empty());
    sampler =
        new CgroupSampler(
            () -> cgroups.findCgroupOfProcess(container.process().getPid(), container.id()),
            Timestamps::now);
    openFileCounter = new OpenFileCounter(container.process().getPid(), sampler::listProcesses);
    long ageNanos = Timestamps.now() - container.process().getStartedAt();
    if (ageNanos >= 0 && ageNanos < MAX_AGE_FOR_INITIAL_RATE_NANOS) {
      sampler.setCgroupAge(ageNanos);
    }
  }

  /** Returns stats that have only the attributes of {@code container}. */
  static ContainerStats toAttributesOnly(Container container) {
    return ContainerStats.newBuilder()
        .setAttributes(
            ContainerAttributes.newBuilder()
                .setId(container.id())
                .setMetadata(container.config().getMetadata())
                .putAllLabels(container.labels())
                .putAllAnnotations(container.config().getAnnotationsMap()))
        .build();
  }

  boolean isRunOf(Container other) {
    return container.process().getPid() == other.process().getPid();
  }

  CgroupSampler getSampler() {
    return sampler;
  }

  OpenFileCounter getOpenFileCounter() {
    return openFileCounter;
  }

  WritableLayerUsageJob getLayerJob() {
    return layerJob;
  }

  /** Returns a snapshot that is younger than {@link #MAX_SNAPSHOT_AGE_NANOS}. */
  synchronized Snapshot getRecentSnapshot(Optional<Path> layerMountpoint) {
    return latest != null && System.nanoTime() - latest.monotonicNanos < MAX_SNAPSHOT_AGE_NANOS
        ? latest
        : takeSnapshot(layerMountpoint);
  }

  synchronized Snapshot takeSnapshot(Optional<Path> layerMountpoint) {
    long monotonicNanos = System.nanoTime();
    CgroupSample sample = sampler.takeSample();
    ContainerStats.Builder stats = ContainerStats.newBuilder();
    sample.toCpuUsage().ifPresent(stats::setCpu);
    sample.toMemoryUsage().ifPresent(stats::setMemory);
    sample.toSwapUsage().ifPresent(stats::setSwap);
    sample.toIoUsage().ifPresent(stats::setIo);
    DiskUsage usage = layerJob.getUsage();
    if (usage != null && layerMountpoint.isPresent()) {
      stats.setWritableLayer(usage.toCri(layerMountpoint.get()));
    }
    if (encodedAttributes == null) {
      encodedAttributes = toAttributesOnly(container).toByteString();
    }
    // Concatenated protobuf messages parse as their merge, so the labels are encoded only once.
    latest =
        new Snapshot(
            monotonicNanos, sample, encodedAttributes.concat(stats.build().toByteString()));
    return latest;
  }

  void close() {
    layerJob.stop();
    sampler.close();
  }

  private List<Path> findDirectories() {
    String recordedPath = container.record().getLayerPath();
    Optional<Path> found =
        recordedPath.isEmpty() ? findMountedUpperDirectory() : Optional.of(Path.of(recordedPath));
    layerPath = found.orElse(null);
    Stream<Path> volumes = container.record().getVolumePathsList().stream().map(Path::of);
    return Stream.concat(found.stream(), volumes).toList();
  }

  /** On the containerd store, only the container's root mount shows its upper directory. */
  private Optional<Path> findMountedUpperDirectory() {
    int pid = container.process().getPid();
    try {
      return MountInfo.readAll(Processes.getProcDirectory(pid).resolve("mountinfo")).stream()
          .filter(mount -> mount.mountPoint().equals("/"))
          .limit(1)
          .flatMap(mount -> mount.superOptions().stream())
          .filter(
              option ->
                  option.startsWith(UPPER_DIRECTORY_OPTION)
                      && Processes.belongsToContainer(pid, container.id()))
          .map(option -> Path.of(option.substring(UPPER_DIRECTORY_OPTION.length())))
          .findFirst();
    } catch (IOException _) {
      return Optional.empty();
    }
  }
}

package io.dockline.shim.stats;

import com.google.common.collect.Comparators;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Periodically measures a container's writable layer and anonymous volumes, until {@link #stop}.
 */
final class WritableLayerUsageJob implements DiskUsageScheduler.Job {
  /** A tree of more than 50,000 entries is measured less often, in proportion. */
  private static final Duration DELAY_PER_ENTRY = DiskUsageScheduler.PERIOD.dividedBy(50_000);

  private final Supplier<List<Path>> findDirectories;
  private final Supplier<OptionalLong> getSizeFromDocker;
  private List<Path> directories = List.of();
  private @Nullable DiskUsageWalker walker;

  /**
   * Doubles up to {@link DiskUsageScheduler#PERIOD}: containers write most just after they start.
   */
  private Duration delay = Duration.ofSeconds(1);

  private volatile @Nullable DiskUsage usage;
  private volatile boolean stopped;

  /** {@code getSizeFromDocker} supplies the size of a layer that {@code findDirectories} omits. */
  WritableLayerUsageJob(
      Supplier<List<Path>> findDirectories, Supplier<OptionalLong> getSizeFromDocker) {
    this.findDirectories = findDirectories;
    this.getSizeFromDocker = getSizeFromDocker;
  }

  @Nullable DiskUsage getUsage() {
    return usage;
  }

  void stop() {
    stopped = true;
  }

  @Override
  public Optional<Duration> runSlice() {
    if (stopped) {
      if (walker != null) {
        walker.close();
      }
      return Optional.empty();
    }
    if (directories.isEmpty()) {
      directories = findDirectories.get();
    }
    DiskUsageWalker current = walker == null ? new DiskUsageWalker(directories) : walker;
    walker = current;
    boolean complete = current.advance(DiskUsageScheduler.ENTRIES_PER_SLICE);
    DiskUsage counted = current.getUsage();
    DiskUsage previous = usage;
    // Kubelet evicts on this value, so growth is published before a long walk completes.
    if (!complete) {
      if (previous == null || counted.bytes() > previous.bytes()) {
        usage = counted;
      }
      return Optional.of(Duration.ZERO);
    }
    walker = null;
    OptionalLong sizeFromDocker = getSizeFromDocker.get();
    if (sizeFromDocker.isPresent()) {
      usage = counted.plus(new DiskUsage(0, sizeFromDocker.getAsLong(), 0));
      return Optional.of(DockerLayerSizeReader.PERIOD);
    }
    usage = directories.isEmpty() ? null : counted;
    Duration next = Comparators.max(delay, DELAY_PER_ENTRY.multipliedBy(current.getEntryCount()));
    delay = Comparators.min(delay.multipliedBy(2), DiskUsageScheduler.PERIOD);
    return Optional.of(next);
  }
}

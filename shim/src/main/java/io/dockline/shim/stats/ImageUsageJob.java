package io.dockline.shim.stats;

import io.dockline.shim.util.Timestamps;
import java.io.File;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Maintains the total disk usage of the image layers. An unpacked layer is immutable, so each is
 * walked only until two consecutive walks give the same size.
 */
final class ImageUsageJob implements DiskUsageScheduler.Job {
  private final Supplier<Optional<LayerStore>> findStore;
  private final Function<LayerStore, Set<Path>> findContainerLayers;
  private final Map<Path, DiskUsage> usageByLayer = new HashMap<>();
  private final Set<Path> stableLayers = new HashSet<>();
  private final Deque<Path> pendingLayers = new ArrayDeque<>();
  private @Nullable DiskUsageWalker walker;
  private volatile DiskUsage total = DiskUsage.ZERO;

  ImageUsageJob(
      Supplier<Optional<LayerStore>> findStore,
      Function<LayerStore, Set<Path>> findContainerLayers) {
    this.findStore = findStore;
    this.findContainerLayers = findContainerLayers;
  }

  /** Returns the total, which is partial until the first round ends. */
  DiskUsage getUsage() {
    return total.timestamp() == 0 ? new DiskUsage(Timestamps.now(), 0, 0) : total;
  }

  @Override
  public Optional<Duration> runSlice() {
    if (pendingLayers.isEmpty()) {
      findStore.get().ifPresent(this::beginRound);
    }
    Path layer = pendingLayers.peek();
    if (layer != null) {
      DiskUsageWalker current = walker == null ? new DiskUsageWalker(List.of(layer)) : walker;
      walker = current;
      if (current.advance(DiskUsageScheduler.ENTRIES_PER_SLICE)) {
        walker = null;
        pendingLayers.remove();
        recordUsage(layer, current.getUsage());
      }
    }
    return Optional.of(pendingLayers.isEmpty() ? DiskUsageScheduler.PERIOD : Duration.ZERO);
  }

  private void beginRound(LayerStore store) {
    Set<Path> layers = new HashSet<>();
    File[] children = store.layersDirectory().toFile().listFiles();
    for (File child : children == null ? new File[0] : children) {
      layers.add(child.toPath());
    }
    layers.removeAll(findContainerLayers.apply(store));
    // Pulls and removals change the blobs directory, so it is walked in every round.
    store.getBlobsDirectory().ifPresent(layers::add);
    store.getBlobsDirectory().ifPresent(stableLayers::remove);
    usageByLayer.keySet().retainAll(layers);
    stableLayers.retainAll(layers);
    layers.removeAll(stableLayers);
    pendingLayers.addAll(layers);
    total =
        usageByLayer.values().stream()
            .reduce(new DiskUsage(Timestamps.now(), 0, 0), DiskUsage::plus);
  }

  private void recordUsage(Path layer, DiskUsage usage) {
    DiskUsage previous = usageByLayer.getOrDefault(layer, DiskUsage.ZERO);
    usageByLayer.put(layer, usage);
    if (usage.hasSameSize(previous)) {
      stableLayers.add(layer);
    }
    total =
        new DiskUsage(
                usage.timestamp(),
                usage.bytes() - previous.bytes(),
                usage.inodes() - previous.inodes())
            .plus(total);
  }
}

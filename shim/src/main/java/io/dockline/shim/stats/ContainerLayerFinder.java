package io.dockline.shim.stats;

import io.dockline.shim.docker.ContainerdClient;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;

/**
 * Finds the layer directories of all of Docker's containers, in any state and of any owner. Both
 * image stores keep them among the image layers. Not thread-safe.
 */
final class ContainerLayerFinder {
  private final ContainerdClient containerd;
  private final Map<String, List<Path>> directoriesByKey = new HashMap<>();

  ContainerLayerFinder(ContainerdClient containerd) {
    this.containerd = containerd;
  }

  /** Returns the children of {@link LayerStore#layersDirectory} that belong to containers. */
  Set<Path> findDirectories(LayerStore store) {
    Set<String> keys =
        new HashSet<>(
            store.usesContainerd()
                ? containerd.listActiveSnapshots(store.driver())
                : listMountRecords(store));
    directoriesByKey.keySet().retainAll(keys);
    Set<Path> directories = new HashSet<>();
    for (String key : keys) {
      List<Path> cached = directoriesByKey.getOrDefault(key, List.of());
      List<Path> current =
          !cached.isEmpty()
              ? cached
              : store.usesContainerd()
                  ? getSnapshotDirectories(store, key)
                  : readMountRecord(store, key);
      directoriesByKey.put(key, current);
      directories.addAll(current);
    }
    return directories;
  }

  /**
   * The overlayfs snapshotter writes to {@code snapshots/N/fs}, and others to {@code snapshots/N}.
   */
  private List<Path> getSnapshotDirectories(LayerStore store, String key) {
    return containerd.getWritableDirectories(store.driver(), key).stream()
        .map(path -> path.endsWith("fs") ? path.resolve("..").normalize() : path)
        .map(path -> store.layersDirectory().resolve(path.toFile().getName()))
        .toList();
  }

  /**
   * The classic store has one record for each writable layer, and no API that lists them:
   * https://github.com/moby/moby/blob/docker-v29.7.2/daemon/internal/layer/filestore.go
   */
  private static List<String> listMountRecords(LayerStore store) {
    File[] records = store.getMountRecordsDirectory().toFile().listFiles();
    return records == null ? List.of() : Stream.of(records).map(File::getPath).toList();
  }

  private static List<Path> readMountRecord(LayerStore store, String recordDirectory) {
    String layerId;
    try {
      layerId = Files.readString(Path.of(recordDirectory, "mount-id"));
    } catch (IOException _) {
      // The container is being created or removed.
      return List.of();
    }
    Path layers = store.layersDirectory();
    return layerId.isEmpty()
        ? List.of()
        : List.of(layers.resolve(layerId), layers.resolve(layerId + "-init"));
  }
}

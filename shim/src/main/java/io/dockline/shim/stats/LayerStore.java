package io.dockline.shim.stats;

import io.dockline.shim.docker.ContainerdClient;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.linux.Daemons;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;

/**
 * The directories in which Docker stores layers.
 *
 * @param driver the storage driver or snapshotter
 * @param root Docker's data root, or containerd's on the containerd store
 * @param mountpoint an existing directory on the layers' filesystem, from which kubelet reads the
 *     capacity
 * @param layersDirectory the directory that has one child for each layer
 */
record LayerStore(
    String driver, boolean usesContainerd, Path root, Path mountpoint, Path layersDirectory) {
  private static final Path METADATA_DATABASE = Path.of("io.containerd.metadata.v1.bolt/meta.db");
  private static final String CONTENT_DIRECTORY = "io.containerd.content.v1.content";

  static LayerStore of(EngineInfo engine, ContainerdClient containerd) {
    Path dockerRoot = Path.of(engine.dockerRootDir());
    String driver = engine.driver();
    if (ContainerdClient.isImageStoreOf(engine)) {
      Path root = findContainerdRoot(dockerRoot, containerd);
      Path snapshotter = root.resolve(ContainerdClient.SNAPSHOTTER_PLUGIN + "." + driver);
      return new LayerStore(
          driver, true, root, findExistingAncestor(snapshotter), snapshotter.resolve("snapshots"));
    }
    Path driverDirectory = dockerRoot.resolve(driver);
    Path layersDirectory =
        switch (driver) {
          case "btrfs" -> driverDirectory.resolve("subvolumes");
          case "vfs" -> driverDirectory.resolve("dir");
          default -> driverDirectory;
        };
    return new LayerStore(
        driver, false, dockerRoot, findExistingAncestor(driverDirectory), layersDirectory);
  }

  /** Returns the directory of the compressed layers, which only the containerd store retains. */
  Optional<Path> getBlobsDirectory() {
    return usesContainerd ? Optional.of(root.resolve(CONTENT_DIRECTORY)) : Optional.empty();
  }

  /** Returns the directory in which the classic store records the writable layers. */
  Path getMountRecordsDirectory() {
    return root.resolve("image", driver, "layerdb/mounts");
  }

  /**
   * Docker does not report containerd's root, which a flag or config file may set. containerd keeps
   * {@link #METADATA_DATABASE} open in it.
   */
  private static Path findContainerdRoot(Path dockerRoot, ContainerdClient containerd) {
    List<Integer> pids = Daemons.findByName("containerd");
    List<Integer> listeningPids =
        pids.size() > 1 ? Daemons.filterListeningOn(containerd.getSocketPath(), pids) : List.of();
    for (int pid : listeningPids.isEmpty() ? pids : listeningPids) {
      for (Path file : Daemons.listOpenFiles(pid)) {
        if (file.endsWith(METADATA_DATABASE)) {
          return file.resolve("../..").normalize();
        }
      }
    }
    Path managedRoot = dockerRoot.resolve("containerd/daemon");
    return Files.isDirectory(managedRoot) ? managedRoot : Path.of("/var/lib/containerd");
  }

  private static Path findExistingAncestor(Path path) {
    Path parent = path.getParent();
    return parent == null || Files.isDirectory(path) ? path : findExistingAncestor(parent);
  }
}

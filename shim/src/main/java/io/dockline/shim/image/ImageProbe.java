package io.dockline.shim.image;

import com.google.common.io.Files;
import io.dockline.shim.docker.ContainerApi;
import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;

/**
 * Manages probe containers, which are created and removed but never started. They give access to
 * the parts of an image that Docker exposes only for containers. Thread-safe.
 */
final class ImageProbe {
  private static final String NAME_PREFIX = "dockline_probe_";

  private final ContainerApi containers;
  private final Set<String> activeNames = ConcurrentHashMap.newKeySet();

  ImageProbe(ContainerApi containers) {
    this.containers = containers;
  }

  /** Whether {@code containerName} is that of a probe which a crash or failed request leaked. */
  boolean isOrphaned(String containerName) {
    return containerName.startsWith(NAME_PREFIX) && !activeNames.contains(containerName);
  }

  /** Applies {@code reader} to the ID of a probe that has no volume at {@code volumePaths}. */
  <T> T withContainer(String imageId, Collection<String> volumePaths, Function<String, T> reader) {
    ContainerSpec spec = new ContainerSpec();
    spec.image = imageId;
    spec.entrypoint = List.of("/never-started");
    // Docker creates the working directory, which fails if the image's WORKDIR is a file.
    spec.workingDir = "/";
    spec.networkDisabled = true;
    spec.hostConfig.networkMode = "none";
    volumePaths.stream()
        .filter(path -> !Files.simplifyPath("/" + path).equals("/"))
        .map(Files::simplifyPath)
        .distinct()
        .map(ImageProbe::createVolumeOverride)
        .forEach(spec.hostConfig.mounts::add);
    String name = NAME_PREFIX + UUID.randomUUID();
    activeNames.add(name);
    try {
      String containerId = createContainer(name, spec);
      try {
        return reader.apply(containerId);
      } finally {
        containers.remove(containerId);
      }
    } finally {
      activeNames.remove(name);
    }
  }

  private String createContainer(String name, ContainerSpec spec) {
    try {
      return containers.create(name, spec);
    } catch (ContainerApi.CreateRejectedException e) {
      throw new CriException(
          Code.NOT_FOUND, "create a container from image " + spec.image + ": " + e.getMessage(), e);
    }
  }

  /**
   * Docker creates no volume at a destination that has a mount, and its archive endpoint does not
   * mount a tmpfs, so the image's own files stay visible:
   * https://github.com/moby/moby/blob/docker-v29.7.2/daemon/create_unix.go and {@code setupMounts}
   * in volumes_unix.go.
   *
   * <p>Docker keeps the destination of {@code VOLUME state} relative, but requires a mount's target
   * to be absolute. It accepts a leading backslash as absolute, and then cleans {@code \/../state}
   * to {@code state}:
   * https://github.com/moby/moby/blob/docker-v29.7.2/daemon/volume/mounts/linux_parser.go
   */
  private static ContainerSpec.Mount createVolumeOverride(String volumePath) {
    String target = volumePath.startsWith("/") ? volumePath : "\\/../" + volumePath;
    return new ContainerSpec.Mount("tmpfs", "", target, false, null, null);
  }
}

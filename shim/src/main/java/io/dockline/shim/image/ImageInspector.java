package io.dockline.shim.image;

import com.google.common.cache.Cache;
import com.google.common.cache.CacheBuilder;
import io.dockline.shim.docker.ContainerdClient;
import io.dockline.shim.docker.DockerEngine;
import io.dockline.shim.docker.ImageApi;
import io.dockline.shim.docker.ImageApi.Config;
import io.dockline.shim.docker.ImageApi.Description;
import io.dockline.shim.image.CachedImage.Origin;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.KeyedLocks;
import io.dockline.shim.util.RateLimitedLogger;
import java.util.List;
import java.util.Optional;
import org.slf4j.LoggerFactory;

/** Reads images from Docker, and adds what Docker's inspect response lacks. Thread-safe. */
final class ImageInspector {
  private static final int MAX_PROBED_CONFIGS = 4096;

  private final RateLimitedLogger log =
      new RateLimitedLogger(LoggerFactory.getLogger(ImageInspector.class));
  private final ImageApi docker;
  private final DockerEngine engine;
  private final ContainerdClient containerd;
  private final ImageProbe probe;
  private final KeyedLocks probeLocks = new KeyedLocks();
  private final Cache<String, Config> probedConfigs =
      CacheBuilder.newBuilder().maximumSize(MAX_PROBED_CONFIGS).build();

  ImageInspector(
      ImageApi docker, DockerEngine engine, ContainerdClient containerd, ImageProbe probe) {
    this.docker = docker;
    this.engine = engine;
    this.containerd = containerd;
    this.probe = probe;
  }

  /** Lists the images, without their config and origin. */
  List<CachedImage> listImages() {
    return docker.list().stream()
        .map(image -> CachedImage.of(image, null, Origin.UNKNOWN))
        .toList();
  }

  /** If Docker's response is incomplete, the result has no config until {@link #probeConfig}. */
  Optional<CachedImage> inspectImage(ImageRef ref) {
    return docker
        .inspectImage(ref.query())
        .map(
            image ->
                CachedImage.of(
                    image,
                    image.findConfig().orElse(probedConfigs.getIfPresent(image.id())),
                    getOrigin(image)));
  }

  /** Reads the config of {@code imageId} from a probe container, for later inspects. */
  void probeConfig(String imageId) {
    try (KeyedLocks.Guard _ = probeLocks.lockExclusive(imageId)) {
      if (probedConfigs.getIfPresent(imageId) == null) {
        probedConfigs.put(
            imageId, probe.withContainer(imageId, List.of(), docker::getContainerConfig));
      }
    }
  }

  /**
   * The classic store records a repo digest only on a pull or push. The containerd store derives
   * one from every tag: see {@code collectRepoTagsAndDigests} in
   * https://github.com/moby/moby/blob/v28.5.2/daemon/containerd/image_inspect.go
   */
  private Origin getOrigin(Description image) {
    try {
      boolean containerdStore =
          image.descriptor() != null || ContainerdClient.isImageStoreOf(engine.getInfo());
      boolean inRegistry =
          containerdStore
              ? containerd.hasDistributionSource(image.id())
              : !image.repoDigests().isEmpty();
      return inRegistry ? Origin.REGISTRY : Origin.LOCAL;
    } catch (CriException e) {
      log.warn("tagged images are pinned while their origin cannot be read: " + e.getMessage());
      return Origin.UNKNOWN;
    }
  }
}

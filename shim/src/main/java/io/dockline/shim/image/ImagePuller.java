package io.dockline.shim.image;

import io.dockline.shim.docker.ContainerdClient;
import io.dockline.shim.docker.DockerEngine;
import io.dockline.shim.docker.ImageApi;
import io.dockline.shim.docker.PullProgressMonitor;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Watchdog;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Pattern;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Pulls images, and translates pull failures for kubelet. Thread-safe. */
final class ImagePuller {
  private static final Logger LOG = LoggerFactory.getLogger(ImagePuller.class);
  private static final Pattern REGISTRY_UNREACHABLE =
      Pattern.compile(
          "dial tcp|TLS handshake timeout|Client\\.Timeout exceeded"
              + "|502 Bad Gateway|503 Service Unavailable|504 Gateway Time");

  private final ImageApi docker;
  private final DockerEngine engine;
  private final ContainerdClient containerd;
  private final ImageCache cache;
  private final ImageRemover remover;
  private final Duration progressDeadline;
  private final Set<PullProgressMonitor> activePulls = ConcurrentHashMap.newKeySet();

  ImagePuller(
      ImageApi docker,
      DockerEngine engine,
      ContainerdClient containerd,
      ImageCache cache,
      ImageRemover remover,
      Duration progressDeadline) {
    this.docker = docker;
    this.engine = engine;
    this.containerd = containerd;
    this.cache = cache;
    this.remover = remover;
    this.progressDeadline = progressDeadline;
  }

  /** Returns the ID of the pulled image. */
  String pullImage(ImageName name, RegistryCredentials credentials) {
    return remover.runWithRetryAfterRemoval(() -> pullOnce(name, credentials));
  }

  /** Resolves {@code name} in its registry. Fails as a pull would, but downloads no layer. */
  String getRemoteDigest(ImageName name, RegistryCredentials credentials) {
    try {
      return docker.getRemoteDigest(name.toString(), credentials.toAuthHeader());
    } catch (CriException e) {
      throw toPullFailure(name, credentials, e);
    }
  }

  private String pullOnce(ImageName name, RegistryCredentials credentials) {
    try {
      pullWithProgressDeadline(name, credentials);
      String id =
          cache
              .refreshImage(ImageRef.of(name.toString()))
              .orElseThrow(
                  () -> new CriException(Code.INTERNAL, "the image was removed during the pull"))
              .id();
      LOG.info("pulled image {} as {}", name, id);
      return id;
    } catch (CriException e) {
      throw toPullFailure(name, credentials, e);
    }
  }

  private void pullWithProgressDeadline(ImageName name, RegistryCredentials credentials) {
    try (Watchdog watchdog = Watchdog.arm(progressDeadline);
        PullProgressMonitor monitor =
            new PullProgressMonitor(
                progressDeadline, activePulls, watchdog::reset, this::isLayerDownloaded)) {
      try {
        docker.pull(name.getRepository(), name.tagOrDigest(), credentials.toAuthHeader(), monitor);
      } catch (CriException e) {
        throw watchdog.hasFired()
            ? new CriException(
                Code.DEADLINE_EXCEEDED,
                "no progress for %d s (--image-pull-progress-deadline)"
                    .formatted(monitor.getTimeout().toSeconds()))
            : e;
      }
    }
  }

  private boolean isLayerDownloaded(String layerId) {
    try {
      return ContainerdClient.isImageStoreOf(engine.getInfo()) && containerd.hasBlob(layerId);
    } catch (CriException e) {
      // The result only selects a timeout, so it must not fail the pull.
      LOG.debug("look up layer {}: {}", layerId, e.getMessage());
      return false;
    }
  }

  /** Does not chain {@code failure} as the cause, because it may quote credentials. */
  private static CriException toPullFailure(
      ImageName name, RegistryCredentials credentials, CriException failure) {
    String message = "pull image " + name + ": " + credentials.redact(failure.getMessage());
    boolean dockerUnreachable = failure.code() == Code.UNAVAILABLE && failure.getCause() != null;
    if (dockerUnreachable
        || failure.code() == Code.CANCELLED
        || failure.code() == Code.DEADLINE_EXCEEDED) {
      return new CriException(failure.code(), message);
    }
    // Kubelet reports this prefix as the container's waiting reason.
    String reason = REGISTRY_UNREACHABLE.matcher(message).find() ? "RegistryUnavailable: " : "";
    return new CriException(Code.PULL_FAILED, reason + message);
  }
}

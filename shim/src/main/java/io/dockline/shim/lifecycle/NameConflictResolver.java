package io.dockline.shim.lifecycle;

import com.google.protobuf.ByteString;
import io.dockline.api.v1.RunPodSandboxRequest;
import io.dockline.shim.docker.ContainerApi;
import io.dockline.shim.docker.ContainerClient;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Deadline;
import io.dockline.shim.util.Text;
import java.time.Duration;
import java.util.Optional;
import java.util.function.Supplier;

/** Makes RunPodSandbox and CreateContainer safe to retry when their Docker name is in use. */
public final class NameConflictResolver {
  private static final Duration LOOKUP_TIMEOUT = Duration.ofSeconds(5);
  private static final Duration LOOKUP_INTERVAL = Duration.ofMillis(50);

  /** How an existing entry relates to a request for the same name. */
  public enum Conflict {
    /** It is the result of the same request, so its ID is the response. */
    SAME_REQUEST,
    /** It is left from a failed attempt, and no client has its ID, so it can be replaced. */
    ABANDONED,
    /** It belongs to another request. */
    OTHER_REQUEST
  }

  private final StateStore store;
  private final ContainerClient docker;
  private final ContainerDiscovery discovery;
  private final Runnable invalidateImageCache;

  public NameConflictResolver(
      StateStore store,
      ContainerClient docker,
      ContainerDiscovery discovery,
      Runnable invalidateImageCache) {
    this.store = store;
    this.docker = docker;
    this.discovery = discovery;
    this.invalidateImageCache = invalidateImageCache;
  }

  public static Conflict classify(Container existing, String sandboxId, ByteString requestDigest) {
    return switch (existing.phase()) {
      case UNCLAIMED -> Conflict.ABANDONED;
      case CREATED, START_REQUESTED ->
          existing.record().getRequestDigest().equals(requestDigest)
                  && existing.sandboxId().equals(sandboxId)
              ? Conflict.SAME_REQUEST
              : Conflict.OTHER_REQUEST;
      case RUNNING, STOPPING, EXITED -> Conflict.OTHER_REQUEST;
    };
  }

  public static Conflict classify(Sandbox existing, RunPodSandboxRequest request) {
    if (existing.phase() == SandboxRecord.Phase.STARTING) {
      return Conflict.ABANDONED;
    }
    return existing.isReady()
            && existing.config().equals(request.getConfig())
            && existing.record().getRuntimeHandler().equals(request.getRuntimeHandler())
        ? Conflict.SAME_REQUEST
        : Conflict.OTHER_REQUEST;
  }

  /**
   * Runs {@code create}, and runs it once more if Docker rejects it because of something that
   * dockline did not know: an unlisted container with {@code name}, or a removed image. The caller
   * holds the name's lock.
   */
  public String createWithRetry(String name, Supplier<String> create) {
    try {
      return create.get();
    } catch (ContainerApi.CreateRejectedException e) {
      if (e.isNameConflict()) {
        discoverHolder(name);
      } else {
        invalidateImageCache.run();
      }
    }
    try {
      return create.get();
    } catch (ContainerApi.CreateRejectedException e) {
      // A name without a visible holder is one that Docker is still assigning or releasing.
      throw new CriException(
          e.isNameConflict() ? Code.UNAVAILABLE : Code.NOT_FOUND,
          String.valueOf(e.getMessage()),
          e);
    }
  }

  /** Polls, since Docker reserves a name before the container can be inspected. */
  private void discoverHolder(String name) {
    Deadline.after(LOOKUP_TIMEOUT).waitUntil(() -> tryDiscoverHolder(name), LOOKUP_INTERVAL);
  }

  private boolean tryDiscoverHolder(String name) {
    Optional<String> holderId = docker.inspect(name).map(ContainerInspectResponse::id);
    holderId.ifPresent(discovery::discover);
    if (holderId.isPresent() && store.getEntry(holderId.get()) == null) {
      throw new CriException(
          Code.ALREADY_EXISTS,
          "Docker name %s is in use by %s, a container of no pod"
              .formatted(name, Text.shortenId(holderId.get())));
    }
    return holderId.isPresent();
  }
}

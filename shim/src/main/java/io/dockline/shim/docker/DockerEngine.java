package io.dockline.shim.docker;

import com.google.errorprone.annotations.CanIgnoreReturnValue;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Parallel;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** Docker's system requests, and the last {@link EngineInfo} that it returned. Thread-safe. */
public final class DockerEngine {
  /** How long after the server's start a call waits for Docker's first response. */
  public static final Duration FIRST_CONTACT_TIMEOUT = Duration.ofSeconds(10);

  record VersionResponse(List<Component> components) {}

  record Component(String name) {}

  private final DockerClient client;
  private final CompletableFuture<Boolean> firstContact =
      new CompletableFuture<Boolean>()
          .completeOnTimeout(true, FIRST_CONTACT_TIMEOUT.toSeconds(), TimeUnit.SECONDS);
  private volatile @Nullable EngineInfo info;
  private volatile String unreachableReason = "Docker has not responded since dockline started";

  public DockerEngine(DockerClient client) {
    this.client = client;
  }

  /** Returns the cached info. Fails with UNAVAILABLE if Docker has never responded. */
  public EngineInfo getInfo() {
    return findInfo().orElseThrow(() -> new CriException(Code.UNAVAILABLE, unreachableReason));
  }

  /** Returns the cached info, after waiting for the outcome of the first connection attempt. */
  public Optional<EngineInfo> findInfo() {
    if (info == null) {
      Parallel.join(firstContact);
    }
    return Optional.ofNullable(info);
  }

  /** Requests the info from Docker, and caches it. */
  @CanIgnoreReturnValue
  public EngineInfo refresh() {
    EngineInfo response = client.readJson(DockerRequest.get("info", "/info"), EngineInfo.class);
    if (response.dockerRootDir().isEmpty() || response.serverVersion().isEmpty()) {
      throw new CriException(
          Code.UNAVAILABLE, "Docker's info response lacks ServerVersion or DockerRootDir");
    }
    info = response;
    firstContact.complete(true);
    return response;
  }

  /** Ends the wait in {@link #findInfo}, and sets the message of {@link #getInfo}'s failure. */
  public void markUnreachable(String reason) {
    unreachableReason = reason;
    firstContact.complete(true);
  }

  /**
   * Returns whether dockerd can reach containerd, without which no container starts or stops.
   * Docker's ping does not involve containerd. Its version request does, and takes no container's
   * lock.
   *
   * @see <a
   *     href="https://github.com/moby/moby/blob/docker-v29.7.2/daemon/info_unix.go">populateContainerdVersion</a>
   */
  public boolean isContainerdResponding(Duration timeout) {
    DockerRequest request = DockerRequest.get("version", "/version").setTimeout(timeout);
    try {
      return client
          .readJson(request, VersionResponse.class)
          .components()
          .contains(new Component("containerd"));
    } catch (CriException e) {
      if (e.code() == Code.DEADLINE_EXCEEDED) {
        return false;
      }
      throw e;
    }
  }
}

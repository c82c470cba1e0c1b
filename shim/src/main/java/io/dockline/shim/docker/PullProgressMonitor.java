package io.dockline.shim.docker;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Predicate;

/**
 * Maintains the inactivity timeout of one pull from Docker's progress messages. Thread-safe.
 *
 * <p>A repeated message is not progress. Unpacking gets {@link #UNPACK_TIMEOUT}, because Docker may
 * send nothing during it. A pull that is not downloading may be waiting for one of Docker's
 * download slots, so the progress of another pull resets its timeout. From Docker 29.7 that wait
 * can precede the manifest, and so the first message:
 * https://github.com/moby/moby/blob/docker-v29.7.2/daemon/containerd/image_pull.go
 */
public final class PullProgressMonitor implements AutoCloseable {
  private static final Duration UNPACK_TIMEOUT = Duration.ofHours(1);

  private enum LayerState {
    QUEUED,
    DOWNLOADING,
    DOWNLOADED,
    UNPACKING,
    COMPLETE
  }

  private final Duration progressDeadline;
  private final Set<PullProgressMonitor> activePulls;
  private final Consumer<Duration> resetTimeout;
  private final Predicate<String> isLayerDownloaded;

  @GuardedBy("this")
  private final Map<String, String> lastMessages = new HashMap<>();

  @GuardedBy("this")
  private final Map<String, LayerState> layers = new HashMap<>();

  @GuardedBy("this")
  private boolean closed;

  /**
   * Adds the monitor to the concurrent set {@code activePulls} until it is closed.
   *
   * @param isLayerDownloaded tests a layer ID against the local blobs. If all blobs are present, as
   *     after a pull was cancelled during unpacking, the containerd store announces each layer and
   *     then unpacks it without any message ({@code hideLayers} in the source above)
   */
  public PullProgressMonitor(
      Duration progressDeadline,
      Set<PullProgressMonitor> activePulls,
      Consumer<Duration> resetTimeout,
      Predicate<String> isLayerDownloaded) {
    this.progressDeadline = progressDeadline;
    this.activePulls = activePulls;
    this.resetTimeout = resetTimeout;
    this.isLayerDownloaded = isLayerDownloaded;
    activePulls.add(this);
  }

  /** Returns how long the pull may go without progress in its current state. */
  public synchronized Duration getTimeout() {
    Collection<LayerState> states = layers.values();
    boolean fetching =
        states.contains(LayerState.QUEUED) || states.contains(LayerState.DOWNLOADING);
    boolean unpacking =
        states.contains(LayerState.UNPACKING)
            || (states.contains(LayerState.DOWNLOADED) && !fetching);
    return unpacking && UNPACK_TIMEOUT.compareTo(progressDeadline) > 0
        ? UNPACK_TIMEOUT
        : progressDeadline;
  }

  void onMessage(String layerId, String status, long currentBytes) {
    boolean downloaded = status.equals("Pulling fs layer") && isLayerDownloaded.test(layerId);
    if (recordProgress(layerId, status, currentBytes, downloaded) && currentBytes > 0) {
      activePulls.stream()
          .filter(other -> !other.equals(this))
          .forEach(PullProgressMonitor::resetTimeoutIfWaiting);
    }
  }

  private synchronized boolean recordProgress(
      String layerId, String status, long currentBytes, boolean downloaded) {
    String message = status + currentBytes;
    if (message.equals(lastMessages.put(layerId, message))) {
      return false;
    }
    switch (status) {
      case "Pulling fs layer", "Waiting" ->
          layers.put(layerId, downloaded ? LayerState.DOWNLOADED : LayerState.QUEUED);
      case "Downloading" -> layers.replace(layerId, LayerState.DOWNLOADING);
      case "Verifying Checksum", "Download complete" ->
          layers.replace(layerId, LayerState.DOWNLOADED);
      case "Extracting" -> layers.replace(layerId, LayerState.UNPACKING);
      case "Pull complete", "Already exists" -> layers.replace(layerId, LayerState.COMPLETE);
      default -> {}
    }
    resetTimeout.accept(getTimeout());
    return true;
  }

  private synchronized void resetTimeoutIfWaiting() {
    if (!closed && !layers.containsValue(LayerState.DOWNLOADING)) {
      resetTimeout.accept(getTimeout());
    }
  }

  /** After this returns, no other pull calls {@link #resetTimeout}. */
  @Override
  public synchronized void close() {
    closed = true;
    activePulls.remove(this);
  }
}

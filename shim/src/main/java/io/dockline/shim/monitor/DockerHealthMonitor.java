package io.dockline.shim.monitor;

import io.dockline.shim.docker.DockerClient;
import io.dockline.shim.docker.DockerEngine;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Deadline;
import io.dockline.shim.util.Parallel;
import io.dockline.shim.util.RateLimitedLogger;
import io.dockline.shim.util.TaskExecutors;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Maintains the connection to Docker, and decides the {@code RuntimeReady} condition. Each
 * connection subscribes to events and resyncs the store before it counts as ready. Thread-safe.
 */
public final class DockerHealthMonitor {
  private static final Logger LOG = LoggerFactory.getLogger(DockerHealthMonitor.class);
  private static final Duration PING_INTERVAL = Duration.ofSeconds(2);
  private static final Duration RECONNECT_DELAY = Duration.ofMillis(250);

  /** With {@link #CONTAINERD_CHECK_TIMEOUT}, a hung containerd is reported within 40 s. */
  private static final Duration CONTAINERD_CHECK_INTERVAL = Duration.ofSeconds(15);

  private static final Duration CONTAINERD_CHECK_TIMEOUT = Duration.ofSeconds(25);

  /** How long a call waits for the initial sync while Docker does respond. */
  private static final Duration INITIAL_SYNC_TIMEOUT = Duration.ofSeconds(60);

  private final RateLimitedLogger logger = new RateLimitedLogger(LOG);
  private final DockerClient client;
  private final DockerEngine engine;
  private final DockerEventMonitor events;
  private final PeriodicResync resync;
  private final CountDownLatch initialSync = new CountDownLatch(1);
  private final CompletableFuture<Boolean> firstOutcome =
      new CompletableFuture<Boolean>()
          .completeOnTimeout(
              true, DockerEngine.FIRST_CONTACT_TIMEOUT.toSeconds(), TimeUnit.SECONDS);
  private volatile boolean disconnected;
  private volatile @Nullable String connectionProblem = "Docker has not listed its containers yet";
  private volatile @Nullable String containerdProblem;

  public DockerHealthMonitor(
      DockerClient client, DockerEngine engine, DockerEventMonitor events, PeriodicResync resync) {
    this.client = client;
    this.engine = engine;
    this.events = events;
    this.resync = resync;
  }

  public void start() {
    TaskExecutors.BLOCKING.execute(this::maintainConnection);
    TaskExecutors.scheduleWithFixedDelay(CONTAINERD_CHECK_INTERVAL, this::checkContainerd);
  }

  /** Whether the store has been compared with Docker's list since the server started. */
  public boolean hasSynced() {
    return initialSync.getCount() == 0;
  }

  /** Waits for {@link #hasSynced}. Fails if Docker is down, since a list might be incomplete. */
  public void awaitSynced() {
    Deadline deadline = Deadline.after(INITIAL_SYNC_TIMEOUT);
    try {
      while (!initialSync.await(RECONNECT_DELAY.toMillis(), TimeUnit.MILLISECONDS)) {
        if (disconnected || deadline.isExpired()) {
          throw new CriException(
              Code.UNAVAILABLE, "the node's containers are not known yet: " + connectionProblem);
        }
      }
    } catch (InterruptedException e) {
      throw new CriException(Code.CANCELLED, "the call was cancelled", e);
    }
  }

  /** Returns why containers cannot be run, after the outcome of the first connection attempt. */
  public Optional<String> findProblem() {
    Parallel.join(firstOutcome);
    return Optional.ofNullable(connectionProblem).or(() -> Optional.ofNullable(containerdProblem));
  }

  private void maintainConnection() {
    try {
      while (true) {
        try {
          runConnection();
        } catch (RuntimeException e) {
          String reason = e instanceof CriException failure ? failure.getMessage() : e.toString();
          connectionProblem = reason;
          disconnected = true;
          engine.markUnreachable(reason);
          firstOutcome.complete(true);
          logger.warn("the runtime is not ready: " + reason);
        }
        client.reset();
        Thread.sleep(RECONNECT_DELAY);
      }
    } catch (InterruptedException _) {
      LOG.debug("the Docker health monitor was interrupted");
    }
  }

  /** Returns when the event stream ends, and throws when Docker fails. */
  private void runConnection() throws InterruptedException {
    client.ping();
    try (DockerEventMonitor.Subscription subscription = events.subscribe()) {
      CompletableFuture<EngineInfo> info =
          CompletableFuture.supplyAsync(engine::refresh, TaskExecutors.VIRTUAL);
      awaitWhilePinging(subscription.established());
      awaitWhilePinging(resync.syncAfterConnect(info));
      // Had Docker gone down meanwhile, failed inspects would have left the lists incomplete.
      client.ping();
      markConnected();
      while (!isDoneWithin(subscription.ended(), PING_INTERVAL)) {
        client.ping();
        resync.runIfDue();
      }
    }
  }

  private void markConnected() {
    if (disconnected || !hasSynced()) {
      LOG.info(
          "connected to Docker {}, API 1.{}",
          engine.getInfo().serverVersion(),
          client.getApiVersion());
      // The sync has just shown that this engine responds.
      containerdProblem = null;
    }
    disconnected = false;
    connectionProblem = null;
    logger.clear();
    resync.onSynced();
    initialSync.countDown();
    firstOutcome.complete(true);
  }

  private void checkContainerd() {
    if (connectionProblem != null) {
      return;
    }
    try {
      if (engine.isContainerdResponding(CONTAINERD_CHECK_TIMEOUT)) {
        containerdProblem = null;
      } else {
        containerdProblem =
            "dockerd got no response from its containerd within %ds"
                .formatted(CONTAINERD_CHECK_TIMEOUT.toSeconds());
        logger.warn("the runtime is not ready: " + containerdProblem);
      }
    } catch (CriException e) {
      // A failure of dockerd itself is reported by the ping.
      LOG.debug("check Docker's containerd: {}", e.getMessage());
    }
  }

  /** Docker may hang at any step of a sync, which only a concurrent ping can detect. */
  private void awaitWhilePinging(Future<?> step) throws InterruptedException {
    while (!isDoneWithin(step, PING_INTERVAL)) {
      client.ping();
    }
  }

  /** Waits for {@code future}, and rethrows its failure. */
  private static boolean isDoneWithin(Future<?> future, Duration timeout)
      throws InterruptedException {
    try {
      future.get(timeout.toMillis(), TimeUnit.MILLISECONDS);
      return true;
    } catch (TimeoutException _) {
      return false;
    } catch (ExecutionException e) {
      throw e.getCause() instanceof RuntimeException failure
          ? failure
          : new IllegalStateException(e);
    }
  }
}

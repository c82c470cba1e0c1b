package io.dockline.shim.cni;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Deadline;
import io.dockline.shim.util.KeyedLocks;
import io.dockline.shim.util.RateLimitedLogger;
import io.dockline.shim.util.Telemetry;
import io.dockline.shim.util.Text;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Attaches sandboxes to the pod network, and detaches them. Thread-safe. Its methods do file I/O,
 * and an interrupt kills the running plugin.
 */
public final class PodNetwork {
  private static final Logger LOG = LoggerFactory.getLogger(PodNetwork.class);

  private final CniSettings settings;
  private final Telemetry telemetry;
  private final PluginExecutor executor;
  private final NetworkConfigLoader configLoader;
  private final AttachmentStore store;
  private final PodCidrStore podCidrs;
  private final NetworkReadiness readiness;
  private final NetworkTeardown teardown;
  private final NetworkGarbageCollector garbageCollector;
  private final RateLimitedLogger gcLogger = new RateLimitedLogger(LOG);

  /** Serializes the operations on one sandbox. Acquired before {@link #gcLock}. */
  private final KeyedLocks sandboxLocks = new KeyedLocks();

  /** Shared by ADD and DEL, and exclusive for GC, as the specification requires. */
  private final ReadWriteLock gcLock = new ReentrantReadWriteLock();

  /** Throws {@link CriException} if {@code --pod-cidr} is invalid. */
  public PodNetwork(CniSettings settings, Telemetry telemetry) {
    this.settings = settings;
    this.telemetry = telemetry;
    this.executor = new PluginExecutor(settings.binDirs());
    this.configLoader = new NetworkConfigLoader(settings.confDir(), executor);
    this.store = new AttachmentStore(settings.cacheDir());
    this.podCidrs = new PodCidrStore(settings.cacheDir(), settings.podCidr());
    this.readiness = new NetworkReadiness(executor, podCidrs);
    this.teardown = new NetworkTeardown(executor, configLoader, podCidrs, settings.timeout());
    this.garbageCollector = new NetworkGarbageCollector(executor, store);
  }

  /** Returns whether CNI is disabled, so that Docker connects each pause container itself. */
  public boolean usesDockerBridge() {
    return !settings.enabled();
  }

  /** Returns the message of the {@code NetworkReady=false} condition, or empty if it is true. */
  public Optional<String> findProblem() {
    try {
      return settings.enabled()
          ? readiness.findProblem(loadNetwork()).map(NetworkProblem::message)
          : Optional.empty();
    } catch (CriException e) {
      return Optional.of(e.getMessage());
    }
  }

  /** Returns the network that new pods join as a config list in JSON, or empty if there is none. */
  public Optional<String> findConfigJson() {
    Optional<NetworkConfigList> network =
        settings.enabled() ? configLoader.selectNetwork().network() : Optional.empty();
    return network.map(config -> new String(config.toBytes(), StandardCharsets.UTF_8));
  }

  /** Sets the comma-separated {@code cidrs} that plugins receive as {@code ipRanges}. */
  public void setPodCidrs(String cidrs) {
    podCidrs.setCidrs(cidrs);
  }

  /**
   * Rejects a {@code config} that {@link #attachSandbox} would reject, before the sandbox is
   * created.
   */
  public void validateConfig(PodSandboxConfig config) {
    if (settings.enabled()) {
      Attachment _ = createAttachment(new SandboxEndpoint("", config, "", ""));
    } else {
      PodArguments.validateDockerPortMappings(config);
    }
  }

  /**
   * Runs CNI ADD. After a failure the caller must call {@link #detachSandbox}.
   *
   * @return the pod's addresses, the primary one first
   */
  public List<String> attachSandbox(SandboxEndpoint endpoint) {
    if (!settings.enabled()) {
      return readDockerBridgeAddresses(endpoint);
    }
    Attachment attachment = createAttachment(endpoint);
    JsonNode result;
    try (KeyedLocks.Guard _ = sandboxLocks.lockExclusive(endpoint.sandboxId());
        KeyedLocks.Guard _ = blockGc()) {
      store.writeRecord(attachment);
      result = runAdd(attachment);
      store.writeRecord(attachment.withResult(result));
    }
    List<String> addresses = CniResults.getPodAddresses(result);
    if (addresses.isEmpty()) {
      throw new CriException(
          Code.INTERNAL,
          "CNI ADD: the result of network %s has no address for %s"
              .formatted(attachment.network().name(), Attachment.INTERFACE_NAME));
    }
    return addresses;
  }

  /**
   * Runs CNI DEL with the stored inputs of ADD, then deletes the sandbox's records. Idempotent,
   * also after a failure.
   *
   * @param mayBeAttached whether to run DEL with the current config if there is no record
   */
  public void detachSandbox(SandboxEndpoint endpoint, boolean mayBeAttached) {
    String sandboxId = endpoint.sandboxId();
    try (KeyedLocks.Guard _ = sandboxLocks.lockExclusive(sandboxId);
        KeyedLocks.Guard _ = blockGc()) {
      List<Path> records = store.listSandboxRecords(sandboxId);
      boolean recordLost = records.isEmpty() && mayBeAttached;
      for (Path file : records) {
        Optional<Attachment> stored = store.readRecord(file, sandboxId);
        if (stored.isPresent()) {
          Attachment attachment = stored.get().withNetns(endpoint.netns());
          runDel(attachment, attachment.getRequiredPlugins(), endpoint);
        } else if (Files.exists(file)) {
          // A missing file is no fault: a delegating plugin's DEL deletes its delegates' records.
          LOG.warn("the CNI record {} is corrupt, so DEL uses the current config", file);
          recordLost = true;
        }
      }
      if (recordLost && settings.enabled()) {
        NetworkConfigList network = loadNetwork();
        runDel(
            PodArguments.createAttachmentForDel(endpoint, network, podCidrs.getCidrs()),
            network.plugins(),
            endpoint);
      }
      store.deleteRecords(sandboxId);
    }
  }

  /**
   * Runs DEL for the current network's stale records, then sends GC if its version is 1.1.0 or
   * later. Does nothing if the config sets {@code disableGC}. Failures are logged.
   *
   * <p>May run concurrently with {@link #attachSandbox} and {@link #detachSandbox}. GC is then
   * postponed to the next call, since waiting for one slow plugin would block every other pod.
   *
   * @param liveSandboxIds all listed sandboxes, in any state; may omit those that are being created
   */
  public void collectGarbage(Set<String> liveSandboxIds) {
    try {
      Optional<NetworkConfigList> network =
          settings.enabled() ? configLoader.selectNetwork().network() : Optional.empty();
      if (network.isPresent() && !network.get().gcDisabled()) {
        garbageCollector
            .findStaleSandboxIds(network.get(), liveSandboxIds)
            .forEach(this::detachStaleSandbox);
        sendGcIfIdle(network.get(), liveSandboxIds);
      }
    } catch (CriException e) {
      logGcFailure(e);
    }
  }

  private void detachStaleSandbox(String sandboxId) {
    try {
      detachSandbox(
          new SandboxEndpoint(sandboxId, PodSandboxConfig.getDefaultInstance(), "", ""), false);
      LOG.info("released the network of deleted sandbox {}", Text.shortenId(sandboxId));
    } catch (CriException e) {
      logGcFailure(e.withContext("sandbox " + Text.shortenId(sandboxId)));
    }
  }

  private void sendGcIfIdle(NetworkConfigList network, Set<String> liveSandboxIds) {
    if (network.getVersion().isAtLeast(CniVersion.V1_1_0) && gcLock.writeLock().tryLock()) {
      try {
        garbageCollector.sendGcCommand(network, liveSandboxIds).forEach(this::logGcFailure);
      } finally {
        gcLock.writeLock().unlock();
      }
    }
  }

  private void logGcFailure(CriException failure) {
    gcLogger.warn("CNI garbage collection: " + failure.getMessage());
  }

  private KeyedLocks.Guard blockGc() {
    gcLock.readLock().lock();
    return gcLock.readLock()::unlock;
  }

  private NetworkConfigList loadNetwork() {
    return configLoader.selectNetwork().getNetworkOrThrow();
  }

  private Attachment createAttachment(SandboxEndpoint endpoint) {
    NetworkConfigList network = loadNetwork();
    Optional<NetworkProblem> problem = readiness.checkPodCidr(network);
    if (problem.isPresent()) {
      throw problem.get().toException();
    }
    return PodArguments.createAttachment(endpoint, network, podCidrs.getCidrs());
  }

  private JsonNode runAdd(Attachment attachment) {
    long startNanos = System.nanoTime();
    Deadline deadline = Deadline.after(settings.timeout());
    JsonNode result = MissingNode.getInstance();
    try {
      for (PluginConfig plugin : attachment.getRequiredPlugins()) {
        JsonNode request = attachment.buildRequest(plugin, result);
        result =
            executor
                .execute(plugin.type(), "ADD", attachment.buildEnvironment(), request, deadline)
                .getAddResultOrThrow();
      }
      return result;
    } finally {
      telemetry.recordCniCall("ADD", System.nanoTime() - startNanos);
    }
  }

  private void runDel(Attachment attachment, List<PluginConfig> plugins, SandboxEndpoint endpoint) {
    long startNanos = System.nanoTime();
    try {
      teardown.deleteAttachment(attachment, plugins, endpoint);
    } finally {
      telemetry.recordCniCall("DEL", System.nanoTime() - startNanos);
    }
  }

  private static List<String> readDockerBridgeAddresses(SandboxEndpoint endpoint) {
    List<String> addresses = NamespaceAddresses.readAddresses(Path.of(endpoint.netns()));
    if (addresses.isEmpty()) {
      throw new CriException(
          Code.FAILED_PRECONDITION,
          "Docker's bridge assigned no address: start dockerd without --bridge=none,"
              + " or dockline with --network-plugin=cni");
    }
    return addresses;
  }
}

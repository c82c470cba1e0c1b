package io.dockline.shim.sandbox;

import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.PodSandboxFilter;
import io.dockline.api.v1.PodSandboxStatusRequest;
import io.dockline.api.v1.PodSandboxStatusResponse;
import io.dockline.api.v1.RunPodSandboxRequest;
import io.dockline.api.v1.RunPodSandboxResponse;
import io.dockline.shim.adoption.Adoption;
import io.dockline.shim.container.ContainerService;
import io.dockline.shim.container.PodFiles;
import io.dockline.shim.lifecycle.LifecycleLocks;
import io.dockline.shim.lifecycle.NameConflictResolver;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.persistence.format.SandboxRecord.Phase;
import io.dockline.shim.spec.DockerNames;
import io.dockline.shim.spec.SandboxTranslator;
import io.dockline.shim.state.CriStatusMapper;
import io.dockline.shim.state.LifecycleEvent;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.SandboxStateMachine;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.state.VerboseInfo;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.EncodedListResponse;
import io.dockline.shim.util.KeyedLocks;
import io.dockline.shim.util.Parallel;
import io.dockline.shim.util.Text;
import io.dockline.shim.util.Timestamps;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The sandbox RPCs. Each is safe to retry, and Stop and Remove work from whatever a failure or a
 * crash has left. A sandbox is listed from when it is ready, or its setup has failed, until all of
 * it is removed. Thread-safe.
 */
public final class SandboxService {
  private static final Logger LOG = LoggerFactory.getLogger(SandboxService.class);

  /** Builds the record and Docker's create request, as {@link SandboxSpecFactory#create} does. */
  public interface SpecFactory {
    SandboxSpecFactory.Result create(RunPodSandboxRequest request);
  }

  private final StateStore store;
  private final LifecycleLocks locks;

  private final SpecFactory specFactory;
  private final NameConflictResolver nameConflicts;
  private final NamespaceHolder pauseContainer;
  private final NamespaceHolder pinnedNamespaces;
  private final SandboxNetwork network;
  private final PodFiles podFiles;
  private final ContainerService containers;
  private final Adoption adoption;

  public SandboxService(
      StateStore store,
      LifecycleLocks locks,
      SpecFactory specFactory,
      NameConflictResolver nameConflicts,
      NamespaceHolder pauseContainer,
      NamespaceHolder pinnedNamespaces,
      SandboxNetwork network,
      PodFiles podFiles,
      ContainerService containers,
      Adoption adoption) {
    this.store = store;
    this.locks = locks;

    this.specFactory = specFactory;
    this.nameConflicts = nameConflicts;
    this.pauseContainer = pauseContainer;
    this.pinnedNamespaces = pinnedNamespaces;
    this.network = network;
    this.podFiles = podFiles;
    this.containers = containers;
    this.adoption = adoption;
  }

  /** RunPodSandbox. Repeating the request returns the same ID while the sandbox is ready. */
  public RunPodSandboxResponse runPodSandbox(RunPodSandboxRequest request) {
    PodSandboxConfig config = request.getConfig();
    try {
      SandboxTranslator.validateConfig(config);
      String name = DockerNames.formatSandboxName(config.getMetadata());
      try (KeyedLocks.Guard _ = locks.lockName(name)) {
        String id = nameConflicts.createWithRetry(name, () -> runOrReuse(name, request));
        return RunPodSandboxResponse.newBuilder().setPodSandboxId(id).build();
      }
    } catch (CriException e) {
      throw e.withContext(
          "run a sandbox for pod " + Text.quote(DockerNames.formatPodName(config.getMetadata())));
    }
  }

  private String runOrReuse(String name, RunPodSandboxRequest request) {
    Sandbox existing = store.findSandboxByName(name).orElse(null);
    if (existing != null) {
      switch (NameConflictResolver.classify(existing, request)) {
        case SAME_REQUEST -> {
          return existing.id();
        }
        case ABANDONED -> removePodSandbox(existing.id());
        case OTHER_REQUEST ->
            throw new CriException(
                Code.ALREADY_EXISTS,
                "%s has the same name, UID and attempt (state %s)"
                    .formatted(existing, existing.state()));
      }
    }
    SandboxSpecFactory.Result prepared = specFactory.create(request);
    String id = getHolder(prepared.record()).allocateId(name, prepared.pauseSpec());
    Sandbox starting = new Sandbox(id, prepared.record());
    try (KeyedLocks.Guard _ = locks.lockSandboxExclusive(starting.id())) {
      try {
        store.persistIntent(starting);
        Sandbox ready = setUpSandbox(starting);
        store.create(ready);
        LOG.info("started {} {}", ready, ready.record().getIpsList());
        return ready.id();
      } catch (CriException e) {
        // Listed first: if this removal fails, kubelet's Stop and Remove complete it.
        store.register(starting);
        throw e.runCleanup(() -> removePodSandbox(starting.id()));
      }
    }
  }

  private Sandbox setUpSandbox(Sandbox starting) {
    NamespaceHolder holder = getHolder(starting.record());
    CompletableFuture<Sandbox> started = holder.start(starting);
    List<String> ips = List.of();
    Sandbox running;
    try {
      if (!starting.usesHostNetwork()) {
        if (network.isSetUpByDocker()) {
          Parallel.join(started);
        }
        holder.awaitNetworkNamespace(starting, started);
        ips = network.attach(starting);
      }
    } finally {
      // The cleanup must not race with the start. If both fail, the start's failure is the cause.
      running = Parallel.join(started);
    }
    Sandbox ready = SandboxStateMachine.apply(running, new LifecycleEvent.NetworkAttached(ips));
    podFiles.write(ready);
    holder.checkAlive(ready);
    return ready;
  }

  private NamespaceHolder getHolder(SandboxRecord record) {
    return record.getMode() == SandboxRecord.Mode.PAUSE ? pauseContainer : pinnedNamespaces;
  }

  /** StopPodSandbox: kills the containers, and releases the namespaces and the network. */
  public void stopPodSandbox(String id) {
    runExclusively(id, "stop", this::stopSandbox);
  }

  private void stopSandbox(Sandbox sandbox) {
    store.transition(sandbox.id(), StateStore.ANY_VERSION, new LifecycleEvent.StopRequested());
    Runnable stopContainers =
        () ->
            Parallel.forEach(
                store.listContainersOf(sandbox),
                container -> containers.stopContainer(container.id(), 0));
    if (sandbox.phase() == Phase.STOPPED) {
      stopContainers.run();
      return;
    }
    if (sandbox.record().getAdopted()) {
      // Its network namespace is not pinned, so CNI DEL needs the pause process.
      Parallel.runAll(stopContainers, () -> releaseNetwork(sandbox));
      pauseContainer.stop(sandbox);
    } else {
      Parallel.runAll(
          stopContainers,
          () -> releaseNetwork(sandbox),
          () -> getHolder(sandbox.record()).stop(sandbox));
    }
    store.transition(sandbox.id(), StateStore.ANY_VERSION, new LifecycleEvent.StopCompleted());
    LOG.info("stopped {}", sandbox);
  }

  private void releaseNetwork(Sandbox sandbox) {
    if (!sandbox.usesHostNetwork()) {
      network.release(sandbox);
      store.transition(sandbox.id(), StateStore.ANY_VERSION, new LifecycleEvent.NetworkReleased());
    }
  }

  /** RemovePodSandbox: stops the sandbox, and removes it with its containers. */
  public void removePodSandbox(String id) {
    runExclusively(id, "remove", this::removeSandbox);
  }

  private void removeSandbox(Sandbox sandbox) {
    stopSandbox(sandbox);
    Runnable removeContainers =
        () ->
            Parallel.forEach(
                store.listContainersOf(sandbox),
                container -> containers.removeContainer(container.id()));
    if (sandbox.usesWrapper()) {
      // The containers' files are in the sandbox's directory.
      removeContainers.run();
      pinnedNamespaces.remove(sandbox);
    } else {
      Parallel.runAll(removeContainers, () -> pauseContainer.remove(sandbox));
    }
    if (sandbox.record().getAdopted()) {
      adoption.release(sandbox.id(), sandbox.toStored());
    }
    store.delete(sandbox.id());
    LOG.info("removed {}", sandbox);
  }

  /** PodSandboxStatus. Does not block. */
  public PodSandboxStatusResponse podSandboxStatus(PodSandboxStatusRequest request) {
    // Read first: kubelet lets an event override these statuses only if the event is later.
    long timestamp = Timestamps.now();
    Sandbox sandbox = store.getSandboxOrThrow(request.getPodSandboxId());
    PodSandboxStatusResponse.Builder response =
        CriStatusMapper.toStatusResponse(sandbox, store.listContainersOf(sandbox));
    if (request.getVerbose()) {
      response.putAllInfo(VerboseInfo.of(sandbox));
    }
    return response.setTimestamp(timestamp).build();
  }

  /** ListPodSandbox and StreamPodSandboxes. Does not block. */
  public EncodedListResponse listPodSandbox(PodSandboxFilter filter) {
    return store.listEncoded(filter);
  }

  /** Runs {@code operation} under the sandbox's lock, unless {@code id} is unknown. */
  private void runExclusively(String id, String verb, Consumer<Sandbox> operation) {
    if (id.isEmpty()) {
      throw CriException.invalidArgument("pod_sandbox_id", "must not be empty");
    }
    // A sandbox that is being set up is not listed yet, so an unknown ID is locked too.
    String fullId = store.findSandbox(id).map(Sandbox::id).orElse(id);
    try (KeyedLocks.Guard _ = locks.lockSandboxExclusive(fullId)) {
      if (store.getEntry(fullId) instanceof Sandbox sandbox) {
        try {
          operation.accept(sandbox);
        } catch (CriException e) {
          throw e.withContext(verb + " " + sandbox);
        }
      }
    }
  }
}

package io.dockline.shim.container;

import com.google.common.hash.Hashing;
import com.google.protobuf.ByteString;
import com.google.protobuf.CodedOutputStream;
import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.ContainerFilter;
import io.dockline.api.v1.ContainerStatusRequest;
import io.dockline.api.v1.ContainerStatusResponse;
import io.dockline.api.v1.CreateContainerRequest;
import io.dockline.api.v1.CreateContainerResponse;
import io.dockline.shim.adoption.Adoption;
import io.dockline.shim.docker.ContainerClient;
import io.dockline.shim.lifecycle.ContainerLogController;
import io.dockline.shim.lifecycle.LifecycleLocks;
import io.dockline.shim.lifecycle.NameConflictResolver;
import io.dockline.shim.lifecycle.OomTracker;
import io.dockline.shim.lifecycle.StatusUpdater;
import io.dockline.shim.oci.RuntimePaths;
import io.dockline.shim.resources.ResourceService;
import io.dockline.shim.spec.ContainerTranslator;
import io.dockline.shim.spec.DockerNames;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Container.Phase;
import io.dockline.shim.state.CriStatusMapper;
import io.dockline.shim.state.LifecycleEvent;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.state.VerboseInfo;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.EncodedListResponse;
import io.dockline.shim.util.KeyedLocks;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Optional;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The container RPCs. Each is safe to retry. Thread-safe. */
public final class ContainerService {
  private static final Logger LOG = LoggerFactory.getLogger(ContainerService.class);

  /** Docker's timer overflows on a timeout of centuries, and would kill at once. */
  private static final long MAX_STOP_TIMEOUT_SECONDS = Duration.ofDays(3650).toSeconds();

  /** Builds the record and Docker's create request, as {@link ContainerSpecFactory#create} does. */
  public interface SpecFactory {
    ContainerSpecFactory.Result create(
        Sandbox sandbox, CreateContainerRequest request, ByteString digest);
  }

  private final StateStore store;
  private final LifecycleLocks locks;
  private final ContainerClient docker;
  private final ContainerLauncher launcher;
  private final SpecFactory specFactory;
  private final NameConflictResolver nameConflicts;
  private final StatusUpdater statusUpdater;
  private final ContainerLogController logs;
  private final OomTracker oomTracker;
  private final ResourceService resources;
  private final PodFiles podFiles;
  private final Adoption adoption;

  public ContainerService(
      StateStore store,
      LifecycleLocks locks,
      ContainerClient docker,
      ContainerLauncher launcher,
      SpecFactory specFactory,
      NameConflictResolver nameConflicts,
      StatusUpdater statusUpdater,
      ContainerLogController logs,
      OomTracker oomTracker,
      ResourceService resources,
      PodFiles podFiles,
      Adoption adoption) {
    this.store = store;
    this.locks = locks;
    this.docker = docker;
    this.launcher = launcher;
    this.specFactory = specFactory;
    this.nameConflicts = nameConflicts;
    this.statusUpdater = statusUpdater;
    this.logs = logs;
    this.oomTracker = oomTracker;
    this.resources = resources;
    this.podFiles = podFiles;
    this.adoption = adoption;
  }

  /** CreateContainer. Repeating the request returns the same ID until the container starts. */
  public CreateContainerResponse createContainer(CreateContainerRequest request) {
    ContainerConfig config = request.getConfig();
    String action = "create container " + Text.quote(config.getMetadata().getName());
    try {
      ContainerTranslator.validateConfig(config);
      Sandbox sandbox = store.getSandboxOrThrow(request.getPodSandboxId());
      action += " in pod " + DockerNames.formatPodName(sandbox.metadata());
      String name = DockerNames.formatContainerName(sandbox.metadata(), config.getMetadata());
      try (KeyedLocks.Guard _ = locks.lockName(name)) {
        String id =
            nameConflicts.createWithRetry(name, () -> createOrReuse(name, sandbox.id(), request));
        return CreateContainerResponse.newBuilder().setContainerId(id).build();
      } catch (CriException e) {
        throw e.runCleanup(() -> deleteFilesIfRemoved(sandbox));
      }
    } catch (CriException e) {
      throw e.withContext(action);
    }
  }

  private String createOrReuse(String name, String sandboxId, CreateContainerRequest request) {
    Sandbox sandbox = store.getReadySandboxOrThrow(sandboxId);
    ByteString digest = computeDigest(request.getConfig());
    Container existing = store.findContainerByName(name).orElse(null);
    if (existing != null) {
      switch (NameConflictResolver.classify(existing, sandboxId, digest)) {
        case SAME_REQUEST -> {
          return existing.id();
        }
        case ABANDONED -> removeContainer(existing.id());
        case OTHER_REQUEST ->
            throw new CriException(
                Code.ALREADY_EXISTS,
                "%s has the same name and attempt (state %s)"
                    .formatted(existing, existing.state()));
      }
    }
    // This reads host paths, which may be on an unresponsive mount, so it holds no sandbox lock.
    ContainerSpecFactory.Result prepared = specFactory.create(sandbox, request, digest);
    try (KeyedLocks.Guard _ = locks.lockSandboxShared(sandboxId)) {
      store.getReadySandboxOrThrow(sandboxId);
      Container container =
          Container.ofCreated(docker.create(name, prepared.spec()), prepared.record());
      try {
        store.create(container);
      } catch (CriException e) {
        throw e.runCleanup(() -> docker.remove(container.id()))
            .runCleanup(() -> store.delete(container.id()));
      }
      LOG.info("created {}", container);
      return container.id();
    }
  }

  /** {@link #specFactory} recreates missing pod files, even those of a sandbox just removed. */
  private void deleteFilesIfRemoved(Sandbox sandbox) {
    try (KeyedLocks.Guard _ = locks.lockSandboxShared(sandbox.id())) {
      if (store.getEntry(sandbox.id()) == null) {
        if (sandbox.usesWrapper()) {
          RuntimePaths.deleteSandboxDirectory(sandbox.id());
        }
        store.delete(sandbox.id());
      }
    }
  }

  /** StartContainer. The process runs at most once, however often the request is repeated. */
  public void startContainer(String id) {
    Container target = store.getContainerOrThrow(id);
    try (KeyedLocks.Guard _ = locks.lockSandboxShared(target.sandboxId());
        KeyedLocks.Guard _ = locks.lockContainer(target.id())) {
      if (store.getContainerOrThrow(target.id()).phase() != Phase.CREATED) {
        // If an earlier start's response was lost, the process may have run to its end, and Docker
        // would run it again.
        statusUpdater.refresh(target.id());
      }
      Container container = store.getContainerOrThrow(target.id());
      if (container.hasExited()) {
        throw new CriException(
            Code.FAILED_PRECONDITION, "state is CONTAINER_EXITED, expected CONTAINER_CREATED");
      }
      if (!container.isRunning()) {
        startProcess(container);
      }
      store
          .findContainer(target.id())
          .filter(Container::isRunning)
          .ifPresent(this::enforceLimitsOrKill);
    } catch (CriException e) {
      throw e.withContext("start " + target);
    }
  }

  private void startProcess(Container container) {
    Sandbox sandbox = launcher.prepareSandbox(container);
    podFiles.restoreMissing(sandbox);
    logs.open(container.id());
    resources.prepareCgroup(container);
    oomTracker.startTracking(container);
    store.transition(container.id(), StateStore.ANY_VERSION, new LifecycleEvent.StartRequested());
    try {
      launcher.start(container, sandbox);
    } catch (CriException e) {
      throw refreshAfterFailure(container, e);
    }
    LOG.info("started {}", container);
    statusUpdater.refresh(container.id());
  }

  /** A container never keeps running without a limit that its request has. */
  private void enforceLimitsOrKill(Container container) {
    try {
      resources.enforceLimits(container);
    } catch (CriException e) {
      throw e.runCleanup(() -> stopProcess(container, 0));
    }
  }

  /**
   * StopContainer. It holds no lock while it waits, so a second call with a shorter timeout ends
   * the wait of both.
   */
  public void stopContainer(String id, long timeoutSeconds) {
    Container target = findContainerToTearDown(id).orElse(null);
    if (target == null) {
      return;
    }
    try {
      Optional<Container> current;
      // Waits for a start that is in progress.
      try (KeyedLocks.Guard _ = locks.lockContainer(target.id())) {
        current = store.findContainer(target.id());
      }
      current.ifPresent(container -> stopProcess(container, timeoutSeconds));
    } catch (CriException e) {
      throw e.withContext("stop " + target);
    }
  }

  private void stopProcess(Container container, long timeoutSeconds) {
    if (container.hasExited()) {
      return;
    }
    String id = container.id();
    store.transition(id, StateStore.ANY_VERSION, new LifecycleEvent.StopRequested());
    try {
      if (timeoutSeconds > 0) {
        docker.stop(id, Math.min(timeoutSeconds, MAX_STOP_TIMEOUT_SECONDS));
      } else {
        docker.kill(id);
      }
    } catch (CriException e) {
      store.transition(id, StateStore.ANY_VERSION, new LifecycleEvent.StopFailed());
      throw e;
    }
    statusUpdater.refreshUntilExited(id);
  }

  /** RemoveContainer, the only operation that unlists a container. */
  public void removeContainer(String id) {
    Container target = findContainerToTearDown(id).orElse(null);
    if (target == null) {
      return;
    }
    try (KeyedLocks.Guard _ = locks.lockContainer(target.id())) {
      if (!(store.getEntry(target.id()) instanceof Container container)) {
        return;
      }
      if (container.isRunning()) {
        // Stopped first, so that its log is complete and event listeners see its exit.
        stopProcess(container, 0);
      }
      try {
        docker.remove(container.id());
      } catch (CriException e) {
        throw refreshAfterFailure(container, e);
      }
      if (container.record().getAdopted()) {
        adoption.release(container.id(), container.toStored());
      }
      launcher.deleteFiles(container);
      resources.removeCgroup(container);
      logs.releaseThen(container, () -> store.delete(container.id()));
      LOG.info("removed {}", container);
    } catch (CriException e) {
      throw e.withContext("remove " + target);
    }
  }

  /** ReopenContainerLog. */
  public void reopenContainerLog(String id) {
    logs.reopen(store.getContainerOrThrow(id).id());
  }

  /** ContainerStatus. Only a verbose request blocks. */
  public ContainerStatusResponse containerStatus(ContainerStatusRequest request) {
    Container container = store.getContainerOrThrow(request.getContainerId());
    ContainerStatusResponse.Builder response = CriStatusMapper.toStatusResponse(container);
    if (request.getVerbose()) {
      response.putAllInfo(VerboseInfo.of(container));
    }
    return response.build();
  }

  /** ListContainers and StreamContainers. Does not block. */
  public EncodedListResponse listContainers(ContainerFilter filter) {
    return store.listEncoded(filter);
  }

  /** Stop and Remove succeed for an unknown ID, but not for an empty one. */
  private Optional<Container> findContainerToTearDown(String id) {
    if (id.isEmpty()) {
      throw CriException.invalidArgument("container_id", "must not be empty");
    }
    return store.findContainer(id);
  }

  /** Makes the status show the effect of a failed Docker request before the RPC returns. */
  private CriException refreshAfterFailure(Container container, CriException failure) {
    // After a timeout the inspect would block on the same container lock in Docker.
    return failure.code() == Code.DEADLINE_EXCEEDED
        ? failure
        : failure.runCleanup(() -> statusUpdater.refresh(container.id()));
  }

  private static ByteString computeDigest(ContainerConfig config) {
    byte[] bytes = new byte[config.getSerializedSize()];
    CodedOutputStream out = CodedOutputStream.newInstance(bytes);
    out.useDeterministicSerialization();
    try {
      config.writeTo(out);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return ByteString.copyFrom(Hashing.sha256().hashBytes(bytes).asBytes());
  }
}

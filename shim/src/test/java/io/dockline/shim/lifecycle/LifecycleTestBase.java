package io.dockline.shim.lifecycle;

import static org.awaitility.Awaitility.await;

import com.google.common.base.Ticker;
import com.google.protobuf.ByteString;
import io.dockline.api.v1.ContainerStatus;
import io.dockline.api.v1.CreateContainerRequest;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.RunPodSandboxRequest;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.container.ContainerLauncher;
import io.dockline.shim.container.ContainerService;
import io.dockline.shim.container.ContainerSpecFactory;
import io.dockline.shim.container.PodFiles;
import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.lifecycle.Breakpoints.Suspension;
import io.dockline.shim.persistence.StateDirectory;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.resources.ResourceService;
import io.dockline.shim.sandbox.PauseContainer;
import io.dockline.shim.sandbox.SandboxService;
import io.dockline.shim.sandbox.SandboxSpecFactory;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.TaskExecutors;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** The real services, store and state machines on {@link FakeDocker}. Needs no root. */
@Timeout(60)
public abstract class LifecycleTestBase {
  protected final Breakpoints breakpoints = new Breakpoints();
  protected final FakeDocker docker = new FakeDocker(breakpoints);
  protected final Set<String> followedLogIds = ConcurrentHashMap.newKeySet();
  protected final AtomicLong tickerNanos = new AtomicLong();
  protected Path root;
  protected StateDirectory directory;
  protected StateStore store;
  protected StatusUpdater statusUpdater;
  protected ResourceService resources;
  protected ContainerService containers;
  protected SandboxService sandboxes;

  @BeforeEach
  final void createServices(@TempDir Path temporaryDirectory) throws IOException {
    root = temporaryDirectory;
    writeFile(
        "proc/self/mountinfo", "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
    writeFile("sys/fs/cgroup/cgroup.controllers", "cpu memory\n");
    Cgroups cgroups = Cgroups.detect(root);
    directory = StateDirectory.open(root.resolve("state"));
    store = new StateStore(directory);
    var locks = new LifecycleLocks();
    var logs = new ContainerLogController(store, new FakeLogCopier());
    var oomTracker = new OomTracker(store, cgroups);
    Ticker ticker =
        new Ticker() {
          @Override
          public long read() {
            return tickerNanos.get();
          }
        };
    statusUpdater = new StatusUpdater(store, docker, docker, logs, oomTracker, ticker);
    store.addListener(oomTracker);
    store.addListener(statusUpdater);
    // Host networking and unadopted entries leave the null dependencies unused.
    var discovery = new ContainerDiscovery(store, docker, statusUpdater, logs, null);
    var nameConflicts = new NameConflictResolver(store, docker, discovery, () -> {});
    resources = new ResourceService(store, locks, docker, statusUpdater, null, cgroups);
    containers =
        new ContainerService(
            store,
            locks,
            docker,
            new ContainerLauncher(store, docker, null, null),
            this::buildContainerSpec,
            nameConflicts,
            statusUpdater,
            logs,
            oomTracker,
            resources,
            new PodFiles(directory),
            null);
    var pauseContainer = new PauseContainer(docker, null, statusUpdater, docker, cgroups);
    sandboxes =
        new SandboxService(
            store,
            locks,
            this::buildSandboxSpec,
            nameConflicts,
            pauseContainer,
            null,
            null,
            new PodFiles(directory),
            containers,
            null);
  }

  @AfterEach
  final void closeDirectory() throws IOException {
    directory.close();
  }

  protected final String runPod() {
    RunPodSandboxRequest.Builder request = RunPodSandboxRequest.newBuilder();
    request.getConfigBuilder().getMetadataBuilder().setName("pod").setNamespace("test").setUid("1");
    request
        .getConfigBuilder()
        .getLinuxBuilder()
        .getSecurityContextBuilder()
        .getNamespaceOptionsBuilder()
        .setNetwork(NamespaceMode.NODE);
    return sandboxes.runPodSandbox(request.build()).getPodSandboxId();
  }

  protected final String createContainer(String sandboxId, String name) {
    CreateContainerRequest.Builder request =
        CreateContainerRequest.newBuilder().setPodSandboxId(sandboxId);
    request.getConfigBuilder().getMetadataBuilder().setName(name);
    request.getConfigBuilder().getImageBuilder().setImage("busybox");
    return containers.createContainer(request.build()).getContainerId();
  }

  protected final String startContainer(String name) {
    String id = createContainer(runPod(), name);
    containers.startContainer(id);
    return id;
  }

  protected final ContainerStatus getStatus(String id) {
    return store.getContainerOrThrow(id).status();
  }

  /** Starts {@code call}, and returns once it is suspended at {@code suspension}. */
  protected static CompletableFuture<Void> runUntil(Suspension suspension, Runnable call) {
    CompletableFuture<Void> result = CompletableFuture.runAsync(call, TaskExecutors.BLOCKING);
    suspension.awaitReached();
    return result;
  }

  /** Starts {@code call}, and returns once it waits for a lock or has finished. */
  protected static CompletableFuture<Void> runUntilBlocked(Runnable call) {
    AtomicReference<Thread> thread = new AtomicReference<>();
    CompletableFuture<Void> result =
        CompletableFuture.runAsync(call, task -> thread.set(Thread.ofPlatform().start(task)));
    await()
        .pollInterval(Duration.ofMillis(2))
        .until(() -> result.isDone() || thread.get().getState() == Thread.State.WAITING);
    return result;
  }

  protected final void writeFile(String path, String content) throws IOException {
    Files.createDirectories(root.resolve(path).getParent());
    Files.writeString(root.resolve(path), content);
  }

  private SandboxSpecFactory.Result buildSandboxSpec(RunPodSandboxRequest request) {
    var record =
        SandboxRecord.newBuilder()
            .setConfig(request.getConfig())
            .setPhase(SandboxRecord.Phase.STARTING);
    return new SandboxSpecFactory.Result(record.build(), Optional.of(new ContainerSpec()));
  }

  private ContainerSpecFactory.Result buildContainerSpec(
      Sandbox sandbox, CreateContainerRequest request, ByteString digest) {
    breakpoints.pass("spec");
    new PodFiles(directory).restoreMissing(sandbox);
    var record =
        ContainerRecord.newBuilder()
            .setSandboxId(sandbox.id())
            .setPod(sandbox.metadata())
            .setConfig(request.getConfig())
            .setCgroupParent("/pod")
            .setRequestDigest(digest);
    return new ContainerSpecFactory.Result(record.build(), new ContainerSpec());
  }

  private final class FakeLogCopier implements LogCopier {
    @Override
    public void follow(Container container) {
      followedLogIds.add(container.id());
    }

    @Override
    public void reopen(Container container) {
      breakpoints.pass("log.reopen");
      follow(container);
    }

    @Override
    public void finish(Container container) {
      followedLogIds.remove(container.id());
      breakpoints.pass("log.finished");
    }

    @Override
    public void forget(Container container) {
      followedLogIds.remove(container.id());
    }
  }
}

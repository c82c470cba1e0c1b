package io.dockline.shim.app;

import com.google.common.base.Ticker;
import io.dockline.cgroups.Cgroups;
import io.dockline.cgroups.FileDescriptorLimit;
import io.dockline.shim.adoption.Adoption;
import io.dockline.shim.cni.PodNetwork;
import io.dockline.shim.config.Options;
import io.dockline.shim.container.ContainerLauncher;
import io.dockline.shim.container.ContainerService;
import io.dockline.shim.container.ContainerSpecFactory;
import io.dockline.shim.container.LocalHost;
import io.dockline.shim.container.PodFiles;
import io.dockline.shim.container.SharedMemorySizer;
import io.dockline.shim.docker.AttachApi;
import io.dockline.shim.docker.ContainerApi;
import io.dockline.shim.docker.DockerClient;
import io.dockline.shim.docker.DockerEngine;
import io.dockline.shim.docker.ImageApi;
import io.dockline.shim.events.EventService;
import io.dockline.shim.exec.ExecLauncher;
import io.dockline.shim.exec.ExecSyncService;
import io.dockline.shim.exec.StreamingService;
import io.dockline.shim.grpc.ImageServiceHandlers;
import io.dockline.shim.grpc.MethodRegistry;
import io.dockline.shim.grpc.RuntimeServiceHandlers;
import io.dockline.shim.image.ImageService;
import io.dockline.shim.image.ImageUserDatabases;
import io.dockline.shim.lifecycle.ContainerDiscovery;
import io.dockline.shim.lifecycle.ContainerLogController;
import io.dockline.shim.lifecycle.DockerLogCopier;
import io.dockline.shim.lifecycle.LifecycleLocks;
import io.dockline.shim.lifecycle.NameConflictResolver;
import io.dockline.shim.lifecycle.OomTracker;
import io.dockline.shim.lifecycle.PinnedSandboxRecovery;
import io.dockline.shim.lifecycle.ProcessTable;
import io.dockline.shim.lifecycle.StatusUpdater;
import io.dockline.shim.linux.Syscalls;
import io.dockline.shim.logs.ContainerLogs;
import io.dockline.shim.metrics.Metrics;
import io.dockline.shim.metrics.MetricsServer;
import io.dockline.shim.monitor.DockerEventMonitor;
import io.dockline.shim.monitor.DockerHealthMonitor;
import io.dockline.shim.monitor.LivenessMonitor;
import io.dockline.shim.monitor.OrphanCollector;
import io.dockline.shim.monitor.PeriodicResync;
import io.dockline.shim.monitor.RefreshQueue;
import io.dockline.shim.monitor.StartupRecovery;
import io.dockline.shim.monitor.StateFileRestorer;
import io.dockline.shim.oci.BundleEditor;
import io.dockline.shim.oci.WrappedStarter;
import io.dockline.shim.persistence.StateDirectory;
import io.dockline.shim.resources.ResourceService;
import io.dockline.shim.resources.RuntimeCgroupManager;
import io.dockline.shim.runtime.RuntimeInfoService;
import io.dockline.shim.sandbox.PauseContainer;
import io.dockline.shim.sandbox.PinnedNamespaces;
import io.dockline.shim.sandbox.SandboxNetwork;
import io.dockline.shim.sandbox.SandboxService;
import io.dockline.shim.sandbox.SandboxSpecFactory;
import io.dockline.shim.spec.SandboxModes;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.stats.StatsService;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.TaskExecutors;
import io.dockline.shim.util.Telemetry;
import io.dockline.streaming.StreamEventLoops;
import io.dockline.streaming.StreamingServer;
import io.netty.channel.EventLoopGroup;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;

/** Constructs the server's components and connects them. Docker is first used by {@link #start}. */
final class DocklineServer implements AutoCloseable {
  private static final int MAX_STREAM_EVENT_LOOPS = 4;

  /** After the initial sync, so that kubelet's first lists have the CPU. */
  private static final Duration WARM_UP_DELAY = Duration.ofMillis(100);

  private interface IoSupplier<T> {
    T get() throws IOException;
  }

  private final Options options;
  private final Telemetry telemetry;
  private final PodNetwork podNetwork;
  private final Cgroups cgroups;
  private final DockerClient client;
  private final DockerEngine engine;
  private final ImageService images;
  private final List<Runnable> resyncTasks = new ArrayList<>();
  private final StateDirectory stateDirectory;
  private final StateStore store;
  private final ContainerLogs containerLogs;

  /** Fails on an invalid flag first, and then on a state directory that is in use or too new. */
  DocklineServer(Options options) {
    this.options = options;
    telemetry = options.getMetricsAddress().isPresent() ? new Metrics() : Telemetry.NONE;
    podNetwork = new PodNetwork(options.getCniSettings(), telemetry);
    cgroups = getOrFail("detect the cgroup hierarchies", () -> Cgroups.detect(Path.of("/")));
    client = new DockerClient(options.getDockerSocket(), options.getRequestTimeout(), telemetry);
    engine = new DockerEngine(client);
    options
        .getRuntimeCgroup()
        .ifPresent(path -> resyncTasks.add(new RuntimeCgroupManager(cgroups, path)::moveDaemons));
    images = new ImageService(client, engine, options.getImageSettings());
    String action = "open the state directory " + options.getStateDirectory();
    stateDirectory = getOrFail(action, () -> StateDirectory.open(options.getStateDirectory()));
    store = getOrFail(action, () -> new StateStore(stateDirectory));
    containerLogs = new ContainerLogs(telemetry);
  }

  /** Starts the background work, and returns the table of RPCs. */
  MethodRegistry start() {
    ContainerApi docker = new ContainerApi(client);
    LifecycleLocks locks = new LifecycleLocks();
    ProcessTable processes = ProcessTable.PROCFS;
    Adoption adoption = new Adoption(options.getCriDockerdRoot(), new ImageApi(client));
    SandboxNetwork sandboxNetwork = new SandboxNetwork(podNetwork);
    PodFiles podFiles = new PodFiles(stateDirectory);
    ContainerLogController logs =
        new ContainerLogController(
            store, new DockerLogCopier(containerLogs, engine, stateDirectory));
    OomTracker oomTracker = new OomTracker(store, cgroups);
    StatusUpdater statusUpdater =
        new StatusUpdater(store, docker, processes, logs, oomTracker, Ticker.systemTicker());
    ContainerDiscovery discovery =
        new ContainerDiscovery(store, docker, statusUpdater, logs, adoption);
    store.addListener(oomTracker);
    store.addListener(statusUpdater);

    // The monitors start first, so that the initial sync overlaps the rest of the startup.
    ImageUserDatabases userDatabases = images.getUserDatabases();
    RefreshQueue refreshQueue =
        new RefreshQueue(
            store, locks, docker, statusUpdater, discovery, userDatabases::isOrphanedProbe);
    LivenessMonitor liveness =
        new LivenessMonitor(store, processes, statusUpdater, refreshQueue, telemetry);
    PinnedSandboxRecovery pinnedSandboxes = new PinnedSandboxRecovery(store, engine::getInfo);
    StartupRecovery recovery = new StartupRecovery(store, logs, oomTracker);
    OrphanCollector orphans =
        new OrphanCollector(store, stateDirectory, docker, adoption, sandboxNetwork);
    Runnable onInitialSync =
        () -> {
          recovery.resumeContainers();
          liveness.start();
          Future<?> _ =
              TaskExecutors.schedule(
                  WARM_UP_DELAY, () -> TaskExecutors.BLOCKING.execute(Syscalls::warmUp));
          orphans.startNetworkGarbageCollection();
        };
    resyncTasks.add(images::resync);
    resyncTasks.add(new StateFileRestorer(store, locks, podFiles)::restoreLostFiles);

    DockerHealthMonitor health =
        new DockerHealthMonitor(
            client,
            engine,
            new DockerEventMonitor(
                docker,
                engine,
                store,
                statusUpdater,
                oomTracker,
                refreshQueue,
                images::onImageEvent),
            new PeriodicResync(
                store,
                docker,
                engine,
                processes,
                refreshQueue,
                orphans,
                pinnedSandboxes,
                onInitialSync,
                List.copyOf(resyncTasks),
                telemetry));
    health.start();

    LocalHost host = new LocalHost(client, engine);
    ResourceService resources =
        new ResourceService(store, locks, docker, statusUpdater, host, cgroups);
    resources.startEnforcement();
    NameConflictResolver nameConflicts =
        new NameConflictResolver(store, docker, discovery, images::invalidateCache);
    WrappedStarter wrappedStarter =
        new WrappedStarter(docker, new BundleEditor(engine::getInfo, cgroups));
    ContainerService containers =
        new ContainerService(
            store,
            locks,
            docker,
            new ContainerLauncher(
                store, docker, wrappedStarter, new SharedMemorySizer(docker, engine::getInfo)),
            new ContainerSpecFactory(store, host, images, userDatabases, podFiles, cgroups)::create,
            nameConflicts,
            statusUpdater,
            logs,
            oomTracker,
            resources,
            podFiles,
            adoption);
    SandboxModes modes = options.getSandboxModes();
    PauseContainer pauseContainer =
        new PauseContainer(docker, wrappedStarter, statusUpdater, processes, cgroups);
    SandboxService sandboxes =
        new SandboxService(
            store,
            locks,
            new SandboxSpecFactory(store, host, images, userDatabases, podNetwork, modes)::create,
            nameConflicts,
            pauseContainer,
            new PinnedNamespaces(pauseContainer, pinnedSandboxes),
            sandboxNetwork,
            podFiles,
            containers,
            adoption);
    RuntimeInfoService runtimeInfo =
        new RuntimeInfoService(
            engine, health, podNetwork, modes, options.getSandboxImage(), options::toFlagValues);
    StatsService stats =
        new StatsService(store, engine, client, cgroups, options.getSandboxImage());
    stats.start();
    EventService events = new EventService(store);
    store.addListener(events);

    // Streams have their own event loops, so that no transfer delays an RPC.
    EventLoopGroup streamLoops =
        StreamEventLoops.createGroup(
            Math.min(MAX_STREAM_EVENT_LOOPS, Runtime.getRuntime().availableProcessors()));
    ExecLauncher launcher =
        new ExecLauncher(store, cgroups, health::awaitSynced, options.getRequestTimeout());
    launcher.scheduleCleanup();
    ExecSyncService execSync =
        new ExecSyncService(launcher, streamLoops, options.getStateDirectory());
    StreamingService streams =
        new StreamingService(
            store, launcher, new AttachApi(client), startStreamingServer(streamLoops));

    MethodRegistry methods = new MethodRegistry(health, telemetry);
    new RuntimeServiceHandlers(
            runtimeInfo, sandboxes, containers, resources, execSync, streams, stats, events)
        .register(methods);
    new ImageServiceHandlers(images, stats).register(methods);

    options.getMetricsAddress().ifPresent(address -> startMetrics(address, stats));
    return methods;
  }

  private void startMetrics(InetSocketAddress address, StatsService stats) {
    Metrics metrics = (Metrics) telemetry;
    metrics.registerGauges(store, containerLogs::getLagBytes);
    try {
      MetricsServer.start(metrics, stats::readMetricsPage, address);
    } catch (IOException e) {
      throw CriException.fromIoException("listen on --metrics-bind-addr " + address, e);
    }
  }

  private StreamingServer startStreamingServer(EventLoopGroup eventLoops) {
    InetSocketAddress address = options.getStreamingAddress();
    StreamingServer server =
        getOrFail(
            "listen on --streaming-bind-addr " + address,
            () ->
                new StreamingServer(
                    eventLoops, address, FileDescriptorLimit.getShare(3, Integer.MAX_VALUE)));
    telemetry.registerOpenStreamCount(server::getOpenSessionCount);
    return server;
  }

  @Override
  public void close() {
    TaskExecutors.shutdown();
    containerLogs.close();
  }

  private static <T> T getOrFail(String action, IoSupplier<T> supplier) {
    try {
      return supplier.get();
    } catch (IOException e) {
      throw CriException.fromIoException(action, e);
    }
  }
}

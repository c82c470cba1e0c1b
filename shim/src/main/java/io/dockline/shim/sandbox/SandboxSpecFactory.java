package io.dockline.shim.sandbox;

import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.RunPodSandboxRequest;
import io.dockline.shim.cni.PodNetwork;
import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.image.ImageInfo;
import io.dockline.shim.image.ImageService;
import io.dockline.shim.image.ImageUserDatabases;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.persistence.format.SandboxRecord.Phase;
import io.dockline.shim.spec.CgroupParents;
import io.dockline.shim.spec.HostInfo;
import io.dockline.shim.spec.RuntimeHandlers;
import io.dockline.shim.spec.SandboxModes;
import io.dockline.shim.spec.SandboxTranslator;
import io.dockline.shim.spec.UnknownFields;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.RateLimitedLogger;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.Collectors;
import org.slf4j.LoggerFactory;

/** Builds a sandbox's record and the create request of its pause container. */
public final class SandboxSpecFactory {
  /** The record to store, and the request to send to Docker if there is a pause container. */
  public record Result(SandboxRecord record, Optional<ContainerSpec> pauseSpec) {}

  private static final int SELINUX_CATEGORY_COUNT = 1024;

  private final RateLimitedLogger warnings =
      new RateLimitedLogger(LoggerFactory.getLogger(SandboxSpecFactory.class));
  private final StateStore store;
  private final HostInfo host;
  private final ImageService images;
  private final ImageUserDatabases userDatabases;
  private final PodNetwork network;
  private final SandboxModes modes;

  public SandboxSpecFactory(
      StateStore store,
      HostInfo host,
      ImageService images,
      ImageUserDatabases userDatabases,
      PodNetwork network,
      SandboxModes modes) {
    this.store = store;
    this.host = host;
    this.images = images;
    this.userDatabases = userDatabases;
    this.network = network;
    this.modes = modes;
  }

  public Result create(RunPodSandboxRequest request) {
    PodSandboxConfig config = request.getConfig();
    EngineInfo engine = host.getEngineInfo();
    RuntimeHandlers.validateHandler(engine, request.getRuntimeHandler());
    UnknownFields.describeIgnored(config).forEach(warnings::warn);
    boolean usesPodNetwork =
        config.getLinux().getSecurityContext().getNamespaceOptions().getNetwork()
            != NamespaceMode.NODE;
    if (usesPodNetwork) {
      network.validateConfig(config);
    }
    SandboxRecord.Mode mode = modes.selectMode(engine, request.getRuntimeHandler(), config);
    boolean needsLevel = mode != SandboxRecord.Mode.PAUSE && engine.hasSecurityOption("selinux");
    SandboxRecord record =
        SandboxRecord.newBuilder()
            .setMode(mode)
            .setSelinuxLevel(needsLevel ? selectSelinuxLevel(config) : "")
            .setConfig(config)
            .setRuntimeHandler(request.getRuntimeHandler())
            .setCgroupParent(CgroupParents.toDocker(config.getLinux().getCgroupParent(), engine))
            .setCreatedAt(store.getNextCreationTime(config.getMetadata().getUid()))
            .setPhase(Phase.STARTING)
            .build();
    if (mode == SandboxRecord.Mode.PINNED) {
      return new Result(record, Optional.empty());
    }
    ImageInfo image = images.ensureSandboxImage();
    ContainerSpec spec =
        SandboxTranslator.toSpec(
            record,
            new SandboxTranslator.Image(
                image.id(), image.user(), () -> userDatabases.getUserDatabase(image.id())),
            host);

    if (usesPodNetwork && network.usesDockerBridge()) {
      SandboxTranslator.connectToBridge(config, spec);
    }
    return new Result(record, Optional.of(spec));
  }

  /** Returns the pod's level, or a random pair of categories that no other pod has. */
  private String selectSelinuxLevel(PodSandboxConfig config) {
    String requested = config.getLinux().getSecurityContext().getSelinuxOptions().getLevel();
    if (!requested.isEmpty()) {
      return requested;
    }
    Set<String> usedLevels =
        store.listSandboxes().stream()
            .map(sandbox -> sandbox.record().getSelinuxLevel())
            .collect(Collectors.toSet());
    while (true) {
      int[] categories =
          ThreadLocalRandom.current()
              .ints(0, SELINUX_CATEGORY_COUNT)
              .distinct()
              .limit(2)
              .sorted()
              .toArray();
      String level = "s0:c%d,c%d".formatted(categories[0], categories[1]);
      if (!usedLevels.contains(level)) {
        return level;
      }
    }
  }
}

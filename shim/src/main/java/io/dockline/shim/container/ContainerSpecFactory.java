package io.dockline.shim.container;

import com.google.common.cache.Cache;
import com.google.common.cache.CacheBuilder;
import com.google.common.collect.Maps;
import com.google.common.collect.Sets;
import com.google.protobuf.ByteString;
import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.CreateContainerRequest;
import io.dockline.api.v1.ImageSpec;
import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.api.v1.LinuxContainerSecurityContext;
import io.dockline.api.v1.Mount;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.cgroups.CgroupSetting;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.image.ImageInfo;
import io.dockline.shim.image.ImageService;
import io.dockline.shim.image.ImageUserDatabases;
import io.dockline.shim.oci.ResourceEditor;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.spec.CgroupSettings;
import io.dockline.shim.spec.ContainerTranslator;
import io.dockline.shim.spec.HostInfo;
import io.dockline.shim.spec.LogDrivers;
import io.dockline.shim.spec.ResourceTranslator;
import io.dockline.shim.spec.RuntimeHandlers;
import io.dockline.shim.spec.SandboxTranslator;
import io.dockline.shim.spec.UnknownFields;
import io.dockline.shim.spec.UserResolver;
import io.dockline.shim.spec.VolumeAliases;
import io.dockline.shim.state.LifecycleEvent;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.RateLimitedLogger;
import io.dockline.shim.util.Text;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.slf4j.LoggerFactory;

/** Builds a container's record and Docker's create request from a CreateContainer request. */
public final class ContainerSpecFactory {
  private static final String RESOURCES_FIELD = "config.linux.resources.";

  private static final int MAX_CACHED_IMAGE_PATHS = 4096;

  /** The record to store, and the request to send to Docker. */
  public record Result(ContainerRecord record, ContainerSpec spec) {}

  private record ImagePath(String imageId, Path path) {}

  private final Cache<ImagePath, Path> resolvedImagePaths =
      CacheBuilder.newBuilder().maximumSize(MAX_CACHED_IMAGE_PATHS).build();
  private final RateLimitedLogger warnings =
      new RateLimitedLogger(LoggerFactory.getLogger(ContainerSpecFactory.class));
  private final StateStore store;
  private final HostInfo host;
  private final ImageService images;
  private final ImageUserDatabases userDatabases;
  private final PodFiles podFiles;
  private final Cgroups cgroups;

  public ContainerSpecFactory(
      StateStore store,
      HostInfo host,
      ImageService images,
      ImageUserDatabases userDatabases,
      PodFiles podFiles,
      Cgroups cgroups) {
    this.store = store;
    this.host = host;
    this.images = images;
    this.userDatabases = userDatabases;
    this.podFiles = podFiles;
    this.cgroups = cgroups;
  }

  public Result create(Sandbox sandbox, CreateContainerRequest request, ByteString digest) {
    checkWrapperRegistered(sandbox);
    ContainerConfig config = request.getConfig();
    PodSandboxConfig podConfig = getPodConfig(sandbox, request);
    ImageInfo image = getImage("config.image", config.getImage().getImage());
    LinuxContainerSecurityContext security = config.getLinux().getSecurityContext();
    String imageName = getImageName(config.getImage(), image);
    ContainerRecord.Builder record =
        ContainerRecord.newBuilder()
            .setSandboxId(sandbox.id())
            .setSandboxMode(sandbox.record().getMode())
            .setPod(sandbox.metadata())
            .setConfig(ContainerTranslator.toStoredConfig(config, image.stopSignal()))
            .setImageId(image.id())
            .setImageName(imageName)
            .setImageRef(image.getRefFor(imageName))
            .setLogPath(ContainerTranslator.resolveLogPath(podConfig, config))
            .setCgroupParent(sandbox.record().getCgroupParent())
            .setRequestDigest(digest)
            .setCreatedAt(store.getNextCreationTime(sandbox.podUid()));
    record
        .getUserBuilder()
        .setLinux(
            UserResolver.resolve(
                security, image.user(), userDatabases.getUserDatabase(image.id())));

    ContainerTranslator.Pod pod =
        new ContainerTranslator.Pod(
            sandbox.id(),
            sandbox.record(),
            podFiles.prepareMounts(sandbox, podConfig, security),
            resolvePidTarget(sandbox, security.getNamespaceOptions().getTargetId()));
    ContainerSpec spec =
        ContainerTranslator.toSpec(
            sandbox.usesWrapper() ? config : rewriteAliasedMounts(config, image.id()),
            pod,
            host,
            ref -> getImage("config.mounts.image", ref).id());
    spec.hostConfig.logConfig = LogDrivers.selectLogConfig(host);
    LogDrivers.describeUnsupported(host.getEngineInfo().loggingDriver()).ifPresent(warnings::warn);
    UnknownFields.describeIgnored(config).forEach(warnings::warn);
    record
        .getConfigBuilder()
        .getLinuxBuilder()
        .setResources(
            prepareResources(config, sandbox, spec).toBuilder()
                .setOomScoreAdj(spec.hostConfig.oomScoreAdj));
    ContainerRecord finished = record.build();
    ContainerTranslator.applyRecord(finished, spec);

    return new Result(finished, spec);
  }

  /** A pinned sandbox is of no use without the wrapper, so kubelet is made to replace it. */
  private void checkWrapperRegistered(Sandbox sandbox) {
    if (sandbox.usesWrapper() && !RuntimeHandlers.isWrapperRegistered(host.getEngineInfo())) {
      store.transition(sandbox.id(), StateStore.ANY_VERSION, new LifecycleEvent.NamespacesLost());
      throw new CriException(
          CriException.Code.FAILED_PRECONDITION,
          "Docker no longer has the runtime %s, which %s needs; run dockline setup"
              .formatted(RuntimeHandlers.WRAPPER, sandbox));
    }
  }

  private ContainerConfig rewriteAliasedMounts(ContainerConfig config, String imageId) {
    List<Mount> mounts =
        VolumeAliases.rewriteMounts(
            config.getMountsList(),
            userDatabases.getVolumes(imageId),
            paths -> resolveImagePaths(imageId, paths));
    return config.toBuilder().clearMounts().addAllMounts(mounts).build();
  }

  /** Uses one probe container for all paths that are not cached. */
  private Map<Path, Path> resolveImagePaths(String imageId, Set<Path> paths) {
    Map<Path, Path> resolved = new HashMap<>();
    for (Path path : paths) {
      Path cached = resolvedImagePaths.getIfPresent(new ImagePath(imageId, path));
      if (cached != null) {
        resolved.put(path, cached);
      }
    }
    Set<Path> missing = Set.copyOf(Sets.difference(paths, resolved.keySet()));
    if (!missing.isEmpty()) {
      resolved.putAll(
          userDatabases.withProbe(
              imageId,
              probeId -> Maps.toMap(missing, path -> host.resolveContainerPath(probeId, path))));
      resolved.forEach(
          (path, target) -> resolvedImagePaths.put(new ImagePath(imageId, path), target));
    }
    return resolved;
  }

  /**
   * Validates the requested limits and writes them into {@code spec}. Returns the effective ones.
   */
  private LinuxContainerResources prepareResources(
      ContainerConfig config, Sandbox sandbox, ContainerSpec spec) {
    LinuxContainerResources limits =
        ResourceTranslator.merge(
            RESOURCES_FIELD,
            LinuxContainerResources.getDefaultInstance(),
            config.getLinux().getResources());
    List<CgroupSetting> settings = CgroupSettings.of(RESOURCES_FIELD, limits, cgroups);
    spec.hostConfig.resources = ResourceTranslator.toDocker(limits);
    if (!sandbox.usesWrapper()) {
      ResourceTranslator.checkDockerMinimum(RESOURCES_FIELD, limits);
      if (host.getEngineInfo().usesSystemd() && host.hasAnnotations() && !settings.isEmpty()) {
        spec.hostConfig.annotations.putAll(
            ResourceEditor.buildSystemdAnnotations(config, settings, cgroups));
      }
    }
    return limits;
  }

  /** An adopted sandbox's stored config is incomplete, so the request's copy is used. */
  private static PodSandboxConfig getPodConfig(Sandbox sandbox, CreateContainerRequest request) {
    PodSandboxConfig requested = request.getSandboxConfig();
    if (sandbox.record().getAdopted() && requested.hasMetadata()) {
      SandboxTranslator.validateConfig(requested);
      return requested;
    }
    return sandbox.config();
  }

  private ImageInfo getImage(String field, String ref) {
    try {
      return images.getImageOrThrow(ref);
    } catch (CriException e) {
      throw e.withContext(field);
    }
  }

  private static String getImageName(ImageSpec requested, ImageInfo image) {
    if (!image.id().contains(requested.getImage())) {
      return requested.getImage();
    }
    if (!requested.getUserSpecifiedImage().isEmpty()) {
      return requested.getUserSpecifiedImage();
    }
    return image.repoTags().isEmpty() ? image.id() : image.repoTags().getFirst();
  }

  private String resolvePidTarget(Sandbox sandbox, String targetId) {
    if (targetId.isEmpty()) {
      return "";
    }
    return store
        .findContainer(targetId)
        .filter(target -> target.isRunning() && target.sandboxId().equals(sandbox.id()))
        .orElseThrow(
            () ->
                CriException.invalidArgument(
                    "config.linux.security_context.namespace_options.target_id",
                    Text.quote(targetId) + " is not a running container of this pod"))
        .id();
  }
}

package io.dockline.shim.spec;

import static io.dockline.shim.util.CriException.invalidArgument;

import io.dockline.api.v1.Mount;
import io.dockline.api.v1.MountPropagation;
import io.dockline.api.v1.UserNamespace;
import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.linux.MountTable;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Translates one container's mounts. */
final class MountTranslator {
  private static final String FIELD = "config.mounts.";

  /** From this API version, Docker makes read-only binds recursive by default. */
  private static final int RECURSIVE_READ_ONLY_API_VERSION = 44;

  private static final int IMAGE_MOUNT_API_VERSION = 48;
  private static final int MAX_MOUNTS_PER_IMAGE = 32;

  /**
   * Docker 29.0.0 to 29.1.3 give an image mount's layer a name that exceeds the file name limit.
   * See <a
   * href="https://github.com/moby/moby/blob/docker-v29.1.3/daemon/volumes.go#L265">volumes.go</a>.
   */
  private static final Pattern BROKEN_IMAGE_MOUNT_VERSIONS =
      Pattern.compile("29\\.(0\\.\\d+|1\\.[0-3])(?!\\d)");

  private static final Set<String> MOUNT_OPTIONS = Set.of("noexec", "nodev", "nosuid");

  private final HostInfo host;
  private final ContainerTranslator.Pod pod;
  private final ContainerSpec.HostConfig hostConfig;
  private final UnaryOperator<String> imageIdResolver;
  private final Map<String, Integer> mountCountByImage = new HashMap<>();
  private @Nullable MountTable mountTable;

  MountTranslator(
      HostInfo host,
      UnaryOperator<String> imageIdResolver,
      ContainerTranslator.Pod pod,
      ContainerSpec.HostConfig hostConfig) {
    this.host = host;
    this.pod = pod;
    this.imageIdResolver = imageIdResolver;
    this.hostConfig = hostConfig;
  }

  /** The last mount at a path overrides the others. Docker mounts parents before children. */
  void addAll(List<Mount> mounts) {
    RequestValidator.checkCount("config.mounts", mounts);
    Map<Path, Mount> byTarget = new LinkedHashMap<>();
    for (Mount mount : mounts) {
      byTarget.put(validateMount(mount), mount);
    }
    byTarget.forEach(
        (target, mount) -> {
          if (mount.getImage().getImage().isEmpty()) {
            addBindMount(target.toString(), mount);
          } else {
            addImageMount(target.toString(), mount);
          }
        });
  }

  /** Returns the target path. Does no host access, so an invalid request creates no directory. */
  private Path validateMount(Mount mount) {
    Path target =
        RequestValidator.parseAbsolutePath(FIELD + "container_path", mount.getContainerPath());
    if (target.normalize().getNameCount() == 0) {
      throw invalidArgument(FIELD + "container_path", "cannot be /");
    }
    if (mount.getUidMappingsCount() + mount.getGidMappingsCount() > 0) {
      validateIdMappings(mount);
    }
    for (String option : mount.getMountOptionsList()) {
      checkWrapper(FIELD + "mount_options");
      if (!MOUNT_OPTIONS.contains(option)) {
        throw invalidArgument(
            FIELD + "mount_options", Text.quote(option) + " must be noexec, nodev or nosuid");
      }
    }
    boolean isPrivate =
        RequestValidator.checkEnumValue(FIELD + "propagation", mount.getPropagation())
            == MountPropagation.PROPAGATION_PRIVATE;
    if (mount.getRecursiveReadOnly() && !(mount.getReadonly() && isPrivate)) {
      throw invalidArgument(
          FIELD + "recursive_read_only", "needs readonly and private propagation");
    }
    if (mount.getImage().getImage().isEmpty()) {
      RequestValidator.parseAbsolutePath(FIELD + "host_path", mount.getHostPath());
      if (!mount.getImageSubPath().isEmpty()) {
        throw invalidArgument(FIELD + "image_sub_path", "needs an image");
      }
      if (mount.getRecursiveReadOnly()
          && !RuntimeHandlers.hasRecursiveReadOnly(host.getEngineInfo(), hostConfig.runtime)) {
        throw invalidArgument(
            FIELD + "recursive_read_only",
            "needs Docker 25, Linux 5.12 and a runtime with the rro option");
      }
    } else if (host.getApiVersion() < IMAGE_MOUNT_API_VERSION) {
      throw invalidArgument(
          FIELD + "image",
          "image volumes need Docker 28; the engine is " + host.getEngineInfo().serverVersion());
    } else if (BROKEN_IMAGE_MOUNT_VERSIONS
        .matcher(host.getEngineInfo().serverVersion())
        .lookingAt()) {
      throw invalidArgument(
          FIELD + "image",
          "Docker %s cannot mount image volumes; upgrade to 29.1.4 or later"
              .formatted(host.getEngineInfo().serverVersion()));
    } else if (!mount.getHostPath().isEmpty()) {
      throw invalidArgument(FIELD + "image", "cannot be set together with host_path");
    }
    return target.normalize();
  }

  private void validateIdMappings(Mount mount) {
    String field = FIELD + (mount.getUidMappingsCount() > 0 ? "uidMappings" : "gidMappings");
    checkWrapper(field);
    Optional<String> problem =
        RuntimeHandlers.findIdMappingProblem(
            host.getEngineInfo(), pod.record().getRuntimeHandler());
    if (problem.isPresent()) {
      throw invalidArgument(field, problem.get());
    }
    if (mount.getUidMappingsCount() == 0 || mount.getGidMappingsCount() == 0) {
      throw invalidArgument(field, "uidMappings and gidMappings must be set together");
    }
    UserNamespace owner =
        UserNamespaces.find(pod.record().getConfig()).orElse(UserNamespace.getDefaultInstance());
    if (!mount.getImage().getImage().isEmpty()
        && !(mount.getUidMappingsList().equals(owner.getUidsList())
            && mount.getGidMappingsList().equals(owner.getGidsList()))) {
      throw invalidArgument(
          field, "an image volume's mappings must be those of the pod's user namespace");
    }
  }

  private void checkWrapper(String field) {
    if (!pod.usesWrapper()) {
      throw invalidArgument(
          field, "needs the OCI runtime wrapper, which this pod does not use; see dockline doctor");
    }
  }

  /** CRI defines an image volume as read-only, regardless of {@code readonly}. */
  private void addImageMount(String target, Mount mount) {
    String subPath =
        RequestValidator.parseRelativePath(FIELD + "image_sub_path", mount.getImageSubPath())
            .toString();
    hostConfig.mounts.add(
        new ContainerSpec.Mount(
            "image",
            getUniqueImageReference(imageIdResolver.apply(mount.getImage().getImage())),
            target,
            true,
            null,
            subPath.isEmpty() ? null : new ContainerSpec.ImageOptions(subPath)));
  }

  /**
   * Returns a shorter prefix of {@code imageId} for each mount, because Docker 28 derives the
   * layer's name from the source: see <a
   * href="https://github.com/moby/moby/blob/v28.5.2/daemon/volumes.go">volumes.go</a>.
   */
  private String getUniqueImageReference(String imageId) {
    int mountCount = mountCountByImage.merge(imageId, 1, Integer::sum);
    if (mountCount > MAX_MOUNTS_PER_IMAGE) {
      throw RequestValidator.newLimitException(
          FIELD + "image", mountCount + " mounts of image " + imageId, MAX_MOUNTS_PER_IMAGE);
    }
    return imageId.substring(0, imageId.length() - (mountCount - 1));
  }

  private void addBindMount(String target, Mount mount) {
    Path source;
    String propagation;
    try {
      source = host.prepareBindSource(Path.of(mount.getHostPath()));
      propagation = toDockerPropagation(source, mount.getPropagation());
    } catch (IOException e) {
      throw SecurityContextTranslator.toInvalidArgument(FIELD + "host_path", e);
    }
    if (mount.getSelinuxRelabel() && host.getEngineInfo().hasSecurityOption("selinux")) {
      addRelabeledBind(source.toString(), target, mount, propagation);
      return;
    }
    boolean readOnlyNonRecursive =
        mount.getReadonly()
            && !mount.getRecursiveReadOnly()
            && host.getApiVersion() >= RECURSIVE_READ_ONLY_API_VERSION;
    hostConfig.mounts.add(
        new ContainerSpec.Mount(
            "bind",
            source.toString(),
            target,
            mount.getReadonly(),
            new ContainerSpec.BindOptions(
                propagation, readOnlyNonRecursive, mount.getRecursiveReadOnly()),
            null));
  }

  /** Docker relabels only {@code HostConfig.Binds} entries, which it splits at colons. */
  private void addRelabeledBind(String source, String target, Mount mount, String propagation) {
    if (source.contains(":") || target.contains(":")) {
      throw invalidArgument(
          FIELD + "selinux_relabel",
          "Docker cannot relabel %s at %s: a path contains a colon"
              .formatted(Text.quote(source), Text.quote(target)));
    }
    hostConfig.binds.add(
        "%s:%s:%s,Z%s"
            .formatted(
                source,
                target,
                mount.getReadonly() ? "ro" : "rw",
                propagation.isEmpty() ? "" : "," + propagation));
  }

  /**
   * Returns an empty string for private propagation, because Docker rejects an explicit one for a
   * source above or below its root: see <a
   * href="https://github.com/moby/moby/blob/v28.5.2/daemon/volumes_linux.go">validateBindDaemonRoot</a>.
   */
  private String toDockerPropagation(Path source, MountPropagation requested) throws IOException {
    if (requested == MountPropagation.PROPAGATION_PRIVATE) {
      return "";
    }
    if (mountTable == null) {
      mountTable = host.readMountTable();
    }
    MountTable.MountPoint mountPoint = mountTable.getMountOf(source);
    boolean bidirectional = requested == MountPropagation.PROPAGATION_BIDIRECTIONAL;
    if (!mountPoint.shared() && (bidirectional || !mountPoint.slave())) {
      throw invalidArgument(
          FIELD + "propagation",
          "%s is on %s, which is not a %s mount"
              .formatted(
                  Text.quote(source.toString()),
                  Text.quote(mountPoint.path().toString()),
                  bidirectional ? "shared" : "shared or slave"));
    }
    return bidirectional ? "rshared" : "rslave";
  }
}

package io.dockline.shim.spec;

import static io.dockline.shim.util.CriException.invalidArgument;

import com.google.common.primitives.Ints;
import com.google.common.primitives.Longs;
import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.KeyValue;
import io.dockline.api.v1.LinuxContainerSecurityContext;
import io.dockline.api.v1.Mount;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.NamespaceOption;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.Signal;
import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.util.Text;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/** Translates CreateContainer to Docker's create request. The caller sets the resources. */
public final class ContainerTranslator {
  private static final int MAX_OOM_SCORE = 1000;

  /** Containers with the same value share one containerd shim. */
  private static final String SHIM_GROUP_ANNOTATION = "io.containerd.runc.v2.group";

  private static final String GRACE_PERIOD_ANNOTATION = "io.kubernetes.pod.terminationGracePeriod";

  /**
   * The pod that a container joins.
   *
   * @param files the mounts of the pod's own files, such as {@code resolv.conf}
   * @param pidTarget the full ID of the container that the TARGET mode names
   */
  public record Pod(String id, SandboxRecord record, List<Mount> files, String pidTarget) {
    boolean usesWrapper() {
      return record.getMode() != SandboxRecord.Mode.PAUSE;
    }
  }

  private ContainerTranslator() {}

  /** Validates {@code config} on its own, before any lookup or side effect. */
  public static void validateConfig(ContainerConfig config) {
    RequestValidator.checkName("config.metadata.name", config.getMetadata().getName());
    if (config.getMetadata().getName().equals(DockerNames.SANDBOX)) {
      throw invalidArgument("config.metadata.name", "POD is reserved for the pause container");
    }
    if (config.getImage().getImage().isEmpty()) {
      throw invalidArgument("config.image.image", "must not be empty");
    }
    UnknownFields.rejectUnknownFields(config);
    config
        .getCommandList()
        .forEach(argument -> RequestValidator.checkNoNul("config.command", argument));
    config.getArgsList().forEach(argument -> RequestValidator.checkNoNul("config.args", argument));
    if (config.getCommandCount() > 0 && config.getCommand(0).isEmpty()) {
      throw invalidArgument("config.command", "the first element must not be empty");
    }
    if (!config.getWorkingDir().isEmpty()) {
      RequestValidator.parseAbsolutePath("config.working_dir", config.getWorkingDir());
    }
    RequestValidator.checkLabels(config.getLabelsMap());
    RequestValidator.checkEnumValue("config.stop_signal", config.getStopSignal());
    LinuxContainerSecurityContext security = config.getLinux().getSecurityContext();
    RequestValidator.checkNamespaces(
        SecurityContextTranslator.FIELD + "namespace_options", security.getNamespaceOptions());
    if (security.hasRunAsGroup()
        && !security.hasRunAsUser()
        && security.getRunAsUsername().isEmpty()) {
      throw invalidArgument(
          SecurityContextTranslator.FIELD + "run_as_group", "needs run_as_user or run_as_username");
    }
    long oomScore = config.getLinux().getResources().getOomScoreAdj();
    if (oomScore < -MAX_OOM_SCORE || oomScore > MAX_OOM_SCORE) {
      throw invalidArgument(
          "config.linux.resources.oom_score_adj", oomScore + " must be between -1000 and 1000");
    }
  }

  /**
   * Returns the CRI log's path; empty unless {@code log_directory} and {@code log_path} are set.
   */
  public static String resolveLogPath(PodSandboxConfig pod, ContainerConfig config) {
    Path file = RequestValidator.parseRelativePath("config.log_path", config.getLogPath());
    return pod.getLogDirectory().isEmpty() || file.toString().isEmpty()
        ? ""
        : Path.of(pod.getLogDirectory()).resolve(file).toString();
  }

  /** Returns the config to store: no field that can hold a secret, and the effective signal. */
  public static ContainerConfig toStoredConfig(ContainerConfig config, String imageStopSignal) {
    ContainerConfig.Builder stored = config.toBuilder().clearCommand().clearArgs().clearEnvs();
    stored.getLinuxBuilder().getSecurityContextBuilder().clearMaskedPaths().clearReadonlyPaths();
    if (config.getStopSignal() == Signal.RUNTIME_DEFAULT) {
      stored.setStopSignal(Signals.parseStopSignal(imageStopSignal));
    }
    return stored.build();
  }

  /** {@code imageIdResolver} maps an image volume's reference to its image ID. */
  public static ContainerSpec toSpec(
      ContainerConfig config, Pod pod, HostInfo host, UnaryOperator<String> imageIdResolver) {
    ContainerSpec spec = new ContainerSpec();
    spec.entrypoint = config.getCommandCount() > 0 ? config.getCommandList() : null;
    spec.cmd = config.getArgsCount() > 0 ? config.getArgsList() : null;
    spec.workingDir = config.getWorkingDir();
    spec.env.addAll(toEnvironment(config.getEnvsList()));
    spec.tty = config.getTty();
    spec.openStdin = config.getStdin();
    spec.stdinOnce = config.getStdinOnce();
    if (config.getStopSignal() != Signal.RUNTIME_DEFAULT) {
      spec.stopSignal = Signals.toDocker(config.getStopSignal());
    }

    spec.stopTimeout = getGracePeriodSeconds(config);

    ContainerSpec.HostConfig hostConfig = spec.hostConfig;
    LinuxContainerSecurityContext security = config.getLinux().getSecurityContext();
    hostConfig.runtime = pod.record().getRuntimeHandler();
    hostConfig.cgroupParent = pod.record().getCgroupParent();
    hostConfig.oomScoreAdj = host.clampOomScore(config.getLinux().getResources().getOomScoreAdj());
    applyNamespaces(security, pod, hostConfig);
    SecurityContextTranslator.apply(
        pod.usesWrapper() ? completeSecurityContext(security, pod.record()) : security,
        host,
        hostConfig);
    DeviceTranslator.apply(config, host, hostConfig);

    List<Mount> mounts = new ArrayList<>();
    mounts.addAll(pod.files());
    mounts.addAll(config.getMountsList());
    new MountTranslator(host, imageIdResolver, pod, hostConfig).addAll(mounts);
    if (pod.usesWrapper()) {
      prepareForWrapper(pod, host, spec);
    } else {
      hostConfig.sysctls.putAll(Sysctls.getUtsSysctls(pod.record().getConfig()));
    }
    return spec;
  }

  private static void prepareForWrapper(Pod pod, HostInfo host, ContainerSpec spec) {
    PodSandboxConfig podConfig = pod.record().getConfig();
    SandboxTranslator.selectWrapper(spec);
    // Docker derives the HOSTNAME variable from this.
    spec.hostname =
        SandboxTranslator.usesHostUts(podConfig)
            ? ""
            : SandboxTranslator.getHostname(pod.id(), podConfig);
    if (host.hasAnnotations()) {
      spec.hostConfig.annotations.put(SHIM_GROUP_ANNOTATION, pod.id());
    }
    // Docker would make CDI mounts read-only too. The edit of the spec sets the flag instead.
    spec.hostConfig.readonlyRootfs &= spec.hostConfig.deviceRequests.isEmpty();
  }

  /**
   * Adds what the edit of the spec builds on, and what Docker would copy from a pause container.
   */
  private static LinuxContainerSecurityContext completeSecurityContext(
      LinuxContainerSecurityContext requested, SandboxRecord sandbox) {
    LinuxContainerSecurityContext.Builder security =
        requested.toBuilder()
            .setCapabilities(Capabilities.addAmbientToAdded(requested.getCapabilities()));
    NamespaceOption namespaces = requested.getNamespaceOptions();
    // Docker disables SELinux for these, unless the request has a label.
    boolean unlabeled =
        requested.getPrivileged()
            || namespaces.getIpc() == NamespaceMode.NODE
            || namespaces.getPid() == NamespaceMode.NODE;
    if (!sandbox.getSelinuxLevel().isEmpty() && !unlabeled) {
      if (requested.getSelinuxOptions().getSerializedSize() == 0) {
        security.setSelinuxOptions(
            sandbox.getConfig().getLinux().getSecurityContext().getSelinuxOptions());
      }
      if (security.getSelinuxOptions().getLevel().isEmpty()) {
        security.getSelinuxOptionsBuilder().setLevel(sandbox.getSelinuxLevel());
      }
    }
    return security.build();
  }

  /** Sets the image, user and labels of {@code spec} from the completed {@code record}. */
  public static void applyRecord(ContainerRecord record, ContainerSpec spec) {
    spec.image = record.getImageId();
    UserResolver.apply(record.getUser().getLinux(), spec);
    spec.labels.putAll(Labels.of(record));
  }

  /** Returns null, which selects Docker's default, without a valid annotation from kubelet. */
  private static @Nullable Integer getGracePeriodSeconds(ContainerConfig config) {
    Long seconds = Longs.tryParse(config.getAnnotationsOrDefault(GRACE_PERIOD_ANNOTATION, ""));
    return seconds == null || seconds < 0 ? null : Ints.saturatedCast(seconds);
  }

  private static void applyNamespaces(
      LinuxContainerSecurityContext security, Pod pod, ContainerSpec.HostConfig hostConfig) {
    NamespaceOption requested = security.getNamespaceOptions();
    PodSandboxConfig podConfig = pod.record().getConfig();
    NamespaceOption podNamespaces = podConfig.getLinux().getSecurityContext().getNamespaceOptions();
    String joinPauseContainer = "container:" + pod.id();
    if (requested.getNetwork() == NamespaceMode.NODE
        && podNamespaces.getNetwork() != NamespaceMode.NODE) {
      throw invalidArgument(
          SecurityContextTranslator.FIELD + "namespace_options.network",
          "NODE needs a host-network sandbox");
    }
    if (!UserNamespaces.find(requested).equals(UserNamespaces.find(podNamespaces))) {
      throw invalidArgument(UserNamespaces.FIELD, "must equal that of the sandbox");
    }
    // The wrapper replaces the network and IPC namespaces that Docker puts in the spec.
    String ownNetwork = podNamespaces.getNetwork() == NamespaceMode.NODE ? "host" : "none";
    hostConfig.networkMode = pod.usesWrapper() ? ownNetwork : joinPauseContainer;
    String podIpc = pod.usesWrapper() ? "private" : joinPauseContainer;
    String podPid = pod.record().getMode() == SandboxRecord.Mode.PINNED ? "" : joinPauseContainer;
    hostConfig.utsMode = SandboxTranslator.getUtsMode(podConfig);
    hostConfig.ipcMode =
        switch (requested.getIpc()) {
          case NODE -> "host";
          case CONTAINER -> "private";
          default -> podNamespaces.getIpc() == NamespaceMode.NODE ? "host" : podIpc;
        };
    hostConfig.pidMode =
        switch (requested.getPid()) {
          case NODE -> "host";
          case CONTAINER -> "";
          case TARGET -> "container:" + pod.pidTarget();
          default -> podNamespaces.getPid() == NamespaceMode.NODE ? "host" : podPid;
        };
    // Node agents run privileged to see the host's cgroups, as they do under containerd.
    hostConfig.cgroupnsMode = security.getPrivileged() ? "host" : null;
  }

  /** Error messages must not include a value, which can be a secret. */
  private static List<String> toEnvironment(List<KeyValue> variables) {
    Map<String, String> entries = new LinkedHashMap<>();
    for (KeyValue variable : variables) {
      String key = variable.getKey();
      if (key.isEmpty() || key.contains("=") || key.indexOf(0) >= 0) {
        throw invalidArgument("config.envs.key", "must not be empty, or contain = or a NUL byte");
      }
      // The OCI spec is JSON, so an invalid sequence becomes U+FFFD, as it does under containerd.
      String value = variable.getValue().toStringUtf8();
      if (value.indexOf(0) >= 0) {
        throw invalidArgument(
            "config.envs", "the value of " + Text.quote(key) + " contains a NUL byte");
      }
      entries.put(key, key + "=" + value);
    }
    return List.copyOf(entries.values());
  }
}

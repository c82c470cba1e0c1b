package io.dockline.shim.spec;

import static io.dockline.shim.util.CriException.invalidArgument;

import io.dockline.api.v1.LinuxContainerSecurityContext;
import io.dockline.api.v1.LinuxSandboxSecurityContext;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.NamespaceOption;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.PortMapping;
import io.dockline.api.v1.SecurityProfile;
import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.docker.Resources;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.util.Text;
import java.util.ArrayList;
import java.util.Locale;
import java.util.Map;
import java.util.function.Supplier;

/** Translates RunPodSandbox to Docker's create request for the pause container. */
public final class SandboxTranslator {
  /** Killing the pause container ends the pod and frees no memory, so its OOM score is low. */
  private static final long OOM_SCORE = -998;

  private static final long CPU_SHARES = 2;

  /**
   * Older engines disable IPv6 in each new network namespace, before the runtime writes sysctls.
   * See <a
   * href="https://github.com/moby/moby/blob/v20.10.24/vendor/github.com/docker/libnetwork/osl/namespace_linux.go#L283">libnetwork</a>.
   */
  private static final int IPV6_PRESERVING_API_VERSION = 45;

  /** The pause container's image, its USER, and the database that resolves that user. */
  public record Image(String id, String user, Supplier<UserDatabase> userDatabase) {}

  private SandboxTranslator() {}

  /** Validates {@code config} on its own, before any lookup or side effect. */
  public static void validateConfig(PodSandboxConfig config) {
    RequestValidator.checkName("config.metadata.name", config.getMetadata().getName());
    RequestValidator.checkName("config.metadata.namespace", config.getMetadata().getNamespace());
    RequestValidator.checkName("config.metadata.uid", config.getMetadata().getUid());
    if (!config.getLogDirectory().isEmpty()) {
      RequestValidator.parseAbsolutePath("config.log_directory", config.getLogDirectory());
    }
    RequestValidator.checkLabels(config.getLabelsMap());
    NamespaceOption namespaces = config.getLinux().getSecurityContext().getNamespaceOptions();
    if (namespaces.getPid() == NamespaceMode.TARGET) {
      throw invalidArgument(
          SecurityContextTranslator.FIELD + "namespace_options.pid",
          "TARGET is for containers only");
    }
    RequestValidator.checkNamespaces(
        SecurityContextTranslator.FIELD + "namespace_options", namespaces);
    PodFileText.validateConfig(config);
    Sysctls.validateSysctls(config);
  }

  public static ContainerSpec toSpec(SandboxRecord record, Image image, HostInfo host) {
    PodSandboxConfig config = record.getConfig();
    NamespaceOption namespaces = config.getLinux().getSecurityContext().getNamespaceOptions();
    boolean hostNetwork = namespaces.getNetwork() == NamespaceMode.NODE;
    ContainerSpec spec = new ContainerSpec();
    spec.image = image.id();
    spec.labels.putAll(Labels.of(record));

    ContainerSpec.HostConfig hostConfig = spec.hostConfig;
    // Without the wrapper, NetworkDisabled would break `docker stats` on each container that joins
    // this one: https://github.com/moby/moby/blob/docker-v29.7.2/daemon/stats_unix.go
    hostConfig.networkMode = hostNetwork ? "host" : "none";
    hostConfig.ipcMode = namespaces.getIpc() == NamespaceMode.NODE ? "host" : "shareable";
    spec.hostname = config.getHostname();
    hostConfig.pidMode = namespaces.getPid() == NamespaceMode.NODE ? "host" : "";
    hostConfig.utsMode = getUtsMode(config);
    hostConfig.runtime = record.getRuntimeHandler();
    hostConfig.cgroupParent = record.getCgroupParent();
    hostConfig.oomScoreAdj = host.clampOomScore(OOM_SCORE);
    hostConfig.resources = new Resources(CPU_SHARES, 0, 0, 0, 0, "", "");
    if (record.getMode() == SandboxRecord.Mode.PAUSE) {
      hostConfig.sysctls.putAll(Sysctls.getStartSysctls(config));
      if (!hostNetwork
          && host.getApiVersion() < IPV6_PRESERVING_API_VERSION
          && host.isIpv6EnabledByDefault()) {
        Sysctls.enableIpv6(hostConfig.sysctls);
      }
    } else {
      hostConfig.ipcMode = hostConfig.ipcMode.equals("host") ? "host" : "private";
      selectWrapper(spec);
    }

    LinuxContainerSecurityContext security =
        toPauseSecurityContext(config.getLinux().getSecurityContext(), host);
    SecurityContextTranslator.apply(security, host, hostConfig);
    // A sandbox request has no fields for these, so Docker's defaults apply.
    hostConfig.maskedPaths = null;
    hostConfig.readonlyPaths = null;
    // Reading the user database needs a probe container, and the pause process needs no groups.
    UserDatabase userDatabase =
        UserResolver.isNumeric(security, image.user())
            ? UserDatabase.parse("", "")
            : image.userDatabase().get();
    UserResolver.apply(UserResolver.resolve(security, image.user(), userDatabase), spec);
    return spec;
  }

  /** Connects the pause container to Docker's default bridge, and publishes the host ports. */
  public static void connectToBridge(PodSandboxConfig config, ContainerSpec spec) {
    spec.hostConfig.networkMode = "bridge";
    for (PortMapping port : config.getPortMappingsList()) {
      if (port.getHostPort() != 0) {
        String key =
            port.getContainerPort() + "/" + port.getProtocol().name().toLowerCase(Locale.ROOT);
        spec.exposedPorts.put(key, Map.of());
        spec.hostConfig
            .portBindings
            .computeIfAbsent(key, _ -> new ArrayList<>())
            .add(
                new ContainerSpec.PortBinding(
                    port.getHostIp(), Integer.toString(port.getHostPort())));
      }
    }
  }

  /** Selects the wrapper, which joins the network namespace. Docker then sets up no network. */
  static void selectWrapper(ContainerSpec spec) {
    spec.hostConfig.runtime = RuntimeHandlers.WRAPPER;
    spec.networkDisabled = true;
  }

  /** Returns the hostname of a pod that does not use the host's UTS namespace. */
  public static String getHostname(String sandboxId, PodSandboxConfig config) {
    return config.getHostname().isEmpty() ? Text.shortenId(sandboxId) : config.getHostname();
  }

  static String getUtsMode(PodSandboxConfig config) {
    return usesHostUts(config) ? "host" : "";
  }

  /** A host-network pod uses the host's UTS namespace, unless it sets {@code hostname}. */
  public static boolean usesHostUts(PodSandboxConfig config) {
    NamespaceOption namespaces = config.getLinux().getSecurityContext().getNamespaceOptions();
    return namespaces.getNetwork() == NamespaceMode.NODE && config.getHostname().isEmpty();
  }

  /**
   * Returns the pause process's security context. A sandbox's {@code privileged} only declares that
   * it has privileged containers, so the pause process gets no privilege from it.
   */
  private static LinuxContainerSecurityContext toPauseSecurityContext(
      LinuxSandboxSecurityContext requested, HostInfo host) {
    LinuxContainerSecurityContext.Builder security =
        LinuxContainerSecurityContext.newBuilder()
            .setNoNewPrivs(true)
            .setReadonlyRootfs(requested.getReadonlyRootfs())
            .setSelinuxOptions(requested.getSelinuxOptions())
            .setSeccompProfilePath(requested.getSeccompProfilePath())
            .addAllSupplementalGroups(requested.getSupplementalGroupsList())
            .setSupplementalGroupsPolicyValue(requested.getSupplementalGroupsPolicyValue());
    if (requested.hasRunAsUser()) {
      security.setRunAsUser(requested.getRunAsUser());
    }
    if (requested.hasRunAsGroup()) {
      security.setRunAsGroup(requested.getRunAsGroup());
    }
    if (requested.hasApparmor()) {
      security.setApparmor(requested.getApparmor());
    }
    if (requested.hasSeccomp()) {
      security.setSeccomp(requested.getSeccomp());
      // Kubelet requests RuntimeDefault for every sandbox, even on a host without seccomp.
      if (requested.getSeccomp().equals(SecurityProfile.getDefaultInstance())
          && !host.getEngineInfo().hasSecurityOption("seccomp")) {
        security.getSeccompBuilder().setProfileType(SecurityProfile.ProfileType.Unconfined);
      }
    }
    return security.build();
  }
}

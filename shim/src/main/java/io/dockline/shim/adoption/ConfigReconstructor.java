package io.dockline.shim.adoption;

import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.MountPropagation;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.NamespaceOption;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.spec.ContainerTranslator;

/** Reconstructs the CRI configs that cri-dockerd received from Docker's inspect response. */
final class ConfigReconstructor {
  private ConfigReconstructor() {}

  static PodSandboxConfig.Builder toSandboxConfig(
      ContainerInspectResponse inspectResult, DockershimIdentity identity) {
    PodSandboxConfig.Builder config =
        PodSandboxConfig.newBuilder()
            .setMetadata(identity.pod())
            .putAllLabels(identity.getCriLabels())
            .putAllAnnotations(identity.getAnnotations());
    NamespaceOption namespaces = toNamespaceOption(inspectResult.hostConfig());
    if (namespaces.getNetwork() != NamespaceMode.NODE) {
      config.setHostname(inspectResult.config().hostname());
    }
    config
        .getLinuxBuilder()
        .setCgroupParent(inspectResult.hostConfig().cgroupParent())
        .getSecurityContextBuilder()
        .setNamespaceOptions(namespaces);
    return config;
  }

  static ContainerConfig toContainerConfig(
      ContainerInspectResponse inspectResult, DockershimIdentity identity) {
    ContainerConfig.Builder config =
        ContainerConfig.newBuilder()
            .setMetadata(identity.container())
            .putAllLabels(identity.getCriLabels())
            .putAllAnnotations(identity.getAnnotations())
            .setTty(inspectResult.config().tty())
            .setStdin(inspectResult.config().openStdin())
            .setStdinOnce(inspectResult.config().stdinOnce());
    config.getImageBuilder().setImage(inspectResult.config().image());
    for (ContainerInspectResponse.MountPoint mount : inspectResult.mounts()) {
      if (mount.type().equals("bind")) {
        config
            .addMountsBuilder()
            .setHostPath(mount.source())
            .setContainerPath(mount.destination())
            .setReadonly(!mount.writable())
            .setPropagation(toMountPropagation(mount.propagation()));
      }
    }
    ContainerInspectResponse.HostConfig hostConfig = inspectResult.hostConfig();
    config
        .getLinuxBuilder()
        .getSecurityContextBuilder()
        .setPrivileged(hostConfig.privileged())
        .setNamespaceOptions(toNamespaceOption(hostConfig));
    config
        .getLinuxBuilder()
        .getResourcesBuilder()
        .setCpuShares(hostConfig.cpuShares())
        .setCpuPeriod(hostConfig.cpuPeriod())
        .setCpuQuota(hostConfig.cpuQuota())
        .setMemoryLimitInBytes(hostConfig.memory())
        .setMemorySwapLimitInBytes(hostConfig.memorySwap())
        .setOomScoreAdj(hostConfig.oomScoreAdj())
        .setCpusetCpus(hostConfig.cpusetCpus())
        .setCpusetMems(hostConfig.cpusetMems());
    return ContainerTranslator.toStoredConfig(config.build(), inspectResult.config().stopSignal());
  }

  private static NamespaceOption toNamespaceOption(ContainerInspectResponse.HostConfig hostConfig) {
    return NamespaceOption.newBuilder()
        .setNetwork(toNamespaceMode(hostConfig.networkMode()))
        .setIpc(toNamespaceMode(hostConfig.ipcMode()))
        .setPid(
            hostConfig.pidMode().isEmpty()
                ? NamespaceMode.CONTAINER
                : toNamespaceMode(hostConfig.pidMode()))
        .build();
  }

  private static NamespaceMode toNamespaceMode(String mode) {
    return mode.equals("host") ? NamespaceMode.NODE : NamespaceMode.POD;
  }

  private static MountPropagation toMountPropagation(String mode) {
    return switch (mode) {
      case "rshared" -> MountPropagation.PROPAGATION_BIDIRECTIONAL;
      case "rslave" -> MountPropagation.PROPAGATION_HOST_TO_CONTAINER;
      default -> MountPropagation.PROPAGATION_PRIVATE;
    };
  }
}

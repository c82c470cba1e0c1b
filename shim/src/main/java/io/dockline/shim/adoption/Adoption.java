package io.dockline.shim.adoption;

import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.NamespaceOption;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.cni.NamespaceAddresses;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.docker.ImageApi;
import io.dockline.shim.linux.NetworkNamespaces;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.persistence.format.Stored;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.RateLimitedLogger;
import io.dockline.shim.util.Timestamps;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import org.slf4j.LoggerFactory;

/** Adopts the sandboxes and containers that cri-dockerd created. Thread-safe. */
public final class Adoption {
  private static final RateLimitedLogger LOG =
      new RateLimitedLogger(LoggerFactory.getLogger(Adoption.class));

  private final CheckpointStore checkpoints;
  private final ImageApi images;

  public Adoption(Path criDockerdRoot, ImageApi images) {
    this.checkpoints = new CheckpointStore(criDockerdRoot);
    this.images = images;
  }

  /** Builds a record, without process state, if cri-dockerd created the Docker container. */
  public Optional<Stored> recognize(ContainerInspectResponse inspectResult) {
    return DockershimIdentity.of(inspectResult)
        .map(
            identity ->
                identity.isSandbox()
                    ? Stored.newBuilder()
                        .setSandbox(buildSandboxRecord(inspectResult, identity))
                        .build()
                    : Stored.newBuilder()
                        .setContainer(buildContainerRecord(inspectResult, identity))
                        .build());
  }

  /**
   * Whether an adopted sandbox is running but had no network at the last inspect. cri-dockerd may
   * have been running CNI ADD at that time, so the caller should call {@link #recognize} again.
   */
  public static boolean isAdoptionIncomplete(SandboxRecord record) {
    return record.getAdopted()
        && (record.getPhase() == SandboxRecord.Phase.UNRECORDED
            || record.getPhase() == SandboxRecord.Phase.STARTING)
        && record.getProcess().getPid() != 0;
  }

  /** Deletes cri-dockerd's checkpoint or log link for a removed sandbox or container. */
  public void release(String id, Stored record) {
    if (record.hasSandbox()) {
      checkpoints.delete(id);
    } else {
      JsonLog.unlink(id, record.getContainer().getLogPath());
    }
  }

  /** Returns the IDs of sandboxes with a checkpoint. Their pause containers may no longer exist. */
  public List<String> listCheckpointedIds() throws IOException {
    return checkpoints.listIds();
  }

  /** Returns the config for CNI DEL of a checkpointed sandbox, or empty if it needs no DEL. */
  public Optional<PodSandboxConfig> findCheckpointedConfig(String id) {
    return checkpoints.readNetworkConfig(id);
  }

  public void deleteCheckpoint(String id) {
    checkpoints.delete(id);
  }

  private SandboxRecord buildSandboxRecord(
      ContainerInspectResponse inspectResult, DockershimIdentity identity) {
    int pid = inspectResult.state().pid();
    boolean isRunning = Processes.isAlive(pid, inspectResult.id());
    PodSandboxConfig.Builder config =
        ConfigReconstructor.toSandboxConfig(inspectResult, identity)
            .addAllPortMappings(checkpoints.readPortMappings(inspectResult.id()));
    NamespaceOption.Builder namespaces =
        config.getLinuxBuilder().getSecurityContextBuilder().getNamespaceOptionsBuilder();
    if (isRunning && isInHostNetworkNamespace(pid)) {
      // Whatever NetworkMode says: CNI DEL in this namespace would delete the host's interface.
      namespaces.setNetwork(NamespaceMode.NODE);
    }
    SandboxRecord.Builder record =
        SandboxRecord.newBuilder()
            .setAdopted(true)
            .setConfig(config)
            .setCreatedAt(Timestamps.parse(inspectResult.created()))
            .setRuntimeHandler(inspectResult.hostConfig().runtime())
            .setCgroupParent(inspectResult.hostConfig().cgroupParent());
    if (!isRunning) {
      return record.build();
    }
    boolean hostNetwork = namespaces.getNetwork() == NamespaceMode.NODE;
    // Not from libcni's cache, which is stale if the pause container was restarted.
    List<String> addresses =
        hostNetwork
            ? List.of()
            : NamespaceAddresses.readAddresses(Processes.getNetworkNamespace(pid));
    if (hostNetwork || !addresses.isEmpty()) {
      record.setPhase(SandboxRecord.Phase.READY).addAllIps(addresses);
    }
    return record.build();
  }

  private static boolean isInHostNetworkNamespace(int pid) {
    Path namespace = Processes.getNetworkNamespace(pid);
    try {
      return Files.isSameFile(namespace, NetworkNamespaces.HOST_NAMESPACE);
    } catch (IOException e) {
      throw CriException.fromIoException("read the network namespace " + namespace, e);
    }
  }

  private ContainerRecord buildContainerRecord(
      ContainerInspectResponse inspectResult, DockershimIdentity identity) {
    ContainerConfig config = ConfigReconstructor.toContainerConfig(inspectResult, identity);
    Optional<ImageApi.Description> image = inspectImage(inspectResult.image());
    return ContainerRecord.newBuilder()
        .setAdopted(true)
        .setSandboxId(identity.getSandboxId())
        .setPod(identity.pod())
        .setConfig(config)
        .setCreatedAt(Timestamps.parse(inspectResult.created()))
        .setImageId(inspectResult.image())
        .setImageName(
            image.flatMap(description -> description.repoTags().stream().findFirst()).orElse(""))
        .setImageRef(
            image
                .flatMap(description -> description.repoDigests().stream().findFirst())
                .orElse(inspectResult.image()))
        .setLogPath(identity.getLogPath())
        .setCgroupParent(inspectResult.hostConfig().cgroupParent())
        .build();
  }

  /**
   * Returns empty if the image is missing or Docker reports an error for it. The image supplies
   * only display names, and a container that is not listed would be started again by kubelet.
   */
  private Optional<ImageApi.Description> inspectImage(String imageId) {
    try {
      return images.inspectImage(imageId);
    } catch (CriException e) {
      if (e.code() != CriException.Code.INTERNAL) {
        throw e;
      }
      LOG.warn("adopted containers of image " + imageId + " report its ID: " + e.getMessage());
      return Optional.empty();
    }
  }
}

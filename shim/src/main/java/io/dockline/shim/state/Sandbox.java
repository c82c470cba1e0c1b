package io.dockline.shim.state;

import com.google.common.base.Suppliers;
import com.google.protobuf.ByteString;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.NamespaceOption;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.PodSandboxMetadata;
import io.dockline.api.v1.PodSandboxState;
import io.dockline.api.v1.PodSandboxStatus;
import io.dockline.shim.linux.NetworkNamespaces;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.persistence.format.Process;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.persistence.format.Stored;
import io.dockline.shim.spec.DockerNames;
import io.dockline.shim.util.Text;
import java.nio.file.Path;
import java.util.Map;
import java.util.Optional;
import java.util.function.Supplier;

/** An immutable snapshot of a sandbox. {@link SandboxStateMachine} produces its successors. */
public final class Sandbox implements Entry {
  private final String id;
  private final long version;
  private final SandboxRecord record;
  private final String name;
  private final Supplier<PodSandboxStatus> status =
      Suppliers.memoize(() -> CriStatusMapper.toStatus(this));
  private final Supplier<ByteString> encodedStatus =
      Suppliers.memoize(() -> status().toByteString());
  private final Supplier<ByteString> encodedListItem =
      Suppliers.memoize(() -> CriStatusMapper.toListItem(this).toByteString());

  /** Creates the first version of a sandbox. */
  public Sandbox(String id, SandboxRecord record) {
    this(id, 0, record);
  }

  Sandbox(String id, long version, SandboxRecord record) {
    this.id = id;
    this.version = version;
    this.record = record;
    this.name = DockerNames.formatSandboxName(record.getConfig().getMetadata());
  }

  @Override
  public String id() {
    return id;
  }

  @Override
  public long version() {
    return version;
  }

  @Override
  public String name() {
    return name;
  }

  public SandboxRecord record() {
    return record;
  }

  @Override
  public Stored toStored() {
    return Stored.newBuilder().setSandbox(record).build();
  }

  @Override
  public Process process() {
    return record.getProcess();
  }

  public PodSandboxConfig config() {
    return record.getConfig();
  }

  public PodSandboxMetadata metadata() {
    return config().getMetadata();
  }

  @Override
  public String podUid() {
    return metadata().getUid();
  }

  @Override
  public long createdAt() {
    return record.getCreatedAt();
  }

  @Override
  public Map<String, String> labels() {
    return config().getLabelsMap();
  }

  public NamespaceOption namespaces() {
    return config().getLinux().getSecurityContext().getNamespaceOptions();
  }

  public boolean usesHostNetwork() {
    return namespaces().getNetwork() == NamespaceMode.NODE;
  }

  public SandboxRecord.Phase phase() {
    return record.getPhase();
  }

  /** Whether its namespaces are pinned, and its containers start behind the OCI runtime wrapper. */
  public boolean usesWrapper() {
    return record.getMode() != SandboxRecord.Mode.PAUSE;
  }

  /** Whether dockline has mounted the {@code /dev/shm} that the pod's containers share. */
  public boolean hasOwnSharedMemory() {
    return usesWrapper() && namespaces().getIpc() != NamespaceMode.NODE;
  }

  /** Whether Docker has a container with the sandbox's ID. If not, {@link #process} is empty. */
  public boolean hasPauseContainer() {
    return record.getMode() != SandboxRecord.Mode.PINNED;
  }

  /** Whether the network is attached, and the pause process runs if there is one. */
  public boolean isReady() {
    return phase() == SandboxRecord.Phase.READY && (isRunning() || !hasPauseContainer());
  }

  public PodSandboxState state() {
    return isReady() ? PodSandboxState.SANDBOX_READY : PodSandboxState.SANDBOX_NOTREADY;
  }

  /** Returns the path of the pod's network namespace; empty if it is gone or is the host's. */
  public Optional<Path> findNetworkNamespace() {
    if (NetworkNamespaces.isPinned(id)) {
      return Optional.of(NetworkNamespaces.getPinPath(id));
    }
    int pid = process().getPid();
    return record.getAdopted() && !usesHostNetwork() && Processes.belongsToContainer(pid, id)
        ? Optional.of(Processes.getNetworkNamespace(pid))
        : Optional.empty();
  }

  public PodSandboxStatus status() {
    return status.get();
  }

  ByteString getEncodedStatus() {
    return encodedStatus.get();
  }

  @Override
  public ByteString getEncodedListItem() {
    return encodedListItem.get();
  }

  @Override
  public String toString() {
    return "sandbox " + Text.shortenId(id) + " of pod " + DockerNames.formatPodName(metadata());
  }
}

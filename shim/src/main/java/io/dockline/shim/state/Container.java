package io.dockline.shim.state;

import com.google.common.base.Suppliers;
import com.google.protobuf.ByteString;
import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.ContainerState;
import io.dockline.api.v1.ContainerStatus;
import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.persistence.format.Process;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.persistence.format.Stored;
import io.dockline.shim.spec.DockerNames;
import io.dockline.shim.util.Text;
import java.util.Map;
import java.util.function.Supplier;

/** An immutable snapshot of a container. {@link ContainerStateMachine} produces its successors. */
public final class Container implements Entry {
  /** The lifecycle phase, which is finer than CRI's state. The first three are all CREATED. */
  public enum Phase {
    /** Created by this process, and never passed to Docker's start. */
    CREATED,
    /** Discovered in Docker without a record, so no CreateContainer response carried its ID. */
    UNCLAIMED,
    /** Docker may have started it: a start was sent, or the record is from an earlier process. */
    START_REQUESTED,
    RUNNING,
    /** Running, and signalled by StopContainer or StopPodSandbox. */
    STOPPING,
    EXITED
  }

  private final String id;
  private final long version;
  private final ContainerRecord record;
  private final boolean mayHaveStarted;
  private final String name;
  private final Supplier<ContainerStatus> status =
      Suppliers.memoize(() -> CriStatusMapper.toStatus(this));
  private final Supplier<ByteString> encodedStatus =
      Suppliers.memoize(() -> status().toByteString());
  private final Supplier<ByteString> encodedListItem =
      Suppliers.memoize(() -> CriStatusMapper.toListItem(this).toByteString());

  /** Creates the first version of a container that was loaded or discovered. */
  public Container(String id, ContainerRecord record) {
    this(id, 0, record, /* mayHaveStarted= */ true);
  }

  Container(String id, long version, ContainerRecord record, boolean mayHaveStarted) {
    this.id = id;
    this.version = version;
    this.record = record;
    this.mayHaveStarted = mayHaveStarted;
    this.name = DockerNames.formatContainerName(record.getPod(), record.getConfig().getMetadata());
  }

  /** Returns the first version of a container that this process has just created. */
  public static Container ofCreated(String id, ContainerRecord record) {
    return new Container(id, 0, record, /* mayHaveStarted= */ false);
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

  public ContainerRecord record() {
    return record;
  }

  @Override
  public Stored toStored() {
    return Stored.newBuilder().setContainer(record).build();
  }

  @Override
  public Process process() {
    return record.getProcess();
  }

  /** The request's config without its command, arguments and environment. */
  public ContainerConfig config() {
    return record.getConfig();
  }

  /** The current resource limits. */
  public LinuxContainerResources resources() {
    return config().getLinux().getResources();
  }

  /** Whether the container starts behind the OCI runtime wrapper. */
  public boolean usesWrapper() {
    return record.getSandboxMode() != SandboxRecord.Mode.PAUSE;
  }

  public String sandboxId() {
    return record.getSandboxId();
  }

  @Override
  public String podUid() {
    return record.getPod().getUid();
  }

  @Override
  public long createdAt() {
    return record.getCreatedAt();
  }

  @Override
  public Map<String, String> labels() {
    return config().getLabelsMap();
  }

  public ContainerState state() {
    return process().getState();
  }

  public Phase phase() {
    if (hasExited()) {
      return Phase.EXITED;
    }
    if (isRunning()) {
      return record.getStopRequested() ? Phase.STOPPING : Phase.RUNNING;
    }
    if (record.getRequestDigest().isEmpty()) {
      return Phase.UNCLAIMED;
    }
    return mayHaveStarted ? Phase.START_REQUESTED : Phase.CREATED;
  }

  public ContainerStatus status() {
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
    return "container %s (%s) of pod %s"
        .formatted(
            config().getMetadata().getName(),
            Text.shortenId(id),
            DockerNames.formatPodName(record.getPod()));
  }
}

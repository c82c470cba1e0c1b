package io.dockline.shim.state;

import com.google.protobuf.ByteString;
import com.google.protobuf.UnknownFieldSet;
import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.ContainerStatus;
import io.dockline.api.v1.ContainerStatusResponse;
import io.dockline.api.v1.PodIP;
import io.dockline.api.v1.PodSandbox;
import io.dockline.api.v1.PodSandboxNetworkStatus;
import io.dockline.api.v1.PodSandboxStatus;
import io.dockline.api.v1.PodSandboxStatusResponse;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.persistence.format.Process;
import java.util.List;

/** Maps snapshots to CRI's list items, statuses and status responses. */
public final class CriStatusMapper {
  /**
   * Kubelet deletes the glob {@code <log_path>*}, so an empty path would match the files in its
   * working directory.
   */
  private static final String NO_LOG_PATH = "/nonexistent/no-log-path-was-requested";

  private CriStatusMapper() {}

  public static ContainerStatusResponse.Builder toStatusResponse(Container container) {
    return ContainerStatusResponse.newBuilder()
        .setUnknownFields(
            toField(ContainerStatusResponse.STATUS_FIELD_NUMBER, container.getEncodedStatus()));
  }

  public static PodSandboxStatusResponse.Builder toStatusResponse(
      Sandbox sandbox, List<Container> containers) {
    UnknownFieldSet.Builder fields =
        toField(PodSandboxStatusResponse.STATUS_FIELD_NUMBER, sandbox.getEncodedStatus())
            .toBuilder();
    for (Container container : containers) {
      fields.mergeLengthDelimitedField(
          PodSandboxStatusResponse.CONTAINERS_STATUSES_FIELD_NUMBER, container.getEncodedStatus());
    }
    return PodSandboxStatusResponse.newBuilder().setUnknownFields(fields.build());
  }

  /** Wraps an encoded message as an unknown field, which protobuf writes without re-encoding it. */
  private static UnknownFieldSet toField(int fieldNumber, ByteString message) {
    return UnknownFieldSet.newBuilder().mergeLengthDelimitedField(fieldNumber, message).build();
  }

  static io.dockline.api.v1.Container toListItem(Container container) {
    ContainerConfig config = container.config();
    return io.dockline.api.v1.Container.newBuilder()
        .setId(container.id())
        .setPodSandboxId(container.sandboxId())
        .setMetadata(config.getMetadata())
        .setImage(config.getImage())
        // Image GC in kubelets before 1.30 matches image_ref against image IDs.
        .setImageRef(container.record().getImageId())
        .setImageId(container.record().getImageId())
        .setState(container.state())
        .setCreatedAt(container.createdAt())
        .putAllLabels(config.getLabelsMap())
        .putAllAnnotations(config.getAnnotationsMap())
        .build();
  }

  static ContainerStatus toStatus(Container container) {
    ContainerRecord record = container.record();
    ContainerConfig config = container.config();
    Process process = container.process();
    ContainerStatus.Builder status =
        ContainerStatus.newBuilder()
            .setId(container.id())
            .setMetadata(config.getMetadata())
            .setState(container.state())
            .setCreatedAt(container.createdAt())
            .setStartedAt(process.getStartedAt())
            .setFinishedAt(process.getFinishedAt())
            .setExitCode(process.getExitCode())
            .setReason(container.hasExited() ? getExitReason(process) : "")
            .setMessage(process.getError())
            .setImage(config.getImage())
            .setImageRef(record.getImageRef())
            .setImageId(record.getImageId())
            .putAllLabels(config.getLabelsMap())
            .putAllAnnotations(config.getAnnotationsMap())
            .addAllMounts(config.getMountsList())
            .setLogPath(record.getLogPath().isEmpty() ? NO_LOG_PATH : record.getLogPath())
            .setStopSignal(config.getStopSignal());
    if (!record.getImageName().isEmpty()) {
      status.getImageBuilder().setImage(record.getImageName());
    }
    if (record.hasUser()) {
      status.setUser(record.getUser());
    }
    status.getResourcesBuilder().setLinux(container.resources());
    return status.build();
  }

  /** The reasons are those that containerd reports. */
  private static String getExitReason(Process process) {
    if (process.getOomKilled()) {
      return "OOMKilled";
    }
    return switch (process.getExitKind()) {
      case START_FAILED -> "StartError";
      case CODE_UNKNOWN -> "Unknown";
      case REPORTED, UNRECOGNIZED -> process.getExitCode() == 0 ? "Completed" : "Error";
    };
  }

  static PodSandbox toListItem(Sandbox sandbox) {
    return PodSandbox.newBuilder()
        .setId(sandbox.id())
        .setMetadata(sandbox.metadata())
        .setState(sandbox.state())
        .setCreatedAt(sandbox.createdAt())
        .putAllLabels(sandbox.labels())
        .putAllAnnotations(sandbox.config().getAnnotationsMap())
        .setRuntimeHandler(sandbox.record().getRuntimeHandler())
        .build();
  }

  static PodSandboxStatus toStatus(Sandbox sandbox) {
    PodSandboxStatus.Builder status =
        PodSandboxStatus.newBuilder()
            .setId(sandbox.id())
            .setMetadata(sandbox.metadata())
            .setState(sandbox.state())
            .setCreatedAt(sandbox.createdAt())
            .putAllLabels(sandbox.labels())
            .putAllAnnotations(sandbox.config().getAnnotationsMap())
            .setRuntimeHandler(sandbox.record().getRuntimeHandler());
    status.getLinuxBuilder().getNamespacesBuilder().setOptions(sandbox.namespaces());
    PodSandboxNetworkStatus.Builder network = status.getNetworkBuilder();
    for (String ip : sandbox.record().getIpsList()) {
      if (network.getIp().isEmpty()) {
        network.setIp(ip);
      } else {
        network.addAdditionalIps(PodIP.newBuilder().setIp(ip));
      }
    }
    return status.build();
  }
}

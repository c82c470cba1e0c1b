package io.dockline.shim.doctor;

import com.fasterxml.jackson.core.JacksonException;
import com.fasterxml.jackson.databind.JsonNode;
import com.google.common.base.Throwables;
import io.dockline.api.v1.ImageFsInfoRequest;
import io.dockline.api.v1.ImageServiceGrpc;
import io.dockline.api.v1.RuntimeCondition;
import io.dockline.api.v1.RuntimeServiceGrpc;
import io.dockline.api.v1.RuntimeServiceGrpc.RuntimeServiceBlockingStub;
import io.dockline.api.v1.StatusRequest;
import io.dockline.api.v1.StatusResponse;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.grpc.CriChannels;
import io.grpc.ManagedChannel;
import io.grpc.StatusRuntimeException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** A client of the running server, with the result of its first Status call. Never closed. */
final class ServerClient {
  /** Long enough for a server that this call starts through socket activation. */
  private static final Duration STATUS_TIMEOUT = Duration.ofSeconds(30);

  private static final Duration POD_STEP_TIMEOUT = Duration.ofMinutes(3);
  private static final String ENDPOINT_FLAG = "container-runtime-endpoint";

  private final ManagedChannel channel;
  private final Map<String, String> flags = new HashMap<>();
  private List<RuntimeCondition> conditions = List.of();
  private final Finding connectionFinding;

  ServerClient(Path socket) {
    channel = CriChannels.createChannel(socket);
    connectionFinding = requestStatus(socket);
  }

  private Finding requestStatus(Path socket) {
    try {
      StatusResponse status =
          RuntimeServiceGrpc.newBlockingStub(channel)
              .withDeadlineAfter(STATUS_TIMEOUT)
              .status(StatusRequest.newBuilder().setVerbose(true).build());
      JsonNode config = DockerJson.MAPPER.readTree(status.getInfoOrDefault("config", "{}"));
      if (!config.has(ENDPOINT_FLAG)) {
        return describeOtherRuntime(socket);
      }
      config.forEachEntry((name, value) -> flags.put(name, value.asText()));
      conditions = status.getStatus().getConditionsList();
      return Finding.ok("dockline responds on " + socket);
    } catch (JacksonException _) {
      return describeOtherRuntime(socket);
    } catch (StatusRuntimeException e) {
      return Finding.problem(
          "no server responds on %s (%s), so the other checks use doctor's own flags"
              .formatted(socket, describeCause(socket, e)),
          "start it with `systemctl restart dockline`, and read `journalctl -u dockline`; for"
              + " another socket, run doctor with --"
              + ENDPOINT_FLAG);
    }
  }

  private static String describeCause(Path socket, StatusRuntimeException failure) {
    if (Files.notExists(socket)) {
      // Netty's exception for ENOENT has no message.
      return "the socket does not exist";
    }
    return String.valueOf(Throwables.getRootCause(failure).getMessage());
  }

  private static Finding describeOtherRuntime(Path socket) {
    return Finding.problem(
        "another runtime responds on " + socket,
        "stop it and start dockline, or set --" + ENDPOINT_FLAG + " to dockline's socket");
  }

  Finding getConnectionFinding() {
    return connectionFinding;
  }

  boolean isConnected() {
    return connectionFinding.status() == Finding.Status.OK;
  }

  /** Returns the server's flag values by name, or an empty map if it did not respond. */
  Map<String, String> getFlags() {
    return flags;
  }

  /** Describes the kind of sandbox that a new pod gets, with the server's reason. */
  Finding describeSandboxMode() {
    String reason = flags.getOrDefault("sandboxModeReason", "");
    return switch (flags.getOrDefault("sandboxMode", "")) {
      case "pinned" ->
          Finding.ok("new pods have pinned namespaces and no pause container: " + reason);
      case "pause" -> Finding.ok("new pods have a pause container: " + reason);
      default -> Finding.skipped("this check needs the server and Docker");
    };
  }

  /** Returns a problem if the server reports the condition {@code type} as false. */
  Optional<Finding> checkCondition(String type) {
    return conditions.stream()
        .filter(condition -> condition.getType().equals(type) && !condition.getStatus())
        .findFirst()
        .map(
            condition ->
                Finding.problem(
                    "the server reports " + type + "=false: " + condition.getMessage(),
                    "read `journalctl -u dockline`; if this persists, restart dockline"));
  }

  /** Returns the mount points of ImageFsInfo, or an empty list if the call fails. */
  List<Path> listImageFilesystems() {
    try {
      return ImageServiceGrpc.newBlockingStub(channel)
          .withDeadlineAfter(STATUS_TIMEOUT)
          .imageFsInfo(ImageFsInfoRequest.getDefaultInstance())
          .getImageFilesystemsList()
          .stream()
          .map(filesystem -> Path.of(filesystem.getFsId().getMountpoint()))
          .toList();
    } catch (StatusRuntimeException _) {
      return List.of();
    }
  }

  /** Returns a stub for one call: its deadline starts now. */
  RuntimeServiceBlockingStub createRuntimeStub() {
    return RuntimeServiceGrpc.newBlockingStub(channel).withDeadlineAfter(POD_STEP_TIMEOUT);
  }
}

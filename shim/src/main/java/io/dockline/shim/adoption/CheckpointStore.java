package io.dockline.shim.adoption;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.PortMapping;
import io.dockline.api.v1.Protocol;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.RateLimitedLogger;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.slf4j.LoggerFactory;

/** cri-dockerd's checkpoint files, one per sandbox, which hold the port mappings. */
final class CheckpointStore {
  private static final Pattern SANDBOX_ID_PATTERN = Pattern.compile("[0-9a-f]{64}");

  private final RateLimitedLogger logger =
      new RateLimitedLogger(LoggerFactory.getLogger(CheckpointStore.class));
  private final Path directory;

  CheckpointStore(Path root) {
    this.directory = root.resolve("sandbox");
  }

  List<String> listIds() throws IOException {
    try (Stream<Path> files = Files.list(directory)) {
      return files
          .map(file -> file.getFileName().toString())
          .filter(SANDBOX_ID_PATTERN.asMatchPredicate())
          .toList();
    } catch (NoSuchFileException _) {
      return List.of();
    }
  }

  /** Returns no mappings if the checkpoint is unreadable; libcni's cache also has the ports. */
  List<PortMapping> readPortMappings(String sandboxId) {
    try {
      return toPortMappings(readCheckpoint(sandboxId));
    } catch (CriException e) {
      logger.warn(e.getMessage());
      return List.of();
    }
  }

  /**
   * Returns the config for CNI DEL, or empty if the checkpoint records the host network. A corrupt
   * checkpoint yields a config without names or ports, so that DEL still releases the address.
   *
   * @throws CriException if the file exists but cannot be read, so that the caller retries
   */
  Optional<PodSandboxConfig> readNetworkConfig(String sandboxId) {
    JsonNode checkpoint = readCheckpoint(sandboxId);
    if (checkpoint.at("/data/host_network").asBoolean()) {
      return Optional.empty();
    }
    PodSandboxConfig.Builder config = PodSandboxConfig.newBuilder();
    config
        .getMetadataBuilder()
        .setName(checkpoint.path("name").asText())
        .setNamespace(checkpoint.path("namespace").asText());
    return Optional.of(config.addAllPortMappings(toPortMappings(checkpoint)).build());
  }

  void delete(String sandboxId) {
    Path file = directory.resolve(sandboxId);
    try {
      Files.deleteIfExists(file);
    } catch (IOException e) {
      logger.warn(CriException.fromIoException("delete the checkpoint " + file, e).getMessage());
    }
  }

  /** Returns a missing node if the file is absent or is not JSON. */
  private JsonNode readCheckpoint(String sandboxId) {
    Path file = directory.resolve(sandboxId);
    try {
      return DockerJson.MAPPER.readTree(Files.readAllBytes(file));
    } catch (NoSuchFileException e) {
      logger.warn("checkpoint " + file + " does not exist; check --cri-dockerd-root-directory");
    } catch (JsonProcessingException e) {
      logger.warn("read the checkpoint " + file + ": " + e.getOriginalMessage());
    } catch (IOException e) {
      throw CriException.fromIoException("read the checkpoint " + file, e);
    }
    return MissingNode.getInstance();
  }

  private static List<PortMapping> toPortMappings(JsonNode checkpoint) {
    return checkpoint
        .at("/data/port_mappings")
        .valueStream()
        .map(CheckpointStore::toPortMapping)
        .toList();
  }

  private static PortMapping toPortMapping(JsonNode port) {
    return PortMapping.newBuilder()
        .setHostPort(port.path("host_port").asInt())
        .setContainerPort(port.path("container_port").asInt())
        .setHostIp(port.path("host_ip").asText())
        .setProtocol(
            switch (port.path("protocol").asText()) {
              case "udp" -> Protocol.UDP;
              case "sctp" -> Protocol.SCTP;
              default -> Protocol.TCP;
            })
        .build();
  }
}

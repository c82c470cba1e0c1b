package io.dockline.shim.setup;

import io.dockline.shim.docker.DockerClient;
import io.dockline.shim.docker.DockerRequest;
import io.dockline.shim.docker.EngineInfo.OciRuntime;
import io.dockline.shim.spec.RuntimeHandlers;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** The fields of Docker's {@code GET /info} response that setup changes or depends on. */
public record EngineSettings(
    Map<String, OciRuntime> runtimes, boolean liveRestoreEnabled, @Nullable Swarm swarm) {

  /** The node's swarm membership. */
  public record Swarm(String localNodeState) {}

  public static EngineSettings read(DockerClient client) {
    return client.readJson(DockerRequest.get("info", "/info"), EngineSettings.class);
  }

  /** A pending, locked or failed member also has swarm state, with which live restore conflicts. */
  public boolean isSwarmMember() {
    return swarm != null && !List.of("", "inactive").contains(swarm.localNodeState());
  }

  public Optional<String> findWrapperPath() {
    return Optional.ofNullable(runtimes.get(RuntimeHandlers.WRAPPER)).map(OciRuntime::path);
  }
}

package io.dockline.shim.docker;

import com.fasterxml.jackson.annotation.JsonProperty;
import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.dockline.shim.util.CriException;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Finds the {@code mode} in dockerd's {@code log-opts}. Docker's API shows those options only in a
 * container that inherited them, so this creates one with no image, and never starts it. The other
 * options can hold credentials, and are not read. Thread-safe.
 */
public final class LogModeProbe {
  /** The name is fixed, so that the next probe removes one that a crash left behind. */
  private static final String NAME = "dockline-log-probe";

  private record InspectResponse(@Nullable HostConfig hostConfig) {}

  private record HostConfig(@Nullable LogConfig logConfig) {}

  private record LogConfig(@Nullable LogOptions config) {}

  private record LogOptions(@JsonProperty("mode") String mode) {}

  private final DockerClient client;

  @GuardedBy("this")
  private @Nullable EngineInfo probedEngine;

  @GuardedBy("this")
  private boolean nonBlocking;

  public LogModeProbe(DockerClient client) {
    this.client = client;
  }

  /** The result is cached until {@code engine} is another instance, as after a reconnect. */
  @SuppressWarnings("ReferenceEquality") // A restart with other log-opts gives an equal EngineInfo.
  public synchronized boolean isNonBlocking(EngineInfo engine) {
    if (engine != probedEngine) {
      nonBlocking = readMode().equals("non-blocking");
      probedEngine = engine;
    }
    return nonBlocking;
  }

  private String readMode() {
    removeContainer();
    client.send(
        DockerRequest.post("create", "/containers/create")
            .addQueryParameter("name", NAME)
            .setBody(Map.of("Cmd", List.of("/never-started"), "NetworkDisabled", true)));
    try {
      DockerRequest inspect = DockerRequest.get("inspect", "/containers/" + NAME + "/json");
      HostConfig hostConfig = client.readJson(inspect, InspectResponse.class).hostConfig();
      LogConfig logConfig = hostConfig == null ? null : hostConfig.logConfig();
      if (logConfig == null) {
        throw new CriException(
            CriException.Code.UNAVAILABLE, "Docker's inspect of " + NAME + " has no LogConfig");
      }
      LogOptions options = logConfig.config();
      return options == null ? "" : options.mode();
    } finally {
      removeContainer();
    }
  }

  private void removeContainer() {
    try {
      client.send(DockerRequest.delete("remove", "/containers/" + NAME));
    } catch (CriException e) {
      if (e.code() != CriException.Code.NOT_FOUND) {
        throw e;
      }
    }
  }
}

package io.dockline.shim.state;

import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.docker.DockerJson;
import java.time.Instant;
import java.util.Map;

/** Builds Docker's inspect responses. Times are seconds since the epoch, and 0 means never. */
public final class InspectResponses {
  private InspectResponses() {}

  public static ContainerInspectResponse.State buildState(
      String status,
      int pid,
      Integer exitCode,
      boolean oomKilled,
      String error,
      long startedAt,
      long finishedAt) {
    return new ContainerInspectResponse.State(
        status, pid, exitCode, oomKilled, error, formatTime(startedAt), formatTime(finishedAt));
  }

  public static ContainerInspectResponse.State created() {
    return buildState("created", 0, 0, false, "", 0, 0);
  }

  public static ContainerInspectResponse.State running(long startedAt) {
    return buildState("running", 42, 0, false, "", startedAt, 0);
  }

  public static ContainerInspectResponse.State exited(
      long startedAt, int exitCode, boolean oomKilled) {
    return buildState("exited", 0, exitCode, oomKilled, "", startedAt, startedAt + 10);
  }

  /** An empty {@code networkMode} gives a response without details. */
  public static ContainerInspectResponse buildResponse(
      String id, ContainerInspectResponse.State state, String networkMode, long cpuShares) {
    return DockerJson.MAPPER.convertValue(
        Map.of(
            "Id",
            id,
            "State",
            state,
            "Config",
            Map.of(),
            "HostConfig",
            Map.of("NetworkMode", networkMode, "CpuShares", cpuShares)),
        ContainerInspectResponse.class);
  }

  private static String formatTime(long seconds) {
    return seconds == 0 ? "0001-01-01T00:00:00Z" : Instant.ofEpochSecond(seconds).toString();
  }
}

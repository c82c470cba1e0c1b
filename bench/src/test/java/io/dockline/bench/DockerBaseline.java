package io.dockline.bench;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Json;
import java.io.IOException;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.util.List;
import java.util.Map;

/**
 * An operation through Docker's API, without a CRI server. Each method returns the duration in
 * milliseconds.
 */
final class DockerBaseline {
  private String appContainerId;

  /**
   * The ID of a running container that belongs to no sandbox, so that dockline ignores its events.
   */
  String getAppContainerId() {
    if (appContainerId == null) {
      Map<String, Object> spec =
          Map.of(
              "Image",
              ContainerSpec.BUSYBOX_IMAGE,
              "Cmd",
              List.of("sleep", "86400"),
              "NetworkDisabled",
              true);
      appContainerId = Docker.post("/containers/create", Json.write(spec)).get("Id").asText();
      Docker.post("/containers/" + appContainerId + "/start");
    }
    return appContainerId;
  }

  static double updateCpuQuota(String container, long quota) {
    return timeRequest(
        "POST", "/containers/" + container + "/update", "{\"CpuQuota\": " + quota + "}");
  }

  static double listContainers() {
    return timeRequest("GET", "/containers/json?all=1", "");
  }

  /**
   * Runs {@code command}, which must write at least {@code minBytes}, and inspects its exit code.
   */
  static double execCommand(String container, List<String> command, long minBytes)
      throws IOException {
    String spec = Json.write(Map.of("Cmd", command, "AttachStdout", true, "AttachStderr", true));
    ByteBuffer buffer = ByteBuffer.allocateDirect(256 << 10);
    long startNanos = System.nanoTime();
    String execPath =
        "/exec/" + Docker.post("/containers/" + container + "/exec", spec).get("Id").asText();
    long receivedBytes = 0;
    try (SocketChannel channel = SocketChannel.open(UnixDomainSocketAddress.of(Docker.SOCKET))) {
      channel.write(
          UTF_8.encode(
              "POST "
                  + execPath
                  + "/start HTTP/1.0\r\nContent-Type: application/json\r\n"
                  + "Content-Length: 2\r\n\r\n{}"));
      while (channel.read(buffer.clear()) >= 0) {
        receivedBytes += buffer.position();
      }
    }
    JsonNode state = Docker.get(execPath + "/json");
    double millis = BenchmarkRunner.getMillisSince(startNanos);
    assertThat(state.required("ExitCode").numberValue()).isEqualTo(0);
    assertThat(receivedBytes).isGreaterThan(minBytes);
    return millis;
  }

  private static double timeRequest(String method, String path, String body) {
    long startNanos = System.nanoTime();
    Docker.Response response = Docker.sendRequest(method, path, body);
    double millis = BenchmarkRunner.getMillisSince(startNanos);
    assertThat(response.status()).as(response::body).isEqualTo(200);
    return millis;
  }
}

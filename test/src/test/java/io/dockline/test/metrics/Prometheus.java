package io.dockline.test.metrics;

import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Node;
import java.io.IOException;
import java.net.ConnectException;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** A real Prometheus, which finds the node's cluster as it would from inside a pod. */
final class Prometheus implements AutoCloseable {
  private final HttpClient http =
      HttpClient.newBuilder().proxy(HttpClient.Builder.NO_PROXY).build();
  private final String address;
  private final Process process;

  /**
   * {@code scrapeConfigFile} has a {@code scrape_configs} list. Targets are scraped every second.
   */
  Prometheus(int port, Path scrapeConfigFile) throws IOException {
    address = "127.0.0.1:" + port;
    Path directory = Node.createTempDirectory("prometheus");
    Path config =
        Files.writeString(
            directory.resolve("config.yaml"),
            "global: {scrape_interval: 1s}\nscrape_config_files: ['%s']\n"
                .formatted(scrapeConfigFile.toAbsolutePath()));
    ProcessBuilder command =
        new ProcessBuilder(
                getExecutable("prometheus"),
                "--config.file=" + config,
                "--storage.tsdb.path=" + directory.resolve("data"),
                "--web.listen-address=" + address)
            .redirectErrorStream(true)
            .redirectOutput(Node.getDirectory().resolve("prometheus-" + port + ".log").toFile());
    command.environment().clear();
    command
        .environment()
        .putAll(Map.of("KUBERNETES_SERVICE_HOST", "127.0.0.1", "KUBERNETES_SERVICE_PORT", "6443"));
    process = command.start();
  }

  static String getExecutable(String name) {
    return Objects.requireNonNull(
            System.getenv("PROMETHEUS_BIN_DIR"), "PROMETHEUS_BIN_DIR is not set: use hack/test")
        + "/"
        + name;
  }

  /** Runs an instant query. A server that is still starting fails an assertion. */
  List<JsonNode> querySeries(String query) {
    URI uri =
        URI.create("http://" + address + "/api/v1/query?query=" + URLEncoder.encode(query, UTF_8));
    HttpResponse<String> response =
        callUnchecked(
            () -> {
              try {
                return http.send(
                    HttpRequest.newBuilder(uri).build(), HttpResponse.BodyHandlers.ofString());
              } catch (ConnectException e) {
                throw new AssertionError("Prometheus does not listen on " + address, e);
              }
            });
    assertThat(response.statusCode()).as(response.body()).isEqualTo(200);
    return Json.parse(response.body()).at("/data/result").valueStream().toList();
  }

  /** Returns the value of a query that must have exactly one series. */
  double queryValue(String query) {
    List<JsonNode> series = querySeries(query);
    assertThat(series).as(query).hasSize(1);
    return series.getFirst().at("/value/1").asDouble();
  }

  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
    http.close();
  }
}

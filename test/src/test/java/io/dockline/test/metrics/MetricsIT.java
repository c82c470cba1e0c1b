package io.dockline.test.metrics;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.common.io.Closer;
import io.dockline.api.v1.ExecRequest;
import io.dockline.api.v1.ListPodSandboxMetricsRequest;
import io.dockline.api.v1.Metric;
import io.dockline.api.v1.PodSandboxMetrics;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.DockerProxy;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.net.Socket;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.net.http.WebSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The endpoints of {@code --metrics-bind-addr}. */
@Tag("latest")
class MetricsIT extends NodeTest {
  private static final int PORT = 9753;
  private static final String METRICS_FLAG = "--metrics-bind-addr=127.0.0.1:" + PORT;

  private final HttpClient http =
      HttpClient.newBuilder().proxy(HttpClient.Builder.NO_PROXY).build();
  private final DockerProxy proxy = DockerProxy.getInstance();

  @Test
  void scrapeReflectsRpcsStatesStreamsAndResyncChanges() {
    server.restartWith(METRICS_FLAG, proxy.getEndpointFlag());
    Pod pod = cri.runPod("measured");
    PodContainer app = pod.startContainer(sleeper("app"));
    pod.runAndGetStdout(shell("job", "echo done"));
    pod.createContainer(sleeper("waiting"));
    cri.withApiVersion(CriClient.ApiVersion.V1ALPHA2).runPod("stopped").stop();
    catchStatus(() -> cri.getContainer("missing").start());

    Map<String, Double> values = scrape();

    assertThat(values)
        .containsEntry("rpc_calls_total{code=\"OK\",method=\"RunPodSandbox\"}", 2.0)
        .containsEntry("rpc_calls_total{code=\"NOT_FOUND\",method=\"StartContainer\"}", 1.0)
        .containsEntry("rpc_errors_total{method=\"StartContainer\"}", 1.0)
        .containsEntry("rpc_errors_total{method=\"RunPodSandbox\"}", 0.0)
        .containsEntry("rpc_duration_seconds_count{method=\"StartContainer\"}", 3.0)
        .containsEntry(
            "docker_duration_seconds_count{operation=\"start\"}",
            pod.hasPauseContainer() ? 4.0 : 2.0)
        .containsEntry("cni_duration_seconds_count{command=\"ADD\"}", 2.0)
        .containsEntry("cni_duration_seconds_count{command=\"DEL\"}", 1.0)
        .containsEntry("pods{state=\"ready\"}", 1.0)
        .containsEntry("pods{state=\"notready\"}", 1.0)
        .containsEntry("containers{state=\"created\"}", 1.0)
        .containsEntry("containers{state=\"running\"}", 1.0)
        .containsEntry("containers{state=\"exited\"}", 1.0)
        .containsEntry("containers{state=\"unknown\"}", 0.0)
        .containsEntry("log_lag_bytes", 0.0)
        .containsEntry("log_gaps_total", 0.0);
    assertThat(values.get("rpc_duration_seconds_sum{method=\"RunPodSandbox\"}"))
        .isGreaterThan(values.get("cni_duration_seconds_sum{command=\"ADD\"}"));

    WebSocket stream = openExecStream(app);
    await().untilAsserted(() -> assertThat(scrape()).containsEntry("open_streams", 1.0));
    stream.abort();
    await().untilAsserted(() -> assertThat(scrape()).containsEntry("open_streams", 0.0));

    String stateChangesKey = "reconcile_changes_total{change=\"state\"}";
    double initialChangeCount = scrape().get(stateChangesKey);
    proxy.filterEvents(_ -> "");
    try {
      Docker.post("/containers/" + app.id() + "/kill");
      app.awaitExit();
      await().until(() -> scrape().get(stateChangesKey) > initialChangeCount);
    } finally {
      proxy.clearFaults();
    }
  }

  @Test
  void containerMetricsMatchListPodSandboxMetricsAndEndWithTheContainer() {
    server.ensureRunningWith(METRICS_FLAG, proxy.getEndpointFlag());
    Pod pod = cri.runPod("scraped");
    PodContainer listener = pod.startContainer(shell("app", "exec nc -l -p 9000"));
    // Over 128 descriptors, which are counted only in the background.
    PodContainer forker =
        pod.startContainer(
            shell(
                "forker",
                "for i in $(seq 50); do sleep 86400 & done; echo forked; exec sleep 86400"));
    forker.awaitOutput("forked");
    String softLimit =
        listener.runScript("awk '/open files/ { print $4 }' /proc/$(pidof nc)/limits").strip();

    await()
        .untilAsserted(
            () -> {
              List<String> lines = scrapeContainerMetrics();
              assertThat(getValues(lines, "container_sockets", "app")).containsExactly("1");
              assertThat(getValues(lines, "container_file_descriptors", "app"))
                  .containsExactly("4");
              assertThat(getValues(lines, "container_file_descriptors", "forker"))
                  .containsExactly("153");
              assertThat(getValues(lines, "container_ulimits_soft", "app"))
                  .containsExactly(softLimit);
              assertThat(getValues(lines, "container_processes", "forker")).containsExactly("51");
              assertThat(getValues(lines, "container_cpu_usage_seconds_total", "app"))
                  .singleElement()
                  .matches(seconds -> seconds.matches("\\d+\\.\\d{9}"));
              assertThat(lines.stream().map(line -> line.substring(0, line.indexOf('{'))))
                  .containsExactlyInAnyOrderElementsOf(listCriMetricNames());
            });

    listener.stop(0);
    assertThat(scrapeContainerMetrics())
        .noneMatch(line -> line.contains(listener.id()))
        .anyMatch(line -> line.contains(forker.id()));
    pod.stop();
    assertThat(scrapeContainerMetrics()).isEmpty();
  }

  private List<String> scrapeContainerMetrics() {
    return send("GET", "/metrics/cadvisor")
        .body()
        .lines()
        .filter(line -> !line.startsWith("#"))
        .toList();
  }

  private static List<String> getValues(List<String> lines, String metric, String container) {
    return lines.stream()
        .filter(line -> line.startsWith(metric + "{container=\"" + container + "\""))
        .map(line -> line.substring(line.lastIndexOf(' ') + 1))
        .toList();
  }

  private List<String> listCriMetricNames() {
    List<Metric> metrics = new ArrayList<>();
    for (PodSandboxMetrics pod :
        cri.getRuntimeService()
            .listPodSandboxMetrics(ListPodSandboxMetricsRequest.getDefaultInstance())
            .getPodMetricsList()) {
      // The page omits the pod's cgroup, whose container label is empty.
      pod.getMetricsList().stream()
          .filter(metric -> !metric.getLabelValues(0).isEmpty())
          .forEach(metrics::add);
      pod.getContainerMetricsList()
          .forEach(container -> metrics.addAll(container.getMetricsList()));
    }
    return metrics.stream().map(Metric::getName).toList();
  }

  private WebSocket openExecStream(PodContainer container) {
    ExecRequest.Builder request =
        ExecRequest.newBuilder().setContainerId(container.id()).addCmd("cat");
    String url =
        cri.getRuntimeService().exec(request.setStdin(true).setStdout(true).build()).getUrl();
    return http.newWebSocketBuilder()
        .subprotocols("v4.channel.k8s.io")
        .buildAsync(URI.create(url.replace("http:", "ws:")), new WebSocket.Listener() {})
        .join();
  }

  @Test
  void stalledClientsAndUnknownPathsDoNotAffectScrapes() throws Exception {
    server.ensureRunningWith(METRICS_FLAG, proxy.getEndpointFlag());
    String log = server.readLog();
    try (Closer stalledClients = Closer.create()) {
      // More than the 10 threads of the Prometheus client's default pool.
      for (int i = 0; i < 20; i++) {
        Socket client = stalledClients.register(new Socket("127.0.0.1", PORT));
        client.getOutputStream().write(new byte[] {'G', 'E'});
      }

      assertThat(send("GET", "/").statusCode()).isEqualTo(404);
      assertThat(send("GET", "/metrics/other").statusCode()).isEqualTo(404);
      assertThat(send("GET", "/metricsx").statusCode()).isEqualTo(404);
      assertThat(send("POST", "/metrics").statusCode()).isEqualTo(405);
      assertThat(send("POST", "/metrics/cadvisor").headers().firstValue("Allow"))
          .hasValue("GET, HEAD");
      assertThat(send("HEAD", "/metrics/cadvisor").statusCode()).isEqualTo(200);
      assertThat(send("GET", "/metrics/cadvisor").statusCode()).isEqualTo(200);
      assertThat(send("HEAD", "/metrics").headers().firstValue("Content-Type").orElseThrow())
          .startsWith("text/plain; version=0.0.4");
      assertThat(send("GET", "/metrics?x=1").body()).contains("dockline_pods");
    }
    assertThat(server.readLog()).isEqualTo(log);
  }

  @Test
  void startupWithMetricsAddressInUseFailsAndNamesFlag() {
    server.ensureRunningWith(METRICS_FLAG, proxy.getEndpointFlag());
    Path directory = Node.createTempDirectory("second");

    Shell.Result second =
        Shell.tryRun(
            Server.getExecutable(),
            METRICS_FLAG,
            "--docker-endpoint=" + directory + "/none.sock",
            "--state-dir=" + directory + "/state",
            "--container-runtime-endpoint=" + directory + "/cri.sock");

    assertThat(second.exitCode()).isEqualTo(1);
    assertThat(second.stderr()).contains("--metrics-bind-addr", "in use").doesNotContain("\tat ");
  }

  @Test
  void serverWithoutMetricsFlagLoadsNoOptionalClasses() throws Exception {
    Path classes = Node.createTempDirectory("classes").resolve("loaded");
    server
        .setEnvironment(Map.of("DOCKLINE_JAVA_OPTS", "-Xlog:class+load:file=" + classes))
        .restartWith();

    cri.runPod(PodSpec.named("plain").hostNetwork()).remove();

    assertThat(Files.readAllLines(classes))
        .anyMatch(line -> line.contains("io.dockline.shim.sandbox."))
        .noneMatch(
            line ->
                line.matches(".* (io\\.prometheus|org\\.yaml|io\\.dockline\\.shim\\.doctor)\\..*"));
    server.reset();
  }

  private Map<String, Double> scrape() {
    return send("GET", "/metrics")
        .body()
        .lines()
        .filter(line -> !line.startsWith("#"))
        .map(line -> line.substring("dockline_".length()).split(" "))
        .collect(Collectors.toMap(sample -> sample[0], sample -> Double.valueOf(sample[1])));
  }

  private HttpResponse<String> send(String method, String path) {
    HttpRequest request =
        HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + PORT + path))
            .timeout(Node.scaleTimeout(Duration.ofSeconds(8)))
            .method(method, HttpRequest.BodyPublishers.noBody())
            .build();
    return callUnchecked(() -> http.send(request, HttpResponse.BodyHandlers.ofString()));
  }
}

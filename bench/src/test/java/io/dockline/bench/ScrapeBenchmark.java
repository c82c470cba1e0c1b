package io.dockline.bench;

import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.util.zip.GZIPInputStream;

/** Measures a scrape of dockline's {@code /metrics/cadvisor}, which the peers do not have. */
final class ScrapeBenchmark {
  private static final String ADDRESS = "127.0.0.1:9753";

  private ScrapeBenchmark() {}

  /** Restarts the server with the endpoint, so that no other part pays for recording metrics. */
  static void measureScrape(BenchmarkRunner runner) throws IOException, InterruptedException {
    if (runner.runtime != RuntimeUnderTest.DOCKLINE) {
      return;
    }
    restartServer(runner, "--metrics-bind-addr=" + ADDRESS);
    try {
      runner.recordSample("Scrape of /metrics/cadvisor, the first", scrapePage(runner));
      ReadBenchmark.measureUncached(
          runner,
          new ReadOperation(
              "Scrape of /metrics/cadvisor", _ -> callUnchecked(() -> scrapePage(runner))));
    } finally {
      restartServer(runner);
    }
  }

  private static void restartServer(BenchmarkRunner runner, String... extraFlags)
      throws IOException, InterruptedException {
    runner.process.kill();
    runner.client = runner.process.start(extraFlags);
    await()
        .ignoreExceptions()
        .until(() -> runner.client.cri.getCondition("RuntimeReady").getStatus());
  }

  /** Requests gzip, as Prometheus does. Returns the milliseconds until the last byte. */
  private static double scrapePage(BenchmarkRunner runner) throws IOException {
    HttpURLConnection connection =
        (HttpURLConnection)
            URI.create("http://" + ADDRESS + "/metrics/cadvisor")
                .toURL()
                .openConnection(Proxy.NO_PROXY);
    connection.setRequestProperty("Accept-Encoding", "gzip");
    long startNanos = System.nanoTime();
    byte[] compressed;
    try (InputStream body = connection.getInputStream()) {
      compressed = body.readAllBytes();
    }
    double millis = BenchmarkRunner.getMillisSince(startNanos);
    String page =
        new String(new GZIPInputStream(new ByteArrayInputStream(compressed)).readAllBytes(), UTF_8);
    assertThat(countLines(page, "container_network_receive_bytes_total{"))
        .as("pods with network series")
        .isEqualTo(runner.pods.size());
    assertThat(countLines(page, "container_memory_working_set_bytes{"))
        .as("containers with memory series")
        .isEqualTo(runner.pods.stream().mapToLong(pod -> pod.containers().size()).sum());
    return millis;
  }

  private static long countLines(String page, String prefix) {
    return page.lines().filter(line -> line.startsWith(prefix)).count();
  }
}

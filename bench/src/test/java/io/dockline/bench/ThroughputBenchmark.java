package io.dockline.bench;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.Node;
import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/** One round of the throughput measurements: exec output, port forwarding and logs. */
final class ThroughputBenchmark {
  private static final long TRANSFER_BYTES = 512 << 20;
  private static final int CONNECTION_COUNT = 40;
  private static final int LINE_COUNT = 500_000;
  private static final String LINE = "x".repeat(99);
  private static final String LAST_LINE = "finished";
  private static final byte[] BUFFER = new byte[256 << 10];

  private ThroughputBenchmark() {}

  static void measureExecOutput(BenchmarkRunner runner) throws IOException, InterruptedException {
    String metric = "512 MiB out of an exec";
    PodWorkload.StartedPod pod = runner.workload.startPod(ContainerSpec.sleeper("app"));
    String id = pod.getFirstContainer().id();
    List<String> command =
        List.of("dd", "if=/dev/zero", "bs=1048576", "count=" + (TRANSFER_BYTES >> 20));
    List<String> exec = new ArrayList<>(runner.buildCrictlCommand("exec", id));
    exec.addAll(command);
    long startNanos = System.nanoTime();
    Process crictl = startProcess(exec);
    assertThat(drainStream(crictl.getInputStream(), Long.MAX_VALUE)).isEqualTo(TRANSFER_BYTES);
    assertThat(crictl.waitFor()).isZero();
    runner.recordSample(metric, BenchmarkRunner.getMillisSince(startNanos));
    runner.recordBaseline(metric, () -> DockerBaseline.execCommand(id, command, TRANSFER_BYTES));
    measureExecInput(runner, id);
    pod.remove();
  }

  private static void measureExecInput(BenchmarkRunner runner, String id)
      throws IOException, InterruptedException {
    long startNanos = System.nanoTime();
    // The exit code verifies the count. dd reads exactly that much, so no EOF has to arrive.
    String script =
        "dd of=/dev/null bs=1048576 count=%d iflag=fullblock 2>&1 | grep -q '^%<d+0 records in'"
            .formatted(TRANSFER_BYTES >> 20);
    Process crictl = startProcess(runner.buildCrictlCommand("exec", "-i", id, "sh", "-c", script));
    try (OutputStream stdin = crictl.getOutputStream()) {
      for (long sentBytes = 0; sentBytes < TRANSFER_BYTES; sentBytes += BUFFER.length) {
        stdin.write(BUFFER);
      }
      stdin.flush();
      assertThat(crictl.waitFor()).isZero();
    }
    runner.recordSample("512 MiB into an exec", BenchmarkRunner.getMillisSince(startNanos));
  }

  static void measurePortForward(BenchmarkRunner runner) throws IOException, InterruptedException {
    PodWorkload.StartedPod pod = runner.workload.startPod(ContainerSpec.sleeper("app"));
    pod.getFirstContainer()
        .runScript(
            "truncate -s "
                + TRANSFER_BYTES
                + " /var/www/large; httpd -p 80 -h /var/www &>/dev/null");
    Process crictl =
        startProcess(runner.buildCrictlCommand("port-forward", pod.getSandboxId(), "0:80"));
    try {
      String firstLine = String.valueOf(crictl.inputReader().readLine());
      assertThat(firstLine).startsWith("Forwarding from 127.0.0.1:");
      int port = Integer.parseInt(firstLine.replaceFirst(".*:(\\d+) .*", "$1"));
      for (int i = 0; i < CONNECTION_COUNT; i++) {
        runner.recordSample(
            "Port-forward, a new connection", timeDownload(port, "/", Http.INDEX_PAGE.length()));
        // A server may still be closing the previous connection.
        Thread.sleep(5);
      }
      runner.recordSample("Port-forward, 512 MiB", timeDownload(port, "/large", TRANSFER_BYTES));
    } finally {
      crictl.destroyForcibly().waitFor();
    }
    pod.remove();
  }

  /** Measures from the StartContainer call until the last line is in the CRI log file. */
  static void measureLogs(BenchmarkRunner runner) throws IOException, InterruptedException {
    String script =
        "yes %s | head -n %d; echo %s; exec sleep 600".formatted(LINE, LINE_COUNT, LAST_LINE);
    PodWorkload.StartedPod pod = runner.workload.startPod(ContainerSpec.shell("app", script));
    long startNanos = System.nanoTime();
    Path log = Path.of(pod.pod().config().getLogDirectory(), "app/0.log");
    while (!readTail(log).contains(LAST_LINE)) {
      assertThat(BenchmarkRunner.getMillisSince(startNanos))
          .as("milliseconds until the last log line")
          .isLessThan(120_000);
      Thread.sleep(5);
    }
    double millis =
        BenchmarkRunner.getMillisSince(startNanos) + pod.millisByRpc().get("StartContainer");
    try (Stream<String> lines = Files.lines(log)) {
      assertThat(lines.filter(line -> line.contains(LINE)).count()).isEqualTo(LINE_COUNT);
    }
    runner.recordSample("500,000 log lines on disk", millis);
    pod.remove();
    Files.deleteIfExists(log);
  }

  private static String readTail(Path file) throws IOException {
    if (!Files.exists(file)) {
      return "";
    }
    try (InputStream in = Files.newInputStream(file)) {
      in.skipNBytes(Math.max(0, Files.size(file) - 128));
      return new String(in.readNBytes(128), UTF_8);
    }
  }

  private static double timeDownload(int port, String path, long expectedBytes) throws IOException {
    long startNanos = System.nanoTime();
    try (Socket socket = new Socket("127.0.0.1", port)) {
      socket.setSoTimeout(60_000);
      socket.getOutputStream().write(("GET " + path + " HTTP/1.0\r\n\r\n").getBytes(UTF_8));
      InputStream in = new BufferedInputStream(socket.getInputStream());
      StringBuilder headers = new StringBuilder();
      while (headers.indexOf("\r\n\r\n") < 0) {
        headers.appendCodePoint(in.read());
      }
      long received = drainStream(in, expectedBytes);
      double millis = BenchmarkRunner.getMillisSince(startNanos);
      assertThat(headers).contains(" 200 ");
      assertThat(received).isEqualTo(expectedBytes);
      return millis;
    }
  }

  private static long drainStream(InputStream in, long limitBytes) throws IOException {
    long total = 0;
    for (int read = 0; read >= 0; read = total < limitBytes ? in.read(BUFFER) : -1) {
      total += read;
    }
    return total;
  }

  private static Process startProcess(List<String> command) throws IOException {
    return new ProcessBuilder(command)
        .redirectError(
            ProcessBuilder.Redirect.appendTo(Node.getDirectory().resolve("crictl.log").toFile()))
        .start();
  }
}

package io.dockline.test.logs;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.Node.await;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.Shell;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A dockerd whose log driver sends output to a syslog collector. */
@Tag("latest")
class RemoteLogDriverIT extends NodeTest {
  private static final String MARKER = "line-";

  private final AtomicInteger collectedLineCount = new AtomicInteger();
  private final ExecutorService threads = Executors.newVirtualThreadPerTaskExecutor();
  private ServerSocket collector;

  @BeforeEach
  void startCollector() throws IOException {
    collector = new ServerSocket(0, 0, InetAddress.getByName("127.0.0.1"));
    threads.submit(
        () -> {
          while (true) {
            Socket connection = collector.accept();
            threads.submit(() -> countLines(connection));
          }
        });
  }

  @AfterEach
  void stopCollector() throws IOException {
    threads.shutdownNow();
    collector.close();
  }

  @AfterAll
  static void restoreEngine() {
    Docker.stopDaemon();
    Docker.startDaemon();
  }

  @Test
  void collectorAndCriLogAreCompleteAfterServerRestartAndCacheRotation() {
    restartDocker("--log-opt=cache-disabled=true");
    // 24 MB, so that Docker rotates and compresses its cache.
    int lineCount = 1500;
    String script =
        """
        echo line-0; until [ -e /continue ]; do sleep 0.1; done
        awk 'BEGIN { for (i = 1; i < %d; i++) printf "line-%%d%%16000s\\n", i, "" }'
        sleep 86400
        """
            .formatted(lineCount);
    PodContainer app =
        cri.runPod("syslog").startContainer(shell("app", script)).awaitOutput("line-0");
    Path compressed = Path.of("/var/lib/docker/containers", app.id(), "container-cached.log.1.gz");

    server.kill();
    Shell.run("touch", "/proc/" + Docker.getContainerPid(app.id()) + "/root/continue");
    await().until(collectedLineCount::get, count -> count == lineCount);
    await()
        .until(
            () ->
                Files.exists(compressed)
                    && !Files.exists(compressed.resolveSibling("container-cached.log.1")));
    server.start();
    app.stop(0);

    assertThat(app.readStdout().lines().map(String::strip))
        .containsExactlyElementsOf(
            IntStream.range(0, lineCount).mapToObj(i -> MARKER + i).toList());
    assertThat(Docker.inspectContainer(app.id()).at("/HostConfig/LogConfig/Config/mode").asText())
        .isEqualTo("blocking");
    assertThat(Docker.listContainerIds())
        .as("the pod's containers, and no probe")
        .hasSize(Node.hasWrapper() ? 1 : 2);
  }

  @Test
  void nonBlockingModeIsInherited() {
    restartDocker("--log-opt=mode=non-blocking --log-opt=max-buffer-size=4m");

    assertThat(cri.runPod("syslog").runAndGetStdout(shell("app", "echo line-0")))
        .isEqualTo("line-0\n");
    await().until(collectedLineCount::get, count -> count == 1);
  }

  private void restartDocker(String logOptions) {
    Docker.stopDaemon();
    Docker.startDaemon(
        "--log-driver=syslog",
        "--log-opt=syslog-address=tcp://127.0.0.1:" + collector.getLocalPort(),
        logOptions);
    server.restart();
  }

  private void countLines(Socket connection) {
    try (BufferedReader reader =
        new BufferedReader(new InputStreamReader(connection.getInputStream(), UTF_8))) {
      reader
          .lines()
          .filter(line -> line.contains(MARKER))
          .forEach(_ -> collectedLineCount.incrementAndGet());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}

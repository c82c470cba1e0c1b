package io.dockline.test.stream;

import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.stream.StreamClient.Transport.SPDY;
import static io.dockline.test.stream.StreamClient.Transport.WEBSOCKET;
import static io.dockline.test.stream.StreamClient.createExecUrl;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static io.grpc.Status.Code.NOT_FOUND;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.streaming.client.WebSocketClient;
import io.dockline.test.fixture.ConcurrentTest;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.PodContainer;
import java.util.List;
import org.junit.jupiter.api.Tag;

@Tag("socket")
class ExecIT extends SharedPodTest {
  @ConcurrentTest
  void execReturnsAbsoluteLoopbackUrlInBothApiVersions() {
    for (CriClient.ApiVersion api : CriClient.ApiVersion.values()) {
      String url = createExecUrl(app.withClient(cri.withApiVersion(api)), "o", "echo", "hi");

      assertThat(url).matches("http://127\\.0\\.0\\.1:\\d+/exec/[\\w-]{24}");
      assertThat(SPDY.connect(url, "o").awaitOutput("hi\n").awaitExitCode()).isZero();
    }
  }

  @ConcurrentTest
  void execWithInvalidRequestNamesField() {
    assertFailsWith(
        INVALID_ARGUMENT, () -> createExecUrl(app, "", "true"), "stdin, stdout, stderr");
    assertFailsWith(INVALID_ARGUMENT, () -> createExecUrl(app, "oet", "true"), "stderr", "tty");
    assertFailsWith(INVALID_ARGUMENT, () -> createExecUrl(app, "o"), "cmd");
    assertFailsWith(
        INVALID_ARGUMENT, () -> createExecUrl(cri.getContainer(""), "o", "true"), "container_id");
    assertFailsWith(NOT_FOUND, () -> createExecUrl(cri.getContainer("f".repeat(64)), "o", "true"));
  }

  @ConcurrentTest
  void execWithoutTtyRelaysEachStreamCombination() {
    for (StreamClient.Transport transport : StreamClient.Transport.values()) {
      for (String streams : List.of("i", "o", "e", "io", "ie", "oe", "ioe")) {
        StreamClient exec =
            transport.exec(app, streams, "in=$(cat); echo o$in; echo e$in >&2; exit 4${#in}");
        String input = streams.contains("i") ? "abc" : "";
        if (streams.contains("i")) {
          exec.writeStdin(input).closeStdin();
        }

        assertThat(exec.awaitExitCode())
            .as("%s %s", transport, streams)
            .isEqualTo(40 + input.length());
        assertThat(exec.getStdout()).isEqualTo(streams.contains("o") ? "o" + input + "\n" : "");
        assertThat(exec.getStderr()).isEqualTo(streams.contains("e") ? "e" + input + "\n" : "");
      }
    }
  }

  @ConcurrentTest
  void execWithEmptyBase64StdinMessageIgnoresIt() {
    String url = createExecUrl(app, "io", "head", "-c2");
    try (WebSocketClient client = new WebSocketClient(url, "v4.base64.channel.k8s.io")) {
      client.sendMessage(0, new byte[] {'a'});
      for (String emptyMessage : List.of("0", "0\n", "0\r\n")) {
        client.socket.sendText(emptyMessage, true).join();
      }
      client.sendMessage(0, new byte[] {'b'});

      await().until(client.closeCode::isDone);
      assertThat(client.getText(1)).isEqualTo("ab");
      assertThat(client.getText(3)).contains("Success");
    }
  }

  @ConcurrentTest
  void execWithTtyRelaysEachStreamCombination() {
    for (StreamClient.Transport transport : StreamClient.Transport.values()) {
      for (String streams : List.of("it", "ot", "iot")) {
        boolean input = streams.contains("i");
        String script = "test -t 0 && echo terminal >&2; " + (input ? "exit $(cat)" : "exit 7");
        StreamClient exec = transport.exec(app, streams, script);
        if (input) {
          exec.writeStdin("7").closeStdin();
        }

        assertThat(exec.awaitExitCode()).as("%s %s", transport, streams).isEqualTo(7);
        assertThat(exec.getStdout().contains("terminal\r\n")).isEqualTo(streams.contains("o"));
      }
    }
  }

  @ConcurrentTest
  void execWithTtyAppliesInitialAndLaterSizes() {
    for (StreamClient.Transport transport : StreamClient.Transport.values()) {
      String script = "stty size; until [ \"$(stty size)\" = '50 90' ]; do sleep 0.05; done";
      StreamClient exec = transport.exec(app, "iot", script).resizeTerminal(120, 40);

      assertThat(exec.awaitOutput("\n").getStdout().strip()).isEqualTo("40 120");
      assertThat(exec.resizeTerminal(90, 50).awaitExitCode()).isZero();
    }
  }

  @ConcurrentTest
  void execWithTtyRelaysDockerDetachKeysAsData() {
    String script = "stty raw -echo; echo ready; for n in 1 2 3 4; do head -c1 | od -An -tx1; done";
    StreamClient exec = SPDY.exec(app, "iot", script).resizeTerminal(80, 24).awaitOutput("ready");

    exec.writeStdin("\u0010").awaitOutput("10").writeStdin("\u0011").awaitOutput("11");
    exec.writeStdin("\u001e").awaitOutput("1e");

    assertThat(exec.writeStdin("z").awaitOutput("7a").awaitExitCode()).isZero();
  }

  @ConcurrentTest
  void execWithTtyIsInterruptedByCtrlC() {
    StreamClient exec = SPDY.exec(app, "iot", "echo ready; exec cat").awaitOutput("ready");

    assertThat(exec.writeStdin("\u0003").awaitExitCode()).isEqualTo(130);
  }

  @ConcurrentTest
  void execOfMissingProgramReturnsErrorWithoutOutput() {
    for (String streams : List.of("oe", "iot")) {
      StreamClient exec = WEBSOCKET.connect(createExecUrl(app, streams, "/no/such"), streams);

      JsonNode status = exec.awaitStatus();
      assertThat(status.path("reason").asText()).isEqualTo("InternalError");
      assertThat(status.path("message").asText()).contains("/no/such");
      assertThat(exec.getStdout() + exec.getStderr()).isEmpty();
    }
  }

  @ConcurrentTest
  void execWithUnreadStdinReturnsOutputAndExitCode() {
    StreamClient exec =
        SPDY.exec(app, "ioe", "head -c3; exit 5").writeStdin("abc").writeStdin(new byte[16 << 20]);

    assertThat(exec.awaitExitCode()).isEqualTo(5);
    assertThat(exec.getStdout()).isEqualTo("abc");
  }

  @ConcurrentTest
  void execWithSlowClientBlocksProcessAndLosesNoOutput() {
    String script = "seq 1 2000000; head -c 30000000 /dev/zero >&2; touch /tmp/written";
    StreamClient.Spdy exec =
        new StreamClient.Spdy(createExecUrl(app, "oe", "sh", "-c", script), "oe");
    await().during(ofSeconds(2)).until(() -> findProcesses("sh -c seq 1 2000000.*").size() == 1);
    assertThat(app.runScript("ls /tmp")).doesNotContain("written");

    assertThat(exec.startReading().awaitExitCode()).isZero();
    assertThat(exec.getStdout().equals(Payloads.getSeqOutput(2_000_000))).isTrue();
    assertThat(exec.getStderr().length()).isEqualTo(30_000_000);
  }

  /** The wait for a background child's output ends two seconds after the exit. */
  @ConcurrentTest
  void execWithStalledClientRetainsOutputAfterExit() {
    // Writes until the pipes are full, then reports how many blocks it wrote.
    String script =
        """
        dd if=/dev/zero bs=4096 2>/tmp/count &
        until sleep 1; grep -q '^SigCgt.*200$' /proc/$!/status; do :; done
        kill -USR1 $!; until grep -q out /tmp/count; do sleep 0.1; done; kill $!""";
    StreamClient.Spdy exec =
        new StreamClient.Spdy(createExecUrl(app, "o", "sh", "-c", script), "o");
    await().until(() -> app.execSync(0, "test", "-s", "/tmp/count").getExitCode() == 0);
    await().during(ofSeconds(3)).until(() -> findProcesses("dd if=/dev/zero bs=4096").isEmpty());

    assertThat(exec.startReading().awaitExitCode()).isZero();
    int blocks = Integer.parseInt(app.runScript("sed -n 's/+.*records out//p' /tmp/count").strip());
    assertThat(exec.getStdout().length()).isGreaterThanOrEqualTo(blocks * 4096).isPositive();
  }

  @ConcurrentTest
  @Tag("vm")
  void ttyExecAfterDisconnectReceivesSighup() {
    String script = "trap 'echo hup >/tmp/hup; exit' HUP; echo ready; sleep 5001";
    WEBSOCKET.exec(app, "iot", script).awaitOutput("ready").close();

    await().untilAsserted(() -> assertThat(findProcesses(".*sleep 5001")).isEmpty());
    assertThat(app.runScript("cat /tmp/hup")).isEqualTo("hup\n");
  }

  @ConcurrentTest
  void ttyExecThatIgnoresSighupIsKilled() {
    SPDY.exec(app, "ot", "trap '' HUP; echo ready; exec sleep 5002").awaitOutput("ready").close();

    await().untilAsserted(() -> assertThat(findProcesses(".*sleep 5002")).isEmpty());
  }

  @ConcurrentTest
  void execWithoutTtyAfterDisconnectReadsEofAndKeepsWriting() {
    String script = "echo ready; cat; head -c 5000000 /dev/zero && touch /tmp/detached";
    SPDY.exec(app, "io", script).awaitOutput("ready").close();

    await().untilAsserted(() -> assertThat(app.runScript("ls /tmp")).contains("detached"));
  }

  @ConcurrentTest
  void execWithBackgroundWriterEndsAfterExit() {
    String script = "while echo more; do sleep 0.01; done & exit 6";

    assertThat(SPDY.exec(app, "o", script).awaitExitCode()).isEqualTo(6);
  }

  @ConcurrentTest
  void execInStoppedContainerNeverReportsSuccess() {
    PodContainer container = pod.startContainer(sleeper("stopped"));
    String unusedUrl = createExecUrl(container, "o", "true");
    StreamClient exec = SPDY.exec(container, "o", "echo ready; sleep 5003").awaitOutput("ready");

    container.stop(0);

    assertThat(exec.awaitExitCode()).isEqualTo(137);
    assertThat(SPDY.connect(unusedUrl, "o").awaitStatus().path("message").asText())
        .contains("not running");
  }
}

package io.dockline.test.stream;

import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertAll;

import io.dockline.test.fixture.Cluster;
import io.dockline.test.fixture.ClusterTest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

class KubectlIT extends ClusterTest {
  private static final String KUBECTL = String.join(" ", Cluster.buildKubectlCommand());

  private final Path workingDirectory = Node.createTempDirectory("kubectl");

  /** One test, because the pod takes longer to start than any of these takes to run. */
  @Test
  @Tag("kubelet")
  void kubectlExecAttachCpAndPortForwardSucceed() {
    startPod("streams");

    assertAll(
        Stream.<Runnable>of(
                this::assertExecRelays64MiBBothWays,
                this::assertExecReturnsExitCode,
                this::assertExecSetsTerminalSize,
                this::assertExecWaitsForSlowReader,
                this::assertAttachRelaysStdin,
                this::assertCpCopiesBothWays,
                this::assertPortForwardRelaysConnections)
            .map(check -> runInBackground(check))
            .toList()
            .stream()
            .<Executable>map(running -> running::join));
  }

  @Test
  @Tag("kubelet-latest")
  void kubectlDebugListsTargetProcesses() {
    startPod("target");

    String output =
        runScript(
            "echo 'ps; exit' | kubectl debug target -i --profile=general --target=app --image="
                + ContainerSpec.BUSYBOX_IMAGE
                + " -- sh");

    assertThat(output).contains("httpd -p 127.0.0.1:80");
  }

  private void startPod(String name) {
    applyPod(
        name,
        """
        containers:
        - name: app
          image: IMAGE
          stdin: true
          command: [sh, -c, 'httpd -p 127.0.0.1:80 -h /var/www; while read a; do echo got $a; done']
        """);
    cluster.awaitReady(name);
  }

  private String runScript(String script) {
    return Shell.runBash(
        "cd " + workingDirectory + "; " + script.replace("kubectl ", KUBECTL + " "));
  }

  private void assertExecRelays64MiBBothWays() {
    byte[] bytes = Payloads.createRandomBytes(64 << 20);
    callUnchecked(() -> Files.write(workingDirectory.resolve("large"), bytes));

    assertThat(runScript("kubectl exec -i streams -- cat <large | md5sum"))
        .startsWith(Payloads.computeMd5(bytes, 1));
  }

  private void assertExecReturnsExitCode() {
    Shell.Result result =
        Shell.tryRun(
            "",
            Cluster.buildKubectlCommand(
                "exec", "streams", "--", "sh", "-c", "echo o; echo e >&2; exit 42"));

    assertThat(result.exitCode()).isEqualTo(42);
    assertThat(result.stdout()).isEqualTo("o\n");
    assertThat(result.stderr()).startsWith("e\n");
  }

  private void assertExecSetsTerminalSize() {
    // The pipe keeps script's input open: it would forward EOF as Ctrl-D.
    String inTerminal = "stty rows 40 cols 120; kubectl exec -it streams -- stty size";

    assertThat(runScript("mkfifo keys; script -qec '" + inTerminal + "' /dev/null <>keys"))
        .contains("40 120");
  }

  /**
   * The command outlives the read. Otherwise the API server can close its socket with output still
   * queued, and kubectl's next ping then resets that connection.
   */
  private void assertExecWaitsForSlowReader() {
    byte[] expected = Payloads.getSeqOutput(2_000_000).getBytes(UTF_8);
    String script =
        """
        kubectl exec streams -- sh -c 'seq 1 2000000; until test -e /tmp/read; do sleep 0.1; done' |
          { sleep 5; head -c %d | md5sum; kubectl exec streams -- touch /tmp/read; }
        """;

    assertThat(runScript(script.formatted(expected.length)))
        .startsWith(Payloads.computeMd5(expected, 1));
  }

  private void assertAttachRelaysStdin() {
    assertThat(runScript("echo hello | kubectl attach -i streams")).isEqualTo("got hello\n");
  }

  private void assertCpCopiesBothWays() {
    byte[] bytes = Payloads.createRandomBytes(3 << 20);
    callUnchecked(() -> Files.write(workingDirectory.resolve("up"), bytes));

    runScript("kubectl cp up streams:/tmp/copy; kubectl cp streams:/tmp/copy down");

    assertThat(workingDirectory.resolve("down")).hasBinaryContent(bytes);
  }

  private void assertPortForwardRelaysConnections() {
    String checksum =
        cluster.execInPod("streams", "head -c 33554432 /dev/urandom | tee /var/www/big | md5sum");
    Process forward =
        callUnchecked(
            new ProcessBuilder(
                        Cluster.buildKubectlCommand(
                            "port-forward", "--address=127.0.0.1", "streams", ":80"))
                    .redirectErrorStream(true)
                ::start);
    try {
      String line = callUnchecked(forward.inputReader()::readLine);
      int port = Integer.parseInt(line.replaceFirst(".*:(\\d+) -> 80", "$1"));
      List<Socket> openSockets =
          Stream.generate(() -> callUnchecked(() -> new Socket("127.0.0.1", port)))
              .limit(20)
              .toList();

      assertThat(runScript("curl -sf --noproxy '*' http://127.0.0.1:" + port + "/big | md5sum"))
          .isEqualTo(checksum);
      assertThat(openSockets)
          .allSatisfy(socket -> assertThat(fetchPage(socket)).endsWith("hello\n"));
    } finally {
      forward.destroy();
    }
  }

  private static String fetchPage(Socket socket) throws IOException {
    try (socket) {
      socket.setSoTimeout(60_000);
      socket.getOutputStream().write(PortForwardIT.GET.getBytes(UTF_8));
      return new String(socket.getInputStream().readAllBytes(), UTF_8);
    }
  }
}

package io.dockline.test.packaging;

import static io.dockline.test.fixture.Node.await;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Socket activation and sd_notify, on a node without systemd. {@link DebianIT} uses systemd. */
@Tag("latest")
class SocketActivationIT {
  // Java cannot pass a file descriptor to a child. Perl keeps those up to $^F open across exec.
  private static final String ACTIVATION_SCRIPT =
      """
      use Socket;
      $^F = 3;
      socket(S, AF_UNIX, SOCK_STREAM, 0) && bind(S, sockaddr_un(shift)) && listen(S, 16) or die $!;
      fileno(S) == 3 or die "not descriptor 3";
      @ENV{LISTEN_PID, LISTEN_FDS} = ($$, 1);
      exec @ARGV;
      """;

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void serverWithInheritedSocketServesAndNotifiesReadyAndStopping(boolean abstractAddress)
      throws Exception {
    Server.getInstance().kill();
    Path directory = Node.createTempDirectory("systemd");
    Path socket = directory.resolve("cri");
    String notifySocket = directory.resolve("notify").toString();
    Path notifications = directory.resolve("notifications");
    Process receiver =
        new ProcessBuilder(
                "socat",
                "-u",
                (abstractAddress ? "ABSTRACT" : "UNIX") + "-RECV:" + notifySocket,
                "-")
            .redirectOutput(notifications.toFile())
            .start();
    await().until(() -> Files.readString(Path.of("/proc/net/unix")).contains(notifySocket));
    ProcessBuilder builder =
        new ProcessBuilder(
                "perl",
                "-e",
                ACTIVATION_SCRIPT,
                socket.toString(),
                Server.getExecutable(),
                "--container-runtime-endpoint",
                "fd://")
            .redirectErrorStream(true)
            .redirectOutput(Node.getDirectory().resolve("activated.log").toFile());
    builder.environment().put("NOTIFY_SOCKET", (abstractAddress ? "@" : "") + notifySocket);
    Process server = builder.start();
    try (CriClient cri = CriClient.connect(socket)) {
      await().untilAsserted(() -> assertThat(notifications).content().contains("READY=1"));
      Pod pod = cri.runPod("activated");
      assertThat(pod.getIp()).startsWith("10.88.");
      pod.stop().remove();
      assertThat(notifications).content().doesNotContain("STOPPING=1");

      server.destroy();

      await().until(() -> !server.isAlive());
      await().untilAsserted(() -> assertThat(notifications).content().contains("STOPPING=1"));
      assertThat(server.exitValue()).isIn(0, 143);
      assertThat(socket).as("the socket file, which systemd owns").exists();
    } finally {
      server.destroyForcibly().waitFor();
      receiver.destroy();
    }
  }

  @Test
  void fdEndpointWithoutInheritedSocketFailsWithError() {
    Server.getInstance().kill();

    Shell.Result result =
        Shell.tryRun(Server.getExecutable(), "--container-runtime-endpoint", "fd://");

    assertThat(result.exitCode()).isNotZero();
    assertThat(result.stderr()).contains("fd://");
  }
}

package io.dockline.test.conformance;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Pods on a dockerd whose options change the defaults of containers. */
@Tag("latest")
class DaemonConfigIT extends NodeTest {
  private static final String PRINT_NO_NEW_PRIVS =
      "awk '/^NoNewPrivs/ { print $2 }' /proc/self/status";

  @AfterAll
  static void restoreEngine() {
    Docker.stopDaemon();
    Docker.startDaemon();
  }

  @Test
  void createContainerWithNonBlockingLocalLogDriverWritesLog() {
    restartDocker(
        "--log-driver=local", "--log-opt=mode=non-blocking", "--log-opt=max-buffer-size=4m");

    assertThat(cri.runPod("local").runAndGetStdout(shell("app", "echo logged")))
        .isEqualTo("logged\n");
  }

  @Test
  void podSpecOverridesDaemonDefaultsAndInheritsTheOthers() {
    restartDocker(
        "--no-new-privileges",
        "--init",
        "--default-ipc-mode=private",
        "--default-shm-size=32m",
        "--default-ulimit=nofile=777:888",
        "--dns=127.0.0.53");
    Pod pod =
        cri.runPod(
            PodSpec.named("defaults").with(c -> c.getDnsConfigBuilder().addServers("127.0.0.9")));
    String script =
        "; echo $$; ulimit -n; cat /etc/resolv.conf; grep ' /dev/shm ' /proc/mounts | grep -o 'size=[0-9]*k'";

    assertThat(pod.runAndGetStdout(shell("app", PRINT_NO_NEW_PRIVS + script)))
        .isEqualTo("0\n1\n777\nnameserver 127.0.0.9\nsize=32768k\n");
    assertThat(
            pod.runAndGetStdout(
                shell("restricted", PRINT_NO_NEW_PRIVS).security(s -> s.setNoNewPrivs(true))))
        .isEqualTo("1\n");
  }

  @Test
  void podsWithUsernsRemapRunInHostUserNamespace() throws IOException {
    Path ranges =
        Files.writeString(
            Node.createTempDirectory("userns").resolve("ranges"), "daemon:200000:65536\n");
    Shell.runBash("for f in /etc/subuid /etc/subgid; do mount --bind " + ranges + " $f; done");
    try {
      restartDocker("--userns-remap=daemon");
      String expected = Files.readSymbolicLink(Path.of("/proc/self/ns/user")) + "\n";

      for (PodSpec spec : List.of(PodSpec.named("host").hostNetwork(), PodSpec.named("plain"))) {
        assertThat(cri.runPod(spec).runAndGetStdout(shell("app", "readlink /proc/self/ns/user")))
            .isEqualTo(expected);
      }
    } finally {
      Shell.run("umount", "/etc/subuid", "/etc/subgid");
    }
  }

  @Test
  void dockerdShutdownWaitsForPodGracePeriod() {
    // Docker's default timeout is 10 s.
    PodContainer app =
        cri.runPod("grace")
            .startContainer(
                shell("app", "trap 'sleep 11; exit 0' TERM; echo started; sleep 86400 & wait")
                    .with(c -> c.putAnnotations("io.kubernetes.pod.terminationGracePeriod", "120")))
            .awaitOutput("started");

    Docker.stopDaemon();
    Docker.startDaemon();

    assertThat(app.awaitExit().getExitCode()).isZero();
  }

  private void restartDocker(String... flags) {
    Docker.stopDaemon();
    Docker.startDaemon(flags);
    server.restart();
  }
}

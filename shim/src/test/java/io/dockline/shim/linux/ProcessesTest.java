package io.dockline.shim.linux;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.dockline.shim.util.Deadline;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ProcessesTest {
  private static final String CONTAINER_ID = "0123456789abcdef".repeat(4);

  /** A substring of every {@code /proc/PID/cgroup}, so that any process matches it. */
  private static final String ANY_CGROUP = ":/";

  private Process parent;
  private ProcessHandle child;
  private int childPid;

  /** Starts a process whose parent has the arguments of a containerd shim and never reaps it. */
  @BeforeEach
  void startChild() throws IOException {
    startChild(Path.of("/"));
  }

  private void startChild(Path workingDirectory) throws IOException {
    String script = "sleep 600 & echo $!; kill -STOP $$";
    parent =
        new ProcessBuilder("sh", "-c", script, "containerd-shim", "-id", CONTAINER_ID)
            .directory(workingDirectory.toFile())
            .start();
    childPid = Integer.parseInt(parent.inputReader().readLine());
    child = ProcessHandle.of(childPid).orElseThrow();
    // Until it has stopped, the shell would reap a child that exits.
    Path status = Processes.getProcDirectory((int) parent.pid()).resolve("status");
    await()
        .pollInterval(Duration.ofMillis(2))
        .until(() -> Files.readString(status).contains("T (stopped)"));
  }

  @AfterEach
  void killProcesses() {
    child.destroyForcibly();
    parent.destroyForcibly();
  }

  @Test
  void isAliveMatchesByCgroupOrByShimArguments() {
    assertThat(Processes.isAlive(childPid, ANY_CGROUP)).isTrue();
    assertThat(Processes.isAlive(childPid, CONTAINER_ID)).isTrue();
  }

  @Test
  void isAliveMatchesLaterContainerOfSharedShimByItsBundle(@TempDir Path bundles)
      throws IOException {
    String laterId = "e".repeat(64);
    killProcesses();
    startChild(Files.createDirectory(bundles.resolve(CONTAINER_ID)));
    Files.delete(bundles.resolve(CONTAINER_ID));
    assertThat(Processes.isAlive(childPid, laterId)).isFalse();

    Files.writeString(
        Files.createDirectory(bundles.resolve(laterId)).resolve("init.pid"), "" + childPid);

    assertThat(Processes.isAlive(childPid, laterId)).isTrue();
  }

  @Test
  void isAliveWithReusedPidReturnsFalse() {
    assertThat(Processes.isAlive(childPid, "f".repeat(64))).isFalse();
  }

  @Test
  void isAliveWithZombieReturnsFalse() {
    child.destroyForcibly();

    assertThat(
            Deadline.after(Duration.ofSeconds(30))
                .waitUntil(() -> !Processes.isAlive(childPid, ANY_CGROUP), Duration.ofMillis(5)))
        .isTrue();
    assertThat(Processes.getProcDirectory(childPid)).as("the zombie's procfs entry").exists();
  }

  @Test
  void isAliveWithReapedProcessReturnsFalse() throws InterruptedException {
    parent.destroyForcibly().waitFor();

    assertThat(Processes.isAlive((int) parent.pid(), ANY_CGROUP)).isFalse();
  }
}

package io.dockline.test.stream;

import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.Node.await;
import static java.time.Duration.ofMinutes;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ExecSyncResponse;
import io.dockline.streaming.client.RawHttpConnection;
import io.dockline.streaming.client.SpdyClient;
import io.dockline.streaming.client.SpdyClient.StreamPair;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** ExecSync and streams on a server that is short of memory, file descriptors or disk space. */
@Tag("fault")
class ResourceLimitsIT extends NodeTest {
  private static final Path CGROUP_ROOT = Path.of("/sys/fs/cgroup");

  /** Creates a memory cgroup below the node's own, which is removed with the node. */
  private static Path createMemoryCgroup(long limitBytes) throws IOException {
    boolean isV2 = Files.exists(CGROUP_ROOT.resolve("cgroup.controllers"));
    Path hierarchy = isV2 ? CGROUP_ROOT : CGROUP_ROOT.resolve("memory");
    Path cgroup =
        Files.createDirectories(Path.of(hierarchy + Node.getCgroupParent("limited-server")));
    if (isV2) {
      Files.writeString(cgroup.resolveSibling("cgroup.subtree_control"), "+memory");
    }
    Files.writeString(
        cgroup.resolve(isV2 ? "memory.max" : "memory.limit_in_bytes"), Long.toString(limitBytes));
    return cgroup;
  }

  /**
   * Replaces the shared server with one that runs after {@code setupScript}, because a process
   * reads its limits at startup. Closing the result kills that server.
   */
  private AutoCloseable restartServerAfter(String setupScript) throws IOException {
    server.kill();
    Process process =
        new ProcessBuilder("sh", "-c", setupScript + " && exec \"$0\"", Server.getExecutable())
            .redirectErrorStream(true)
            .redirectOutput(
                Redirect.appendTo(Node.getDirectory().resolve("limited-dockline.log").toFile()))
            .start();
    await().until(cri::isConnected);
    return () -> {
      process.destroyForcibly().waitFor();
      await().until(() -> !cri.isConnected());
    };
  }

  @Test
  void twentyLargeExecSyncsUnderMinimumMemoryLimitSucceed() throws Exception {
    PodContainer app =
        cri.runPod("limited")
            .startContainer(sleeper("app"))
            .withClient(cri.withDeadline(ofMinutes(10)));
    Path cgroup = createMemoryCgroup(256 << 20);
    try (AutoCloseable _ = restartServerAfter("echo $$ >'%s/cgroup.procs'".formatted(cgroup))) {
      List<CompletableFuture<Integer>> stdoutSizes =
          Stream.generate(() -> runInBackground(() -> printZeros(app, 200).getStdout().size()))
              .limit(20)
              .toList();

      assertThat(stdoutSizes).allSatisfy(size -> assertThat(size.join()).isGreaterThan(16_700_000));
    }
  }

  @Test
  void streamingConnectionsUnderLowDescriptorLimitLeaveDescriptorsForRpcs() throws Exception {
    Pod pod = cri.runPod("limited");
    PodContainer app = pod.startContainer(sleeper("app"));
    PortForwardIT.startServerContainer(pod, "web", "httpd -p 127.0.0.1:80 -h /var/www");
    List<RawHttpConnection> idleConnections = new ArrayList<>();
    try (AutoCloseable _ = restartServerAfter("ulimit -n 256");
        SpdyClient client = PortForwardIT.connect(pod, PortForwardIT.SPDY)) {
      String url = PortForwardIT.createUrl(pod);
      for (int i = 0; i < 300; i++) {
        idleConnections.add(new RawHttpConnection(url));
      }
      List<StreamPair> forwarded =
          Stream.generate(() -> client.forwardPort(80)).limit(300).toList();
      await().until(() -> forwarded.stream().filter(pair -> pair.data().reset).count() >= 200);

      assertThat(app.runScript("echo alive")).isEqualTo("alive\n");
      forwarded.forEach(pair -> pair.data().abort());
      PortForwardIT.assertHttpGetSucceeds(client, 80);
    } finally {
      for (RawHttpConnection connection : idleConnections) {
        connection.close();
      }
    }
  }

  @Test
  void execInheritsNoLimitOrUmaskFromServer() throws Exception {
    PodContainer app =
        cri.runPod("limited").startContainer(ProcessSettings.createContainerSpec("app"));

    try (AutoCloseable _ =
        restartServerAfter(
            "ulimit -S -s 4000 && ulimit -S -n 999 && ulimit -S -l 7 && umask 077")) {
      assertThat(ProcessSettings.assertExecsMatchFirstProcess(app)).contains("Umask:\t0022");
    }
  }

  @Test
  void execSyncWithFullStateDirectoryReturnsAllOutput() throws IOException {
    Path stateDirectory = Node.createTempDirectory("full-state");
    Shell.run("mount", "-t", "tmpfs", "-o", "size=1m,mode=700", "tmpfs", stateDirectory.toString());
    server.restartWith("--state-dir=" + stateDirectory);
    Path filler = stateDirectory.resolve("filler");
    try {
      PodContainer app = cri.runPod("full-disk").startContainer(sleeper("app"));
      assertThat(Shell.tryRun("dd", "if=/dev/zero", "of=" + filler).stderr()).contains("No space");

      assertThat(printZeros(app, 1).getStdout().size()).isEqualTo(100_000);
      assertThat(printZeros(app, 160).getStdout().size()).isEqualTo(16_000_000);
    } finally {
      Files.deleteIfExists(filler);
      cri.removeAllPods();
      server.reset();
      Shell.run("umount", stateDirectory.toString());
    }
  }

  /** Prints {@code blockCount} blocks of 100 kB. */
  private static ExecSyncResponse printZeros(PodContainer container, int blockCount) {
    return container.execSync(0, "dd", "if=/dev/zero", "bs=100000", "count=" + blockCount);
  }
}

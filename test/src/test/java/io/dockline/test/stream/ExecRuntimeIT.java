package io.dockline.test.stream;

import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.stream.ProcessSettings.assertExecsMatchFirstProcess;
import static io.dockline.test.stream.ProcessSettings.createContainerSpec;
import static io.dockline.test.stream.SharedPodTest.findProcesses;
import static io.dockline.test.stream.StreamClient.Transport.SPDY;
import static io.grpc.Status.Code.DEADLINE_EXCEEDED;
import static io.grpc.Status.Code.INTERNAL;
import static io.grpc.Status.Code.UNAVAILABLE;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import io.dockline.test.fixture.UserNamespaceChecks;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Exec with other OCI runtimes, and during faults of the runtime, of dockerd and of the server. */
@Tag("fault")
class ExecRuntimeIT extends NodeTest {
  /** Requires its {@code runtimeArgs}, and blocks while a file is named after the container. */
  private static final String GATED_RUNC =
      """
      #!/bin/sh
      [ "$1" = --from-config ] || exit 1
      shift
      for id; do :; done
      while [ -f "${0%/*}/$id" ]; do sleep 0.25; done
      runc "$@"
      """;

  /** Debian 12's crun rejects a spec version above 1.0, and the v2 mount of hybrid cgroups. */
  private static final String CRUN =
      """
      #!/bin/sh
      for argument; do
        [ "$previous" != --bundle ] || sed -i 's/"ociVersion":"[^"]*"/"ociVersion":"1.0.2"/' "$argument/config.json"
        previous=$argument
      done
      exec unshare --mount --propagation=slave sh -c 'umount -q /sys/fs/cgroup/unified; exec crun "$@"' sh "$@"
      """;

  private static Path directory;
  private static String configFlag;

  @BeforeAll
  static void addRuntimes() throws IOException {
    directory = Node.createTempDirectory("runtimes");
    Path gated = Files.writeString(directory.resolve("gated"), GATED_RUNC);
    Path crun = Files.writeString(directory.resolve("crun-any-version"), CRUN);
    Shell.run("chmod", "+x", gated.toString(), crun.toString());
    Path nodeConfig = Path.of("/etc/docker/daemon.json");
    ObjectNode config =
        (ObjectNode) Json.parse(Files.exists(nodeConfig) ? Files.readString(nodeConfig) : "{}");
    ObjectNode runtimes = config.put("live-restore", true).withObjectProperty("runtimes");
    runtimes.putObject("crun").put("path", crun.toString());
    runtimes
        .putObject("gated")
        .put("path", gated.toString())
        .putArray("runtimeArgs")
        .add("--from-config");
    configFlag =
        "--config-file=" + Files.writeString(directory.resolve("daemon.json"), config.toString());
    Docker.stopDaemon();
    Docker.startDaemon(configFlag);
    Server.getInstance().restart();
  }

  @AfterAll
  static void restoreEngine() {
    Docker.stopDaemon();
    Docker.startDaemon();
  }

  @ParameterizedTest
  @ValueSource(strings = {"crun", "gated"})
  void execWithRuntimeHandlerMatchesFirstProcess(String handler) {
    PodContainer app =
        cri.runPod(PodSpec.named("handler").handler(handler))
            .startContainer(createContainerSpec("app"));

    assertExecsMatchFirstProcess(app);
    assertThat(app.execSync(0, "sh", "-c", "exit 3").getExitCode()).isEqualTo(3);
    assertFailsWith(INTERNAL, () -> app.execSync(0, "/no/such"), "/no/such");
    assertFailsWith(
        DEADLINE_EXCEEDED, () -> app.execSync(1, "sh", "-c", "(setsid sleep 6000 &); sleep 6000"));
    assertThat(findProcesses("sleep 6000")).isEmpty();
  }

  @Test
  @Tag("pinned")
  void execInUserNamespaceMatchesFirstProcess() {
    PodContainer app =
        cri.runPod(UserNamespaceChecks.newPodSpec("mapped"))
            .startContainer(
                createContainerSpec("app").security(s -> s.getRunAsUserBuilder().setValue(1234)));

    assertThat(assertExecsMatchFirstProcess(app))
        .anyMatch(line -> line.matches("uid_map: +0 +" + UserNamespaceChecks.HOST_ID + " .*"));
    assertThat(app.runScript("echo reopened >/dev/stdout")).isEqualTo("reopened\n");
  }

  @Test
  void execSucceedsWhileDockerdHangsAndRestarts() {
    PodContainer app = cri.runPod("probed").startContainer(sleeper("app"));
    String attachUrl = StreamClient.createAttachUrl(app, "o");

    Shell.run("kill", "-STOP", Long.toString(Docker.getDaemonPid()));
    assertThat(app.runScript("echo hung")).isEqualTo("hung\n");
    StreamClient session = SPDY.exec(app, "io", "cat").writeStdin("a").awaitOutput("a");

    Docker.stopDaemon();
    assertThat(app.runScript("echo down")).isEqualTo("down\n");
    assertThat(SPDY.connect(attachUrl, "o").awaitStatus().path("message").asText())
        .contains("docker.sock", "check that dockerd is running")
        .doesNotContain("Exception");

    CompletableFuture<Void> restart = runInBackground(() -> Docker.startDaemon(configFlag));
    await().until(() -> app.runScript("echo ok").equals("ok\n") && restart.isDone());
    assertThat(session.writeStdin("b").awaitOutput("ab").closeStdin().awaitExitCode()).isZero();
  }

  @Test
  void execSucceedsOnServerThatStartedWhileDockerdWasDown() {
    PodContainer app = cri.runPod("probed").startContainer(sleeper("app"));
    server.kill();
    Docker.stopDaemon();
    try {
      server.startAndAwaitSocket();

      assertThat(app.runScript("echo probe")).isEqualTo("probe\n");
      assertThat(SPDY.exec(app, "o", "exit 4").awaitExitCode()).isEqualTo(4);
      assertFailsWith(
          UNAVAILABLE,
          () -> cri.getContainer("f".repeat(64)).execSync(0, "true"),
          "check that dockerd is running");
    } finally {
      Docker.startDaemon(configFlag);
    }
  }

  @Test
  void restartAfterCrashKillsExecSyncCommandsAndDeletesTheirFiles() {
    PodContainer app = cri.runPod("crash").startContainer(sleeper("app").env("TOKEN", "s3cr3t"));
    app.runScript("setsid sleep 6001 >/dev/null 2>&1 &");
    SPDY.exec(app, "o", "echo ready; exec sleep 6002").awaitOutput("ready");
    String script = "(env -i setsid sleep 6003 >/dev/null 2>&1 &); exec env -i sleep 6003";
    CompletableFuture<?> probe = runInBackground(() -> app.execSync(600, "sh", "-c", script));
    await().until(() -> findProcesses("sleep 6003").size() == 2);

    server.kill();
    await().until(probe::isCompletedExceptionally);
    assertThat(findExecFiles())
        .isNotEmpty()
        .allSatisfy(file -> assertThat(Path.of(file)).content().doesNotContain("s3cr3t"));
    server.start();

    await().untilAsserted(() -> assertThat(findExecFiles()).isEmpty());
    assertThat(findProcesses("sleep 6003")).isEmpty();
    assertThat(findProcesses("sleep 600[12]")).hasSize(2);
    await().untilAsserted(() -> assertThat(app.runScript("ps -o stat")).doesNotContain("Z"));
  }

  @Test
  void execSyncsOnHungRuntimeTimeOutAndDoNotBlockOtherContainers() throws IOException {
    Pod pod = cri.runPod(PodSpec.named("probed").handler("gated"));
    PodContainer stuck = pod.startContainer(sleeper("stuck"));
    PodContainer other = pod.startContainer(sleeper("other"));
    Path gate = Files.createFile(directory.resolve(stuck.id()));
    List<CompletableFuture<Integer>> backlog;
    try {
      assertFailsWith(DEADLINE_EXCEEDED, () -> stuck.execSync(1, "touch", "/tmp/late"));
      assertThat(findProcesses(".* exec .*" + stuck.id())).isEmpty();
      backlog =
          Stream.generate(() -> runInBackground(() -> stuck.execSync(0, "true").getExitCode()))
              .limit(30)
              .toList();
      await().until(() -> !findProcesses(".* exec .*" + stuck.id()).isEmpty());

      assertThat(other.runScript("echo ran")).isEqualTo("ran\n");
      assertThat(backlog).noneMatch(CompletableFuture::isDone);
    } finally {
      Files.delete(gate);
    }

    assertThat(backlog).allSatisfy(call -> assertThat(call.join()).isZero());
    assertThat(stuck.runScript("ls /tmp")).doesNotContain("late");
    assertThat(findExecFiles()).isEmpty();
  }

  @Test
  void execSyncTimeoutReadsNoFilesOfOtherPodsProcesses() {
    int processCount = 1000;
    PodContainer app = cri.runPod("probed").startContainer(sleeper("app"));
    PodContainer crowd = cri.runPod("crowd").startContainer(sleeper("app"));
    countReadsOfTimeout(app);
    long baselineReadCount = countReadsOfTimeout(app);

    crowd.runScript("for i in $(seq %d); do sleep 6004 >&- 2>&- & done".formatted(processCount));

    assertThat(countReadsOfTimeout(app)).isLessThan(baselineReadCount + processCount / 2);
    assertThat(findProcesses("sleep 6004")).hasSize(processCount);
  }

  /** Returns the read system calls of the server and of the children that it has reaped. */
  private long countReadsOfTimeout(PodContainer container) {
    String[] readCounter = {"awk", "/^syscr/ { print $2 }", "/proc/" + server.getPid() + "/io"};
    long before = Long.parseLong(Shell.run(readCounter).strip());
    assertFailsWith(DEADLINE_EXCEEDED, () -> container.execSync(1, "sleep", "6005"));
    return Long.parseLong(Shell.run(readCounter).strip()) - before;
  }

  private static List<String> findExecFiles() {
    return Shell.tryRun("find", "/run", "-xdev", "-name", "*dockline-exec-*")
        .stdout()
        .lines()
        .toList();
  }
}

package io.dockline.test.core;

import static io.dockline.api.v1.ContainerState.CONTAINER_EXITED;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.dockline.test.fixture.Invariants.assertHoldsThroughout;
import static io.dockline.test.fixture.Node.scaleTimeout;
import static io.grpc.Status.Code.DEADLINE_EXCEEDED;
import static io.grpc.Status.Code.NOT_FOUND;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.ByteString;
import io.dockline.api.v1.ContainerStatus;
import io.dockline.api.v1.CreateContainerRequest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.DerivedImage;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** A container's command, environment, exit status and stop behaviour. */
@Tag("socket")
class ContainerIT extends NodeTest {
  private Pod pod;

  @BeforeEach
  void runPod() {
    pod = cri.runPod("containers");
  }

  @Test
  void createContainerWithCommandOrArgsOverridesImageEntrypointAndCmd() {
    try (DerivedImage image =
        DerivedImage.of(
            cri, Map.of("Entrypoint", List.of("echo", "entry"), "Cmd", List.of("cmd")))) {
      assertThat(pod.runAndGetStdout(image.newContainerSpec("neither"))).isEqualTo("entry cmd\n");
      assertThat(pod.runAndGetStdout(image.newContainerSpec("args").with(c -> c.addArgs("a  b"))))
          .isEqualTo("entry a  b\n");
      assertThat(pod.runAndGetStdout(image.newContainerSpec("command").command("echo", "mine")))
          .isEqualTo("mine\n");
      assertThat(
              pod.runAndGetStdout(
                  image.newContainerSpec("both").command("echo").with(c -> c.addArgs("$x"))))
          .isEqualTo("$x\n");
    }
  }

  @Test
  void createContainerPassesEnvAndWorkingDirectoryUnchanged() {
    ContainerSpec env =
        sleeper("env")
            .command("env")
            .env("spring.profile-name", "a=b c")
            .env("EMPTY", "")
            .env("TEXT", "zwölf\nlines")
            .env("TWICE", "first")
            .env("TWICE", "second")
            .env("PATH", "/bin");

    assertThat(pod.runAndGetStdout(env).lines())
        .contains(
            "spring.profile-name=a=b c",
            "EMPTY=",
            "TEXT=zwölf",
            "lines",
            "TWICE=second",
            "PATH=/bin")
        .doesNotContain("TWICE=first");
    assertThat(pod.runAndGetStdout(shell("pwd", "pwd").with(c -> c.setWorkingDir("/not/there"))))
        .isEqualTo("/not/there\n");
  }

  @Test
  void nonUtf8EnvBytesBecomeReplacementCharactersAsUnderContainerd() {
    ByteString value = ByteString.copyFrom("blob\u00ff\u00fe", ISO_8859_1);

    assertThat(
            pod.runAndGetStdout(
                shell("app", "echo $BLOB")
                    .with(c -> c.addEnvsBuilder().setKey("BLOB").setValue(value))))
        .isEqualTo("blob\ufffd\ufffd\n");
  }

  @Test
  void createContainerOpensStdinAndTtyOnlyWhenRequested() {
    String script = "test -t 1 && echo tty; timeout 1 cat; echo cat=$?";
    PodContainer plain = pod.startContainer(shell("plain", script));
    PodContainer stdin = pod.startContainer(shell("stdin", script).with(c -> c.setStdin(true)));
    PodContainer tty =
        pod.startContainer(shell("tty", script).with(c -> c.setStdin(true).setTty(true)));

    assertThat(plain.awaitOutput("cat=").readStdout()).isEqualTo("cat=0\n");
    assertThat(stdin.awaitOutput("cat=").readStdout()).isEqualTo("cat=143\n");
    assertThat(tty.awaitOutput("cat=").readStdout()).startsWith("tty");
  }

  @ParameterizedTest
  @CsvSource({"0, Completed", "42, Error"})
  void containerStatusAfterExitReportsTimestampsExitCodeAndReason(int exitCode, String reason) {
    ContainerStatus status = pod.startContainer(shell("app", "exit " + exitCode)).awaitExit();

    assertThat(status.getExitCode()).isEqualTo(exitCode);
    assertThat(status.getReason()).isEqualTo(reason);
    long now = (System.currentTimeMillis() + 1) * 1_000_000;
    assertThat(
            List.of(1L, status.getCreatedAt(), status.getStartedAt(), status.getFinishedAt(), now))
        .isSorted();
  }

  @Test
  void containerStatusAfterExceedingMemoryLimitReportsOomKilled() throws IOException {
    Path gate = Node.createTempDirectory("gate");
    String script =
        "until test -e /gate/open; do sleep 0.05; done; exec dd if=/dev/zero of=/dev/null bs=100M";
    PodContainer app =
        pod.startContainer(
            shell("over-limit", script)
                .mount(gate, "/gate")
                .resources(
                    r -> r.setMemoryLimitInBytes(16 << 20).setMemorySwapLimitInBytes(16 << 20)));

    // The containerd shim has subscribed to the cgroup's OOM events once StartContainer returns.
    Files.createFile(gate.resolve("open"));

    ContainerStatus status = app.awaitExit();
    assertThat(status.getExitCode()).isEqualTo(137);
    assertThat(status.getReason()).isEqualTo("OOMKilled");
  }

  @Test
  void startContainerWithMissingCommandLeavesContainerExitedWithCause() {
    PodContainer app = pod.createContainer(sleeper("app").command("/no/such/program"));

    assertThat(catchStatus(app::start).getDescription()).contains("/no/such/program");

    ContainerStatus status = app.getStatus();
    assertThat(status.getState()).isEqualTo(CONTAINER_EXITED);
    assertThat(status.getExitCode()).isEqualTo(128);
    assertThat(status.getReason()).isEqualTo("StartError");
    assertThat(status.getMessage()).contains("/no/such/program");
    assertThat(List.of(status.getCreatedAt(), status.getStartedAt(), status.getFinishedAt()))
        .isSorted();
    server.restart();
    assertThat(app.getStatus()).isEqualTo(status);
  }

  @Test
  void createContainerWithMissingImageFailsWithoutPulling() {
    CreateContainerRequest request =
        pod.buildCreateRequest(sleeper("app").image("registry.test/absent:1"));

    assertFailsWith(
        NOT_FOUND,
        () -> cri.getRuntimeService().createContainer(request),
        "registry.test/absent:1");
    assertThat(cri.listContainers()).isEmpty();
  }

  @Test
  void stopContainerSendsSigtermThenSigkillAfterTimeout() {
    PodContainer handlesSigterm =
        pod.startContainer(
                shell("handles-sigterm", "trap 'exit 5' TERM; echo up; sleep 1000 & wait"))
            .awaitOutput("up");
    PodContainer ignoresSigterm = pod.startContainer(shell("ignores-sigterm", "exec sleep 1000"));

    assertThat(handlesSigterm.stop(100).getStatus().getExitCode()).isEqualTo(5);
    Instant stopRequestedAt = Instant.now();
    assertThat(ignoresSigterm.stop(1).getStatus().getExitCode()).isEqualTo(137);
    assertThat(Duration.between(stopRequestedAt, Instant.now()))
        .isBetween(ofSeconds(1), scaleTimeout(ofSeconds(9)));
  }

  @Test
  void stopContainerWhenCancelledKeepsGracePeriodAndZeroTimeoutKillsImmediately() {
    PodContainer ignoresSigterm = pod.startContainer(shell("ignores-sigterm", "exec sleep 1000"));

    assertFailsWith(
        DEADLINE_EXCEEDED,
        () -> ignoresSigterm.withClient(cri.withDeadline(ofSeconds(1))).stop(150));

    assertHoldsThroughout(
        ofSeconds(1), () -> assertThat(Docker.getContainerPid(ignoresSigterm.id())).isPositive());
    assertThat(
            ignoresSigterm
                .withClient(cri.withDeadline(scaleTimeout(ofSeconds(9))))
                .stop(0)
                .getStatus()
                .getExitCode())
        .isEqualTo(137);
  }

  @Test
  void startContainerDisablesImageHealthcheck() {
    Map<String, Object> check =
        Map.of("Test", List.of("CMD", "touch", "/checked"), "Interval", 10_000_000);
    try (DerivedImage image = DerivedImage.of(cri, Map.of("Healthcheck", check))) {
      PodContainer app =
          pod.startContainer(
              image.newContainerSpec("app").command("sh", "-c", "sleep 0.5; ! test -e /checked"));

      assertThat(app.awaitExit().getExitCode()).isZero();
      assertThat(Docker.inspectContainer(app.id()).get("State").has("Health")).isFalse();
    }
  }

  @Test
  void createContainerAppliesOrClampsOomScoreAdjAndLogsOnce() {
    boolean canLowerScore =
        Shell.tryRun("sh", "-c", "echo -500 >/proc/self/oom_score_adj").exitCode() == 0;
    IntFunction<Integer> readOomScoreAdj =
        requestedScore ->
            Integer.valueOf(
                pod.runAndGetStdout(
                        shell("score" + requestedScore, "cat /proc/self/oom_score_adj")
                            .resources(r -> r.setOomScoreAdj(requestedScore)))
                    .strip());

    assertThat(readOomScoreAdj.apply(900)).isEqualTo(900);
    assertThat(readOomScoreAdj.apply(-500)).isEqualTo(canLowerScore ? -500 : 0);
    assertThat(readOomScoreAdj.apply(-997)).isEqualTo(canLowerScore ? -997 : 0);
    assertThat(server.readLog().lines().filter(line -> line.contains("OOM score")))
        .hasSize(canLowerScore ? 0 : 1);
  }

  @Test
  @Tag("vm")
  void cpusetAppliesAtStartAndAfterUpdateContainerResources() {
    String printCpuset = "awk '/_allowed_list/ { print $2 }' /proc/1/status";
    PodContainer app =
        pod.startContainer(
            sleeper("pinned").resources(r -> r.setCpusetCpus("1").setCpusetMems("0")));
    assertThat(app.runScript(printCpuset)).isEqualTo("1\n0\n");

    app.updateResources(r -> r.setCpusetCpus("0"));

    assertThat(app.runScript(printCpuset)).isEqualTo("0\n0\n");
    assertThat(app.getStatus().getResources().getLinux().getCpusetCpus()).isEqualTo("0");
  }
}

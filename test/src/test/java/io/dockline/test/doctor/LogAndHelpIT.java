package io.dockline.test.doctor;

import static io.dockline.test.fixture.ContainerSpec.BUSYBOX_IMAGE;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.dockline.test.fixture.Node.await;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ImageFsInfoRequest;
import io.dockline.api.v1.ListContainerStatsRequest;
import io.dockline.api.v1.ListImagesRequest;
import io.dockline.api.v1.StatusRequest;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The server's log output and the command-line help. */
@Tag("latest")
class LogAndHelpIT extends NodeTest {
  @Test
  void serverLogsOneLinePerLifecycleChangeAndNothingWhenIdle() {
    server.ensureRunningWith();
    cri.ensureImage(BUSYBOX_IMAGE);
    // The first pod may pull the sandbox image, and log the host's capabilities.
    cri.runPod(PodSpec.named("first").hostNetwork()).remove();
    int logOffset = server.readLog().length();
    Pod pod = cri.runPod("quiet");
    PodContainer app = pod.startContainer(sleeper("app"));
    String logAfterStart = server.readLog();

    await()
        .during(ofSeconds(4))
        .pollInterval(ofMillis(200))
        .untilAsserted(
            () -> {
              sendKubeletPollRequests(app);
              assertThat(server.readLog()).isEqualTo(logAfterStart);
            });
    app.stop(10).stop(10).remove().remove();
    pod.stop().stop().remove().remove();

    List<String> lines = server.readLog().substring(logOffset).lines().toList();
    assertThat(lines).allMatch(line -> line.contains("pod default/quiet"));
    assertThat(lines)
        .satisfiesExactly(
            line -> assertThat(line).contains("started sandbox", "10.88."),
            line -> assertThat(line).contains("created container app"),
            line -> assertThat(line).contains("started container app"),
            line -> assertThat(line).contains("container app", "exited with code 0"),
            line -> assertThat(line).contains("removed container app"),
            line -> assertThat(line).contains("stopped sandbox"),
            line -> assertThat(line).contains("removed sandbox"));
  }

  private void sendKubeletPollRequests(PodContainer app) {
    cri.listSandboxes();
    cri.listContainers();
    cri.getCondition("NetworkReady");
    cri.getImageService().listImages(ListImagesRequest.getDefaultInstance());
    cri.getImageService().imageFsInfo(ImageFsInfoRequest.getDefaultInstance());
    cri.getRuntimeService().listContainerStats(ListContainerStatsRequest.getDefaultInstance());
    app.execSync(10, "false");
  }

  @Test
  void serverLogsRepeatedCallFailureOnce() {
    Path directory = Node.createTempDirectory("failing");
    Shell.runBash(
        """
        echo '{"cniVersion": "1.0.0", "name": "own", "type": "scripted"}' >%1$s/10-own.conf
        printf '#!/bin/sh\\n[ $CNI_COMMAND = ADD ] || exit 0; echo agent is unavailable; exit 1' >%1$s/scripted
        chmod +x %1$s/scripted
        """
            .formatted(directory));
    server.restartWith("--cni-conf-dir=" + directory, "--cni-bin-dir=" + directory);
    PodSpec pod = PodSpec.named("failing");

    for (int attempt = 0; attempt < 3; attempt++) {
      pod.attempt(attempt);
      catchStatus(() -> cri.runPod(pod));
      catchStatus(() -> cri.pullImage("registry.test/no-such:1"));
    }

    assertThat(server.readLog())
        .containsOnlyOnce("agent is unavailable")
        .containsOnlyOnce("PullImage");
  }

  @Test
  void serverLogsUnreachableDockerOnce() {
    server
        .setFlags("--docker-endpoint=" + Node.createTempDirectory("unreachable") + "/none.sock")
        .kill();
    try {
      server.startAndAwaitSocket();

      await()
          .during(ofSeconds(2))
          .untilAsserted(
              () -> {
                catchStatus(cri::listSandboxes);
                assertThat(server.readLog().lines().filter(line -> !line.contains("serves on")))
                    .singleElement()
                    .asString()
                    .contains("not ready", "none.sock");
              });
    } finally {
      server.reset();
    }
  }

  @Test
  void helpListsEveryFlagWithItsDefault() {
    server.ensureRunningWith();
    String config =
        cri.getRuntimeService()
            .status(StatusRequest.newBuilder().setVerbose(true).build())
            .getInfoOrThrow("config");

    String help = Shell.run(Server.getExecutable(), "--help").replaceAll("\\s+", " ");

    assertThat(help).contains("dockline doctor");
    assertThat(Json.parse(config).properties())
        // These keys are for kubeadm and doctor, and are not flags.
        .filteredOn(entry -> !entry.getKey().matches("sandbox(Image|Mode|ModeReason)"))
        .hasSizeGreaterThan(15)
        .allSatisfy(
            flag -> {
              String value = flag.getValue().asText();
              assertThat(help.split(" --" + flag.getKey() + "[=\\[]", 2)[1])
                  .as(flag.getKey())
                  .matches(
                      "\\S+ ((?!Default:).){10,}Default: \\Q"
                          + (value.isEmpty() ? "empty" : value)
                          + "\\E .*");
            });
  }

  @Test
  void versionAndHelpSubcommandsPrintWhatTheirFlagsPrint() {
    assertThat(Shell.run(Server.getExecutable(), "version")).containsPattern("^dockline \\d+\\.");
    assertThat(Shell.run(Server.getExecutable(), "help")).contains("dockline setup", "--state-dir");
    assertThat(Shell.run(Server.getExecutable(), "help", "setup")).contains("--undo");
  }

  @Test
  void serverWithoutRootExitsWithCauseAndFix() {
    // The capability lets the user read a build that is under a private home directory.
    Shell.Result result =
        Shell.tryRun(
            "setpriv",
            "--reuid=65534",
            "--inh-caps=+dac_override",
            "--ambient-caps=+dac_override",
            Server.getExecutable());

    assertThat(result.stderr()).isEqualTo("dockline: the server needs root; run it with sudo\n");
    assertThat(result.exitCode()).isEqualTo(1);
  }

  @Test
  void versionAndDoctorHelpSucceedAndInvalidOutputFormatIsRejected() {
    assertThat(Shell.run(Server.getExecutable(), "--version"))
        .containsPattern("^dockline \\d+\\.\\d+");
    assertThat(Shell.run(Server.getExecutable(), "doctor", "--help"))
        .contains("--pod ", "--output");

    Shell.Result rejection = Shell.tryRun(Server.getExecutable(), "doctor", "--output=xml");

    assertThat(rejection.exitCode()).isEqualTo(2);
    assertThat(rejection.stderr()).contains("--output", "dockline doctor --help");
  }
}

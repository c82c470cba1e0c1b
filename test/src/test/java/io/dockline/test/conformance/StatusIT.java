package io.dockline.test.conformance;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.api.v1.ContainerStatus;
import io.dockline.api.v1.ContainerStatusRequest;
import io.dockline.api.v1.PodSandboxStatusRequest;
import io.dockline.api.v1.PodSandboxStatusResponse;
import io.dockline.api.v1.Signal;
import io.dockline.api.v1.StatusRequest;
import io.dockline.test.fixture.DerivedImage;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Stop signals, exit reasons and verbose statuses. */
@Tag("socket")
class StatusIT extends NodeTest {
  private static final String TRAPS =
      "trap 'exit 10' USR1; trap 'exit 3' QUIT; trap 'exit 15' TERM; echo up; sleep 1000 & wait";

  @Test
  void requestStopSignalOverridesImageStopSignal() {
    Pod pod = cri.runPod("signals");
    try (DerivedImage image = DerivedImage.of(cri, Map.of("StopSignal", "3"))) {
      PodContainer withImageSignal =
          pod.startContainer(image.newContainerSpec("image").command("sh", "-c", TRAPS));
      PodContainer withRequestSignal =
          pod.startContainer(
              image
                  .newContainerSpec("request")
                  .command("sh", "-c", TRAPS)
                  .with(c -> c.setStopSignal(Signal.SIGUSR1)));

      assertThat(withImageSignal.awaitOutput("up").stop(60).getStatus())
          .returns(3, ContainerStatus::getExitCode)
          .returns(Signal.SIGQUIT, ContainerStatus::getStopSignal);
      assertThat(withRequestSignal.awaitOutput("up").stop(60).getStatus())
          .returns(10, ContainerStatus::getExitCode)
          .returns(Signal.SIGUSR1, ContainerStatus::getStopSignal);
    }
  }

  @Test
  void containerThatSurvivesChildOomKillIsNotOomKilled() {
    PodContainer app =
        cri.runPod("survivor")
            .startContainer(
                shell("app", "sleep 0.5; dd if=/dev/zero of=/dev/null bs=100M; echo $?; " + TRAPS)
                    .resources(r -> r.setMemoryLimitInBytes(16 << 20)));

    assertThat(app.awaitOutput("up").readStdout()).startsWith("137");
    assertThat(app.stop(60).getStatus())
        .returns(15, ContainerStatus::getExitCode)
        .returns("Error", ContainerStatus::getReason);
  }

  @Test
  void verboseStatusReturnsPidAndNetworkNamespace() throws IOException {
    Pod pod = cri.runPod("verbose");
    PodContainer app = pod.startContainer(sleeper("app").env("TOKEN", "hunter2"));

    PodSandboxStatusResponse podStatus =
        cri.getRuntimeService()
            .podSandboxStatus(
                PodSandboxStatusRequest.newBuilder()
                    .setPodSandboxId(pod.id())
                    .setVerbose(true)
                    .build());
    String containerInfo =
        cri.getRuntimeService()
            .containerStatus(
                ContainerStatusRequest.newBuilder()
                    .setContainerId(app.id())
                    .setVerbose(true)
                    .build())
            .getInfoOrThrow("info");
    Map<String, String> runtimeInfo =
        cri.getRuntimeService()
            .status(StatusRequest.newBuilder().setVerbose(true).build())
            .getInfoMap();

    JsonNode info = Json.parse(podStatus.getInfoOrThrow("info"));
    long pid = Json.parse(containerInfo).get("pid").asLong();
    assertThat(info.get("pid").asLong())
        .isEqualTo(pod.hasPauseContainer() ? Docker.getContainerPid(pod.id()) : 0);
    assertThat(pid).isEqualTo(Docker.getContainerPid(app.id()));
    assertThat(
            Files.isSameFile(
                Path.of(info.get("netNamespacePath").asText()),
                Path.of("/proc/" + pid + "/ns/net")))
        .isTrue();
    assertThat(podStatus.getContainersStatusesList()).containsExactly(app.getStatus());
    assertThat(containerInfo).doesNotContain("hunter2");
    assertThat(Json.parse(containerInfo).at("/runtimeSpec/process/env").toString())
        .contains("TOKEN=<redacted>");
    assertThat(Json.parse(runtimeInfo.get("cniconfig")).findValuesAsText("type"))
        .contains("bridge");
    assertThat(Json.parse(runtimeInfo.get("config")).get("cni-conf-dir").asText())
        .isEqualTo("/etc/cni/net.d");
  }
}

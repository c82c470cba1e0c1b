package io.dockline.test.setup;

import static io.dockline.api.v1.PodSandboxState.SANDBOX_NOTREADY;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.await;
import static io.grpc.Status.Code.FAILED_PRECONDITION;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.StatusRequest;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The server follows changes of the runtime {@code dockline} without a restart. */
@Tag("fault")
@Tag("pinned")
class WrapperRegistrationIT extends NodeTest {
  private static final Path CONFIG_FILE = Path.of("/etc/docker/daemon.json");

  private String originalConfig;

  @BeforeEach
  void saveConfig() throws IOException {
    originalConfig = Files.readString(CONFIG_FILE);
  }

  @AfterEach
  void restoreConfig() throws IOException {
    reloadDocker(originalConfig, "pinned");
  }

  @Test
  void newPodsFollowRegistrationAndPinnedSandboxWithoutRuntimeIsReplaced() throws IOException {
    Pod stranded = cri.runPod("stranded");

    reloadDocker("{\"runtimes\": {}}", "pause");
    Pod paused = cri.runPod("paused");
    assertFailsWith(
        FAILED_PRECONDITION, () -> stranded.createContainer(sleeper("app")), "dockline setup");
    assertThat(stranded.getState()).isEqualTo(SANDBOX_NOTREADY);

    reloadDocker(originalConfig, "pinned");
    cri.runPod("pinned");
    assertThat(Docker.listContainerIds()).containsExactly(paused.id());
  }

  @Test
  void containerThatAnotherProgramStartsUnderTheWrapperNameIsKilled() throws IOException {
    reloadDocker("{\"runtimes\": {\"dockline\": {\"path\": \"runc\"}}}", "pinned");

    PodContainer app = cri.runPod("unedited").createContainer(sleeper("app"));

    assertFailsWith(FAILED_PRECONDITION, app::start, "is not dockline's wrapper");
    assertThat(app.awaitExit().getExitCode()).isEqualTo(137);
  }

  private void reloadDocker(String config, String expectedMode) throws IOException {
    Files.writeString(CONFIG_FILE, config);
    Shell.run("kill", "-HUP", Long.toString(Docker.getDaemonPid()));
    StatusRequest request = StatusRequest.newBuilder().setVerbose(true).build();
    await()
        .until(
            () ->
                Docker.get("/info")
                    .at("/Runtimes/dockline/path")
                    .equals(Json.parse(config).at("/runtimes/dockline/path")));
    await()
        .until(
            () ->
                Json.parse(cri.getRuntimeService().status(request).getInfoOrThrow("config"))
                    .get("sandboxMode")
                    .asText(),
            expectedMode::equals);
  }
}

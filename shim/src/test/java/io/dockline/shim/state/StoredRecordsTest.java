package io.dockline.shim.state;

import static io.dockline.shim.persistence.StoredState.APP;
import static io.dockline.shim.persistence.StoredState.JOB;
import static io.dockline.shim.persistence.StoredState.POD;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ContainerState;
import io.dockline.api.v1.ContainerStatus;
import io.dockline.api.v1.PodSandboxState;
import io.dockline.api.v1.PodSandboxStatus;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.persistence.IdentityLabel;
import io.dockline.shim.persistence.StateDirectory;
import io.dockline.shim.persistence.StoredState;
import io.dockline.shim.persistence.format.SandboxRecord;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class StoredRecordsTest {
  private static final String UID = "a200dd3d-ac9e-45d4-bf48-9aeea514ea93";

  @Test
  void stateDirectoryInFormat1GivesSameStatuses(@TempDir Path root) throws IOException {
    StoredState.copy("state", root);
    StateStore store;
    try (StateDirectory directory = StateDirectory.open(root)) {
      store = new StateStore(directory);
      assertThat(directory.getSandboxDirectory(POD).resolve("resolv.conf"))
          .hasContent("nameserver 10.96.0.10");
    }

    PodSandboxStatus pod = store.getSandboxOrThrow(POD).status();
    assertThat(pod.getState()).isEqualTo(PodSandboxState.SANDBOX_READY);
    assertThat(pod.getMetadata().getUid()).isEqualTo(UID);
    assertThat(pod.getNetwork().getIp()).isEqualTo("10.88.0.2");
    assertThat(pod.getAnnotationsMap()).isEqualTo(Map.of("note", "kept"));
    assertThat(Instant.EPOCH.plusNanos(pod.getCreatedAt()))
        .isBetween("2027-01-04T13:06:00Z", "2027-01-04T13:06:17Z");
    assertThat(store.listContainersOf(store.getSandboxOrThrow(POD)))
        .map(Entry::id)
        .containsExactly(APP, JOB);

    ContainerStatus app = store.getContainerOrThrow(APP).status();
    assertThat(app.getState()).isEqualTo(ContainerState.CONTAINER_RUNNING);
    assertThat(app.getStartedAt()).isGreaterThan(app.getCreatedAt());
    assertThat(app.getImageId()).startsWith("sha256:90c7d28d");
    assertThat(app.getImageRef()).contains("busybox@sha256:826f3442");
    assertThat(app.getLogPath()).isEqualTo("/var/log/pods/default_web_" + UID + "/app/0.log");
    assertThat(app.getMounts(0).getContainerPath()).isEqualTo("/data");
    assertThat(app.getResources().getLinux().getMemoryLimitInBytes()).isEqualTo(64 << 20);

    ContainerStatus job = store.getContainerOrThrow(JOB).status();
    assertThat(job.getState()).isEqualTo(ContainerState.CONTAINER_EXITED);
    assertThat(job.getExitCode()).isEqualTo(9);
    assertThat(job.getFinishedAt()).isGreaterThanOrEqualTo(job.getStartedAt());
  }

  @Test
  void labelsInFormat1GiveNamesAndTeardownFields() throws IOException {
    Sandbox pod = (Sandbox) parseLabel(POD);
    assertThat(pod.name()).isEqualTo("k8s_POD_web_default_" + UID + "_0");
    assertThat(pod.isReady()).isFalse();
    assertThat(pod.config().getPortMappings(0).getHostPort()).isEqualTo(8080);

    Container app = (Container) parseLabel(APP);
    assertThat(app.name()).isEqualTo("k8s_app_web_default_" + UID + "_0");
    assertThat(app.sandboxId()).isEqualTo(POD);
    assertThat(app.status().getAnnotationsMap())
        .isEqualTo(Map.of("io.kubernetes.container.hash", "5d41402a"));
    assertThat(parseLabel(JOB).name()).isEqualTo("k8s_job_web_default_" + UID + "_0");
  }

  @Test
  void stateDirectoryInFormat1OpensInPauseModeAndIsMarkedAsFormat2(@TempDir Path root)
      throws IOException {
    StoredState.copy("state", root);
    try (StateDirectory directory = StateDirectory.open(root)) {
      StateStore store = new StateStore(directory);
      assertThat(store.getSandboxOrThrow(POD))
          .matches(Sandbox::hasPauseContainer)
          .matches(pod -> !pod.usesWrapper());
      assertThat(store.listContainers()).hasSize(2).noneMatch(Container::usesWrapper);
    }
    assertThat(root.resolve("format")).hasContent("2");
  }

  @Test
  void stateDirectoryInFormat2GivesReadyPinnedSandbox(@TempDir Path root) throws IOException {
    StoredState.copy(StoredState.FORMAT_2_DIRECTORY.resolve("state"), root);
    try (StateDirectory directory = StateDirectory.open(root)) {
      StateStore store = new StateStore(directory);
      Sandbox pod = store.getSandboxOrThrow(StoredState.PINNED_POD);
      assertThat(pod.record().getMode()).isEqualTo(SandboxRecord.Mode.PINNED);
      assertThat(pod.status().getState()).isEqualTo(PodSandboxState.SANDBOX_READY);
      assertThat(pod.status().getNetwork().getIp()).isEqualTo("10.88.0.2");
      assertThat(pod.namespaces().getUsernsOptions().getUids(0).getHostId()).isEqualTo(65536);
      assertThat(store.listContainersOf(pod))
          .singleElement()
          .matches(Container::usesWrapper)
          .matches(Container::isRunning)
          .matches(app -> app.resources().getMemoryLimitInBytes() == 64 << 20);
    }
  }

  @Test
  void labelAndIdentityFileInFormat2GiveModeAndTeardownFields() throws IOException {
    Container app = (Container) parseLabel(StoredState.FORMAT_2_DIRECTORY, StoredState.WRAPPED_APP);
    List<String> identity =
        Files.readAllLines(
            StoredState.FORMAT_2_DIRECTORY.resolve("run/" + app.sandboxId() + "/identity"));
    SandboxRecord pod = IdentityLabel.parse(identity.getLast(), app.sandboxId()).getSandbox();

    assertThat(app.record().getSandboxMode()).isEqualTo(SandboxRecord.Mode.PINNED);
    assertThat(identity.getFirst()).isEqualTo("/var/lib/docker");
    assertThat(pod.getMode()).isEqualTo(SandboxRecord.Mode.PINNED);
    assertThat(pod.getConfig().getPortMappings(0).getHostPort()).isEqualTo(8080);
  }

  private static Entry parseLabel(String id) throws IOException {
    return parseLabel(StoredState.DIRECTORY, id);
  }

  private static Entry parseLabel(Path fixture, String id) throws IOException {
    Path file = fixture.resolve("labels/" + id + ".json");
    String label = DockerJson.MAPPER.readTree(file.toFile()).get(IdentityLabel.KEY).asText();
    return Entry.of(id, IdentityLabel.parse(label, id));
  }
}

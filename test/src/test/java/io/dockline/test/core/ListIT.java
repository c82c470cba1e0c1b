package io.dockline.test.core;

import static io.dockline.api.v1.ContainerState.CONTAINER_CREATED;
import static io.dockline.api.v1.ContainerState.CONTAINER_EXITED;
import static io.dockline.api.v1.ContainerState.CONTAINER_RUNNING;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_NOTREADY;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_READY;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.scaleTimeout;
import static io.grpc.Status.Code.NOT_FOUND;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.api.v1.Container;
import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.ContainerFilter;
import io.dockline.api.v1.ContainerStatus;
import io.dockline.api.v1.ListContainersRequest;
import io.dockline.api.v1.ListPodSandboxRequest;
import io.dockline.api.v1.PodSandbox;
import io.dockline.api.v1.PodSandboxFilter;
import io.dockline.api.v1.VersionRequest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.DockerProxy;
import io.dockline.test.fixture.Fault;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The list RPCs: filters, returned fields, and which Docker containers are managed. */
@Tag("socket")
class ListIT extends NodeTest {
  @Test
  void listPodSandboxMatchesAllFilterFields() {
    String a =
        cri.runPod(PodSpec.named("a").hostNetwork().label("app", "web").label("tier", "1")).id();
    String b = cri.runPod(PodSpec.named("b").hostNetwork().label("app", "web")).stop().id();
    String c = cri.runPod(PodSpec.named("c").hostNetwork().annotation("app", "web")).id();

    assertThat(listSandboxIds(_ -> {})).containsExactlyInAnyOrder(a, b, c);
    assertThat(listSandboxIds(f -> f.setId(a))).containsExactly(a);
    assertThat(listSandboxIds(f -> f.setId(a.substring(0, 10)))).containsExactly(a);
    assertThat(listSandboxIds(f -> f.setId("missing"))).isEmpty();
    assertThat(listSandboxIds(f -> f.getStateBuilder().setState(SANDBOX_READY)))
        .containsExactlyInAnyOrder(a, c);
    assertThat(listSandboxIds(f -> f.getStateBuilder().setState(SANDBOX_NOTREADY)))
        .containsExactly(b);
    assertThat(listSandboxIds(f -> f.putLabelSelector("app", "web")))
        .containsExactlyInAnyOrder(a, b);
    assertThat(listSandboxIds(f -> f.putLabelSelector("app", "web").putLabelSelector("tier", "1")))
        .containsExactly(a);
    assertThat(listSandboxIds(f -> f.putLabelSelector("tier", ""))).isEmpty();
    assertThat(listSandboxIds(f -> f.setId(b).getStateBuilder().setState(SANDBOX_READY))).isEmpty();
  }

  @Test
  void listContainersMatchesAllFilterFields() {
    Pod firstPod = cri.runPod(PodSpec.named("one").hostNetwork());
    Pod secondPod = cri.runPod(PodSpec.named("two").hostNetwork());
    String running = firstPod.startContainer(sleeper("running").label("app", "web")).id();
    String created = firstPod.createContainer(sleeper("created")).id();
    String exited =
        secondPod.startContainer(shell("exited", "true").label("app", "web")).awaitExit().getId();

    assertThat(listContainerIds(_ -> {})).containsExactlyInAnyOrder(running, created, exited);
    assertThat(listContainerIds(f -> f.setId(running.substring(0, 10)))).containsExactly(running);
    assertThat(listContainerIds(f -> f.setId(firstPod.id()))).isEmpty();
    assertThat(listContainerIds(f -> f.setPodSandboxId(firstPod.id())))
        .containsExactlyInAnyOrder(running, created);
    assertThat(listContainerIds(f -> f.setPodSandboxId(secondPod.id().substring(0, 10))))
        .containsExactly(exited);
    assertThat(listContainerIds(f -> f.setPodSandboxId("missing"))).isEmpty();
    assertThat(listContainerIds(f -> f.getStateBuilder().setState(CONTAINER_CREATED)))
        .containsExactly(created);
    assertThat(listContainerIds(f -> f.getStateBuilder().setState(CONTAINER_RUNNING)))
        .containsExactly(running);
    assertThat(listContainerIds(f -> f.getStateBuilder().setState(CONTAINER_EXITED)))
        .containsExactly(exited);
    assertThat(listContainerIds(f -> f.putLabelSelector("app", "web")))
        .containsExactlyInAnyOrder(running, exited);
    assertThat(
            listContainerIds(f -> f.setPodSandboxId(secondPod.id()).putLabelSelector("app", "web")))
        .containsExactly(exited);
    assertThat(listContainerIds(f -> f.setId(running).setPodSandboxId(secondPod.id()))).isEmpty();
    assertThat(cri.getContainer(running.substring(0, 10)).getStatus().getId()).isEqualTo(running);
    assertThat(cri.getPod(firstPod.id().substring(0, 10)).getStatus().getId())
        .isEqualTo(firstPod.id());
    assertFailsWith(NOT_FOUND, cri.getContainer(firstPod.id())::getStatus);
    assertFailsWith(NOT_FOUND, cri.getPod(running)::getStatus);
  }

  @Test
  void listAndStatusReturnMetadataLabelsAndAnnotationsUnchanged() {
    long before = Instant.now().toEpochMilli() * 1_000_000;
    Pod pod =
        cri.runPod(
            PodSpec.named("echo")
                .attempt(3)
                .label("same", "label")
                .annotation("same", "zwölf\n\"x\""));
    ContainerSpec spec =
        sleeper("app").attempt(2).label("same", "").with(c -> c.putAnnotations("same", "note"));
    ContainerConfig config = pod.buildCreateRequest(spec).getConfig();
    ContainerStatus status = pod.createContainer(spec).getStatus();
    PodSandbox listedPod = cri.listSandboxes().getFirst();
    Container listed = cri.listContainers().getFirst();

    assertThat(List.of(listedPod.getMetadata(), pod.getStatus().getMetadata()))
        .containsOnly(pod.config().getMetadata());
    assertThat(List.of(listedPod.getLabelsMap(), pod.getStatus().getLabelsMap()))
        .containsOnly(pod.config().getLabelsMap());
    assertThat(List.of(listedPod.getAnnotationsMap(), pod.getStatus().getAnnotationsMap()))
        .containsOnly(pod.config().getAnnotationsMap());
    assertThat(List.of(listed.getMetadata(), status.getMetadata()))
        .containsOnly(config.getMetadata());
    assertThat(List.of(listed.getLabelsMap(), status.getLabelsMap()))
        .containsOnly(config.getLabelsMap());
    assertThat(List.of(listed.getAnnotationsMap(), status.getAnnotationsMap()))
        .containsOnly(config.getAnnotationsMap());
    assertThat(listedPod.getCreatedAt())
        .isEqualTo(pod.getStatus().getCreatedAt())
        .isGreaterThan(before);
    assertThat(listed.getCreatedAt())
        .isEqualTo(status.getCreatedAt())
        .isGreaterThan(listedPod.getCreatedAt());
    assertThat(listed.getPodSandboxId()).isEqualTo(pod.id());
    assertThat(List.of(listed.getImageRef(), listed.getImageId(), status.getImageId()))
        .containsOnly(cri.ensureImage(ContainerSpec.BUSYBOX_IMAGE));
    assertThat(status.getImageRef()).contains("busybox@sha256:");
    assertThat(status.getImage().getImage()).isEqualTo(ContainerSpec.BUSYBOX_IMAGE);
    assertThat(status.getLogPath()).isEqualTo(pod.config().getLogDirectory() + "/app/2.log");
  }

  @Test
  void dockerContainersHaveDockershimNamesAndLabels() {
    Pod pod = cri.runPod(PodSpec.named("monitored").withPauseContainer());
    PodContainer app = pod.createContainer(sleeper("app").attempt(1));
    String uid = pod.config().getMetadata().getUid();
    JsonNode labels = Docker.inspectContainer(app.id()).at("/Config/Labels");

    assertThat(Docker.inspectContainer(pod.id()).get("Name").asText())
        .isEqualTo("/k8s_POD_monitored_default_" + uid + "_0");
    assertThat(Docker.inspectContainer(app.id()).get("Name").asText())
        .isEqualTo("/k8s_app_monitored_default_" + uid + "_1");
    assertThat(labels.path("io.kubernetes.docker.type").asText()).isEqualTo("container");
    assertThat(labels.path("io.kubernetes.sandbox.id").asText()).isEqualTo(pod.id());
    assertThat(labels.path("io.kubernetes.pod.uid").asText()).isEqualTo(uid);
    assertThat(labels.path("io.kubernetes.container.logpath").asText())
        .isEqualTo(app.getStatus().getLogPath());
  }

  @Test
  void foreignContainerWithCopiedLabelsIsNeitherListedNorRemoved() {
    Pod pod = cri.runPod(PodSpec.named("model").withPauseContainer());
    PodContainer app = pod.createContainer(sleeper("app"));
    List<String> foreignIds = new ArrayList<>();
    for (String id : List.of(pod.id(), app.id())) {
      Map<String, Object> copy =
          Map.of(
              "Image",
              ContainerSpec.BUSYBOX_IMAGE,
              "Labels",
              Docker.inspectContainer(id).at("/Config/Labels"));
      foreignIds.add(Docker.post("/containers/create", Json.write(copy)).get("Id").asText());
    }
    try {
      server.restart();

      assertThat(listSandboxIds(_ -> {})).containsExactly(pod.id());
      assertThat(listContainerIds(_ -> {})).containsExactly(app.id());
      cri.getPod(foreignIds.getFirst()).remove();
      cri.getContainer(foreignIds.getLast()).remove();
      pod.remove();
      assertThat(Docker.listContainerIds()).containsExactlyInAnyOrderElementsOf(foreignIds);
    } finally {
      foreignIds.forEach(id -> Docker.sendRequest("DELETE", "/containers/" + id, ""));
    }
  }

  @Test
  void listAndStatusSendNoDockerRequests() {
    DockerProxy proxy = DockerProxy.getInstance();
    server.restartWith(proxy.getEndpointFlag());
    try {
      Pod pod = cri.runPod("read");
      PodContainer app = pod.startContainer(sleeper("app"));
      assertThat(proxy.drainRequests()).contains("POST /containers/" + app.id() + "/start");

      // Every Docker request hangs, so an RPC that sent a request would exceed its deadline.
      proxy.injectAlways(Fault.Kind.HANG, "");
      CriClient withDeadline = cri.withDeadline(scaleTimeout(ofSeconds(5)));
      int iterationCount = 50;
      for (int i = 0; i < iterationCount; i++) {
        assertThat(withDeadline.listSandboxes()).hasSize(1);
        assertThat(withDeadline.listContainers()).hasSize(1);
        assertThat(pod.withClient(withDeadline).getState()).isEqualTo(SANDBOX_READY);
        assertThat(app.withClient(withDeadline).getState()).isEqualTo(CONTAINER_RUNNING);
        assertThat(withDeadline.getCondition("NetworkReady").getStatus()).isTrue();
        withDeadline.getRuntimeService().version(VersionRequest.getDefaultInstance());
      }

      assertThat(proxy.drainRequests())
          .as("background requests")
          .hasSizeLessThan(iterationCount / 5);
    } finally {
      proxy.clearFaults();
      server.reset();
    }
  }

  private List<String> listSandboxIds(Consumer<PodSandboxFilter.Builder> filter) {
    ListPodSandboxRequest.Builder request = ListPodSandboxRequest.newBuilder();
    filter.accept(request.getFilterBuilder());
    return cri.getRuntimeService().listPodSandbox(request.build()).getItemsList().stream()
        .map(PodSandbox::getId)
        .toList();
  }

  private List<String> listContainerIds(Consumer<ContainerFilter.Builder> filter) {
    ListContainersRequest.Builder request = ListContainersRequest.newBuilder();
    filter.accept(request.getFilterBuilder());
    return cri.getRuntimeService().listContainers(request.build()).getContainersList().stream()
        .map(Container::getId)
        .toList();
  }
}

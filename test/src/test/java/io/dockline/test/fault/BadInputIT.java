package io.dockline.test.fault;

import static io.dockline.api.v1.PodSandboxState.SANDBOX_READY;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static io.grpc.Status.Code.NOT_FOUND;
import static io.grpc.Status.Code.RESOURCE_EXHAUSTED;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.CreateContainerRequest;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.RunPodSandboxRequest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.grpc.StatusRuntimeException;
import java.util.List;
import java.util.function.Consumer;
import org.assertj.core.api.SoftAssertions;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** An invalid request is rejected with the name of its field, and has no side effects. */
@Tag("fault")
class BadInputIT extends FaultTest {
  private record InvalidField<T>(String field, Consumer<T> mutation) {}

  private static final List<InvalidField<PodSandboxConfig.Builder>> SANDBOX_CASES =
      List.of(
          new InvalidField<>("metadata", c -> c.clearMetadata()),
          new InvalidField<>("metadata.name", c -> c.getMetadataBuilder().clearName()),
          new InvalidField<>("metadata.uid", c -> c.getMetadataBuilder().clearUid()),
          new InvalidField<>("metadata.namespace", c -> c.getMetadataBuilder().clearNamespace()),
          new InvalidField<>("metadata.name", c -> c.getMetadataBuilder().setName("../../etc")),
          new InvalidField<>(
              "metadata.name", c -> c.getMetadataBuilder().setName("x;IP=10.88.0.1")),
          new InvalidField<>("metadata.uid", c -> c.getMetadataBuilder().setUid("a\nb")),
          new InvalidField<>(
              "metadata.name", c -> c.getMetadataBuilder().setName("n".repeat(5000))),
          new InvalidField<>("hostname", c -> c.setHostname("web\n10.0.0.1 bank")),
          new InvalidField<>("hostname", c -> c.setHostname("h".repeat(300))),
          new InvalidField<>(
              "dns_config",
              c -> c.getDnsConfigBuilder().addOptions("ndots:1\nnameserver 10.0.0.1")),
          new InvalidField<>("dns_config", c -> c.getDnsConfigBuilder().addSearches("a\rb")),
          new InvalidField<>(
              "dns_config", c -> c.getDnsConfigBuilder().addServers("10.0.0.1\nsearch b")),
          new InvalidField<>("log_directory", c -> c.setLogDirectory("relative/directory")),
          new InvalidField<>(
              "port_mappings",
              c -> c.addPortMappingsBuilder().setHostPort(70_000).setContainerPort(80)),
          new InvalidField<>(
              "port_mappings",
              c ->
                  c.addPortMappingsBuilder()
                      .setHostPort(80)
                      .setContainerPort(80)
                      .setProtocolValue(9)),
          new InvalidField<>(
              "sysctls",
              c ->
                  c.getLinuxBuilder()
                      .putSysctls("net/ipv4/conf/eth0/../../../../kernel/hostname", "x")),
          new InvalidField<>(
              "cgroup_parent",
              c -> c.getLinuxBuilder().setCgroupParent(Node.getCgroupParent("a/../b"))),
          new InvalidField<>(
              "namespace_options",
              c ->
                  c.getLinuxBuilder()
                      .getSecurityContextBuilder()
                      .getNamespaceOptionsBuilder()
                      .setNetworkValue(9)));

  private static final List<InvalidField<ContainerConfig.Builder>> CONTAINER_CASES =
      List.of(
          new InvalidField<>("metadata", c -> c.clearMetadata()),
          new InvalidField<>("metadata.name", c -> c.getMetadataBuilder().setName("../up")),
          new InvalidField<>("image", c -> c.clearImage()),
          new InvalidField<>("log_path", c -> c.setLogPath("../escaped.log")),
          new InvalidField<>("log_path", c -> c.setLogPath("app/../../escaped.log")),
          new InvalidField<>("log_path", c -> c.setLogPath("a\0b")),
          new InvalidField<>("working_dir", c -> c.setWorkingDir("relative")),
          new InvalidField<>("envs", c -> c.addEnvsBuilder().setKey("A=B")),
          new InvalidField<>("mounts", c -> c.addMountsBuilder().setContainerPath("/data")),
          new InvalidField<>(
              "mounts",
              c -> c.addMountsBuilder().setHostPath("relative").setContainerPath("/data")),
          new InvalidField<>(
              "mounts",
              c -> c.addMountsBuilder().setHostPath("/tmp/a\0b").setContainerPath("/data")),
          new InvalidField<>("mounts", c -> c.addMountsBuilder().setHostPath("/tmp")),
          new InvalidField<>(
              "devices",
              c ->
                  c.addDevicesBuilder()
                      .setHostPath("/dev/null")
                      .setContainerPath("/dev/x")
                      .setPermissions("rx")),
          new InvalidField<>(
              "memory_limit_in_bytes",
              c -> c.getLinuxBuilder().getResourcesBuilder().setMemoryLimitInBytes(-5)),
          new InvalidField<>(
              "cpuset_cpus", c -> c.getLinuxBuilder().getResourcesBuilder().setCpusetCpus("all")),
          new InvalidField<>(
              "oom_score_adj",
              c -> c.getLinuxBuilder().getResourcesBuilder().setOomScoreAdj(5000)));

  @Test
  void runPodSandboxWithInvalidFieldIsRejectedByName() {
    SoftAssertions softly = new SoftAssertions();
    assertRejected(
        softly,
        "metadata",
        () -> cri.getRuntimeService().runPodSandbox(RunPodSandboxRequest.getDefaultInstance()));
    for (InvalidField<PodSandboxConfig.Builder> invalid : SANDBOX_CASES) {
      assertRejected(
          softly, invalid.field(), () -> cri.runPod(PodSpec.named("bad").with(invalid.mutation())));
    }

    softly.assertThat(LeakDetector.findLeaks()).isEmpty();
    softly.assertThat(plugins.getCalls()).isEmpty();
    softly.assertAll();
  }

  @Test
  void createContainerWithInvalidFieldIsRejectedByName() {
    Pod pod = cri.runPod(PodSpec.named("good").hostNetwork());
    cri.ensureImage(ContainerSpec.BUSYBOX_IMAGE);
    SoftAssertions softly = new SoftAssertions();
    for (int i = 0; i < CONTAINER_CASES.size(); i++) {
      CreateContainerRequest request =
          pod.buildCreateRequest(sleeper("bad").attempt(i).with(CONTAINER_CASES.get(i).mutation()));
      assertRejected(
          softly,
          CONTAINER_CASES.get(i).field(),
          () -> cri.getRuntimeService().createContainer(request));
    }

    softly.assertThat(Docker.listContainerIds()).containsExactly(pod.listDockerIds());
    softly.assertAll();
  }

  @Test
  void emptyOrMalformedIdMatchesNothing() {
    Pod pod = cri.runPod(PodSpec.named("unaffected").hostNetwork());
    PodContainer app = pod.startContainer(sleeper("app"));
    String name = Docker.inspectContainer(app.id()).get("Name").asText().substring(1);

    for (String id : List.of("", "..", "../containers/" + app.id(), app.id() + "?force=1", name)) {
      List<Runnable> calls =
          List.of(
              () -> cri.getContainer(id).stop(0),
              cri.getContainer(id)::remove,
              cri.getPod(id)::remove);
      for (Runnable call : calls) {
        StatusRuntimeException failure =
            catchThrowableOfType(StatusRuntimeException.class, call::run);
        assertThat(failure == null || failure.getStatus().getCode() == INVALID_ARGUMENT)
            .as("%s", failure)
            .isTrue();
      }
      assertThat(catchStatus(cri.getContainer(id)::getStatus).getCode())
          .isIn(INVALID_ARGUMENT, NOT_FOUND);
    }

    assertThat(Docker.getContainerPid(app.id())).isPositive();
    assertThat(pod.getState()).isEqualTo(SANDBOX_READY);
  }

  @Test
  void oversizedRequestIsRejectedAndConnectionStaysUsable() {
    assertFailsWith(
        RESOURCE_EXHAUSTED,
        () -> cri.runPod(PodSpec.named("huge").annotation("a", "x".repeat(17 << 20))));

    assertThat(cri.listSandboxes()).isEmpty();
  }

  private static void assertRejected(SoftAssertions softly, String field, Runnable call) {
    StatusRuntimeException failure = catchThrowableOfType(StatusRuntimeException.class, call::run);
    softly.assertThat(String.valueOf(failure)).as(field).contains("INVALID_ARGUMENT", field);
  }
}

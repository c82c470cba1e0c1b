package io.dockline.test.core;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.RuntimeCondition;
import io.dockline.api.v1.RuntimeConfigRequest;
import io.dockline.api.v1.RuntimeConfigResponse;
import io.dockline.api.v1.StatusRequest;
import io.dockline.api.v1.UpdateRuntimeConfigRequest;
import io.dockline.api.v1.VersionRequest;
import io.dockline.api.v1.VersionResponse;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodSpec;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The Version, Status, RuntimeConfig and UpdateRuntimeConfig RPCs. */
@Tag("socket")
class RuntimeIT extends NodeTest {
  @ParameterizedTest
  @EnumSource
  void versionReturnsDockerNameAndVersion(CriClient.ApiVersion api) {
    VersionResponse version =
        cri.withApiVersion(api).getRuntimeService().version(VersionRequest.getDefaultInstance());

    assertThat(version.getVersion()).isEqualTo("0.1.0");
    assertThat(version.getRuntimeName()).isEqualTo("docker");
    assertThat(version.getRuntimeVersion())
        .matches(Node.getEngineMajorVersion() + "\\.\\d+\\.\\d+.*");
    assertThat(version.getRuntimeApiVersion()).isNotEmpty();
  }

  @ParameterizedTest
  @EnumSource
  void statusOnHealthyNodeReportsRuntimeAndNetworkReady(CriClient.ApiVersion api) {
    assertThat(cri.withApiVersion(api).getCondition("RuntimeReady").getStatus()).isTrue();
    assertThat(cri.withApiVersion(api).getCondition("NetworkReady").getStatus()).isTrue();
  }

  @Test
  void verboseStatusHasSandboxImageForKubeadm() {
    String config =
        cri.getRuntimeService()
            .status(StatusRequest.newBuilder().setVerbose(true).build())
            .getInfoOrThrow("config");
    assertThat(Json.parse(config).path("sandboxImage").asText())
        .isEqualTo("registry.k8s.io/pause:3.10");
  }

  @Test
  void runtimeConfigReturnsDockerCgroupDriver() {
    RuntimeConfigResponse config =
        cri.getRuntimeService().runtimeConfig(RuntimeConfigRequest.getDefaultInstance());

    assertThat(config.hasLinux()).isTrue();
    assertThat(config.getLinux().getCgroupDriver().name())
        .isEqualToIgnoringCase(Docker.get("/info").get("CgroupDriver").asText());
  }

  @Test
  void updateRuntimeConfigRejectsInvalidPodCidr() {
    cri.getRuntimeService().updateRuntimeConfig(UpdateRuntimeConfigRequest.getDefaultInstance());
    UpdateRuntimeConfigRequest.Builder request = UpdateRuntimeConfigRequest.newBuilder();
    request.getRuntimeConfigBuilder().getNetworkConfigBuilder().setPodCidr("ten/8");

    assertFailsWith(
        INVALID_ARGUMENT,
        () -> cri.getRuntimeService().updateRuntimeConfig(request.build()),
        "pod_cidr");
  }

  @Test
  void runPodSandboxWithoutCniConfigAcceptsOnlyHostNetwork() {
    server.restartWith("--cni-conf-dir=" + Node.createTempDirectory("no-networks"));
    try {
      RuntimeCondition network = cri.getCondition("NetworkReady");
      assertThat(network.getStatus()).isFalse();
      assertThat(network.getReason()).isEqualTo("NetworkPluginNotReady");
      assertThat(network.getMessage()).contains("no-networks");
      assertThat(catchStatus(() -> cri.runPod("networked")).getDescription())
          .contains("no-networks");
      assertThat(cri.listSandboxes()).isEmpty();

      Pod pod =
          cri.runPod(
              PodSpec.named("host")
                  .hostNetwork()
                  .with(c -> c.getDnsConfigBuilder().addServers("10.96.0.10")));

      assertThat(pod.runAndGetStdout(shell("app", "cat /etc/resolv.conf")))
          .isEqualTo("nameserver 10.96.0.10\n");
    } finally {
      server.reset();
    }
  }
}

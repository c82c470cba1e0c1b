package io.dockline.test.network;

import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.grpc.Status.Code.FAILED_PRECONDITION;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** An empty {@code --network-plugin}, with which Docker connects pods to its default bridge. */
@Tag("latest")
class DockerBridgeIT extends NodeTest {
  @Test
  void runPodSandboxOnDockerBridgeAssignsAddressAndPublishesHostPorts() {
    server.restartWith("--network-plugin=", "--cni-conf-dir=/nonexistent");
    assertFailsWith(FAILED_PRECONDITION, () -> cri.runPod("early"), "--bridge=none");
    assertFailsWith(
        INVALID_ARGUMENT, () -> cri.runPod(PodSpec.named("port").hostPort(70000, 80)), "host_port");
    Docker.stopDaemon();
    try {
      Docker.startDaemon("--bridge=", "--bip=10.92.0.1/24");
      server.start();
      assertThat(cri.getCondition("NetworkReady").getStatus()).isTrue();
      Pod pod =
          cri.runPod(
              PodSpec.named("web")
                  .hostPort(18082, 80)
                  .hostPort(18083, 80)
                  .hostPort(0, 81)
                  .with(config -> config.getDnsConfigBuilder().addServers("10.96.0.10")));
      PodContainer web = pod.startContainer(ContainerSpec.webServer("web", 80));
      assertThat(pod.getIp()).isEqualTo("10.92.0.2");
      assertThat(web.runScript("cat /etc/resolv.conf")).isEqualTo("nameserver 10.96.0.10\n");
      Http.awaitIndexPage(pod.getIp(), 80);
      Http.awaitIndexPage("127.0.0.1", 18082);
      Http.awaitIndexPage("127.0.0.1", 18083);
      pod.remove();
      assertThat(Http.getIndexPage("127.0.0.1", 18082)).isEmpty();
      LeakDetector.assertNoLeaks();
    } finally {
      Docker.stopDaemon();
    }
  }
}

package io.dockline.test.network;

import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Pods on the node's bridge network. */
@Tag("socket")
class PodNetworkIT extends NodeTest {
  @Test
  void podConnectsToOtherPodAndToItsOwnLoopback() {
    Pod web = cri.runPod("web");
    PodContainer webServer = web.startContainer(ContainerSpec.webServer("web", 80));
    Http.awaitIndexPage(web.getIp(), 80);
    assertThat(webServer.runScript("wget -qO- http://127.0.0.1/")).isEqualTo("hello\n");
    assertThat(
            cri.runPod("client")
                .runAndGetStdout(ContainerSpec.shell("get", "wget -qO- http://" + web.getIp())))
        .isEqualTo("hello\n");
  }

  @Test
  void stopPodSandboxAfterRestartDeletesHostPortRules() {
    Pod pod = cri.runPod(PodSpec.named("web").hostPort(18080, 80).hostPort(0, 81));
    pod.startContainer(ContainerSpec.webServer("web", 80));
    String address = pod.getIp();
    Http.awaitIndexPage("127.0.0.1", 18080);
    assertThat(LeakDetector.listPodNatRules()).anyMatch(rule -> rule.contains(address + ":80"));
    assertThat(LeakDetector.listPodNatRules()).noneMatch(rule -> rule.contains(address + ":81"));

    server.restart();
    assertThat(pod.getIp()).isEqualTo(address);
    pod.stop();
    assertThat(LeakDetector.listPodNatRules()).isEmpty();
    assertThat(LeakDetector.listLeasedAddresses()).isEmpty();
    pod.remove();
    LeakDetector.assertNoLeaks();
  }

  @Test
  void runPodSandboxWithInvalidNetworkFieldFailsAndCreatesNothing() {
    assertFailsWith(
        INVALID_ARGUMENT, () -> cri.runPod(PodSpec.named("port").hostPort(70000, 80)), "host_port");
    assertFailsWith(
        INVALID_ARGUMENT,
        () ->
            cri.runPod(PodSpec.named("rate").annotation("kubernetes.io/egress-bandwidth", "fast")),
        "kubernetes.io/egress-bandwidth");
    LeakDetector.assertNoLeaks();
  }
}

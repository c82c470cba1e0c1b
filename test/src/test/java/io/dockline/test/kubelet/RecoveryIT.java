package io.dockline.test.kubelet;

import static io.dockline.test.fixture.Cluster.awaitCluster;
import static io.dockline.test.fixture.Invariants.assertHoldsThroughout;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.test.fixture.Cluster;
import io.dockline.test.fixture.ClusterTest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.Shell;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Runs last, so that its leak check also covers the pods of every other kubelet test. */
@Tag("kubelet")
@Order(Integer.MAX_VALUE)
class RecoveryIT extends ClusterTest {
  private static final int HOST_PORT = 8081;

  @Test
  void podRecoversFromServerKillAndDockerRestartWithoutLeaks() {
    applyPod(
        "existing",
        """
        containers:
        - name: web
          image: IMAGE
          command: [sh, -c, "httpd -h /var/www; %s"]
          ports: [{containerPort: 80, hostPort: %d}]
          livenessProbe: {exec: {command: ["true"]}, periodSeconds: 1, timeoutSeconds: 20}
        """
            .formatted(ContainerSpec.IDLE_SCRIPT, HOST_PORT));
    cluster.awaitReady("existing");
    Http.awaitIndexPage(Cluster.NODE_IP, HOST_PORT);
    // Kubelet 1.22 never removes an earlier test's deleted pod if the kill makes its stop fail.
    awaitCluster().untilAsserted(() -> assertThat(cri.listSandboxes()).hasSize(1));

    assertServerKillRestartsNoContainer();
    assertDockerRestartRecreatesPod();

    deleteAppliedObjects();
    // Kubelet's garbage collector removes stopped sandboxes once a minute.
    awaitCluster().untilAsserted(() -> assertThat(cri.listSandboxes()).isEmpty());
    LeakDetector.assertNoLeaks();
    assertThat(Shell.runBash("grep /var/lib/kubelet/pods /proc/self/mountinfo || true")).isEmpty();
  }

  private void assertServerKillRestartsNoContainer() {
    JsonNode before = cluster.getPod("existing").required("status");
    long pid = Docker.getContainerPid(cluster.getContainerId("existing"));

    server.kill();
    // The period is long enough for kubelet's relists and probes to fail.
    assertHoldsThroughout(
        ofSeconds(2),
        () -> assertThat(Http.getIndexPage(Cluster.NODE_IP, HOST_PORT)).isEqualTo(Http.INDEX_PAGE));
    server.start();

    // Once a new pod has run, kubelet has reconnected and has relisted the existing pod.
    applyPod(
        "new", "restartPolicy: Never\ncontainers: [{name: app, image: IMAGE, command: ['true']}]");
    cluster.awaitPhase("new", "Succeeded");
    JsonNode after = cluster.awaitReady("existing").required("status");
    assertThat(after.required("containerStatuses")).isEqualTo(before.required("containerStatuses"));
    assertThat(after.required("podIP")).isEqualTo(before.required("podIP"));
    assertThat(Docker.getContainerPid(cluster.getContainerId("existing"))).isEqualTo(pid);
  }

  private void assertDockerRestartRecreatesPod() {
    Docker.stopDaemon();
    Docker.startDaemon();

    cluster.awaitPod(
        "existing",
        pod ->
            Cluster.isReady(pod) && pod.at("/status/containerStatuses/0/restartCount").asInt() > 0);
    Http.awaitIndexPage(Cluster.NODE_IP, HOST_PORT);
    awaitCluster()
        .untilAsserted(
            () ->
                assertThat(LeakDetector.listLeasedAddresses())
                    .containsExactly(cluster.getPod("existing").at("/status/podIP").asText()));
  }
}

package io.dockline.test.fault;

import static io.dockline.api.v1.PodSandboxState.SANDBOX_READY;
import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Node.scaleTimeout;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.PodSandbox;
import io.dockline.test.fixture.Cluster;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.DockerProxy;
import io.dockline.test.fixture.Fault;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodSpec;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;

/**
 * Base class for tests whose server uses {@link DockerProxy} and the CNI plugin wrapper. After each
 * test it removes every listed pod, as kubelet would, and asserts that no resource has leaked.
 */
abstract class FaultTest extends NodeTest {
  /** Matches the creation of a pause or app container, but not of an image's probe container. */
  protected static final String CREATE_REQUEST = "POST /containers/create\\?name=k8s_";

  protected static final String START_REQUEST = "POST /containers/\\w+/start";

  protected final DockerProxy docker = DockerProxy.getInstance();
  protected final FaultInjectingPlugins plugins = FaultInjectingPlugins.getShared();

  @BeforeEach
  final void startServerWithFaultInjection() {
    plugins.clearCalls();
    runServerWithFlags();
  }

  @AfterEach
  final void removePodsAndAssertNoLeaks() {
    docker.clearFaults();
    plugins.clearFaults();
    if (!Docker.isRunning()) {
      Docker.startDaemon();
    }
    server.start();
    await()
        .pollInterval(ofMillis(200))
        .untilAsserted(
            () -> {
              cri.removeAllPods();
              assertThat(LeakDetector.findLeaks()).as("leaks").isEmpty();
            });
    assertThat(cri.listContainers()).isEmpty();
    assertThat(plugins.getUnreleasedAttachments()).as("ADDs without a DEL").isEmpty();
  }

  /** Runs the server with the additional {@code flags} until the test ends. */
  protected final void runServerWithFlags(String... flags) {
    server.ensureRunningWith(
        Stream.concat(
                Stream.of(docker.getEndpointFlag(), plugins.getServerFlag()), Stream.of(flags))
            .toArray(String[]::new));
  }

  /** Returns a pod with a host port, so that both the bridge and portmap plugins create state. */
  protected static PodSpec newHostPortPodSpec(String name) {
    return PodSpec.named(name).hostPort(8080, 80);
  }

  /**
   * Asserts that {@code pod}, from {@link #newHostPortPodSpec}, is the only READY pod and serves
   * HTTP.
   */
  protected final void assertOnlyReadyPodServesHttp(Pod pod) {
    assertThat(cri.listSandboxes())
        .filteredOn(sandbox -> sandbox.getState() == SANDBOX_READY)
        .extracting(PodSandbox::getId)
        .containsExactly(pod.id());
    assertThat(LeakDetector.listLeasedAddresses()).containsExactly(pod.getIp());
    pod.withClient(cri).startContainer(ContainerSpec.webServer("web", 80));
    Http.awaitIndexPage(Cluster.NODE_IP, 8080);
  }

  /**
   * Starts {@code call}, then kills and restarts the server once it has triggered {@code fault}.
   */
  protected final void crashServerDuring(Runnable call, Fault fault) {
    CompletableFuture<Void> result = runInBackground(call);
    fault.awaitHit();
    server.kill();
    fault.close();
    assertThat(result).failsWithin(scaleTimeout(ofSeconds(30)));
    server.start();
  }
}

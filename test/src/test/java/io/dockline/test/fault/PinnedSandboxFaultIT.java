package io.dockline.test.fault;

import static io.dockline.api.v1.ContainerState.CONTAINER_CREATED;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_NOTREADY;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_READY;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.await;
import static io.grpc.Status.Code.FAILED_PRECONDITION;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.tuple;

import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.PodSandbox;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Fault;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Shell;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Restarts, reboots and lost state under pods without a pause container. */
@Tag("fault")
@Tag("pinned")
class PinnedSandboxFaultIT extends FaultTest {
  /** What a reboot does to the files and mounts under /run. */
  private static final String CLEAR_RUN_DIRECTORY =
      "grep -oE '/run/(netns|dockline)/[^ ]+' /proc/mounts | sort -u | xargs umount -l; rm -r /run/dockline /run/netns/*";

  @Test
  void sandboxStaysReadyWithItsAddressAcrossRestartsOfDockerAndTheServer() {
    Pod pod = cri.runPod("durable");
    String ip = pod.getIp();
    PodContainer first = pod.startContainer(ContainerSpec.webServer("web", 80));
    first.runScript("echo retained >/dev/shm/file");

    Docker.stopDaemon();
    server.kill();
    Docker.startDaemon();
    server.start();
    first.stop(0);

    assertThat(pod.getState()).isEqualTo(SANDBOX_READY);
    assertThat(pod.getIp()).isEqualTo(ip);
    assertThat(
            pod.startContainer(ContainerSpec.webServer("web", 80).attempt(1))
                .runScript("cat /dev/shm/file"))
        .isEqualTo("retained\n");
    Http.awaitIndexPage(ip, 80);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void sandboxIsNotReadyInTheFirstListAfterReboot(boolean stateIsLost) {
    Pod pod = cri.runPod("rebooted");
    Pod hostPod =
        cri.runPod(
            PodSpec.named("host").hostNetwork().namespaces(n -> n.setIpc(NamespaceMode.NODE)));
    List<PodContainer> apps =
        Stream.of(pod, hostPod).map(p -> p.startContainer(sleeper("app"))).toList();
    server.kill();
    apps.forEach(app -> Docker.post("/containers/" + app.id() + "/kill"));
    Shell.runBash(CLEAR_RUN_DIRECTORY + (stateIsLost ? "; rm -r /var/lib/dockline/*" : ""));
    server.startAndAwaitSocket();

    assertThat(cri.listSandboxes())
        .extracting(PodSandbox::getId, PodSandbox::getState, PodSandbox::getMetadata)
        .containsExactlyInAnyOrder(
            tuple(pod.id(), SANDBOX_NOTREADY, pod.config().getMetadata()),
            tuple(hostPod.id(), SANDBOX_NOTREADY, hostPod.config().getMetadata()));
    assertThat(cri.listContainers()).hasSize(2);
  }

  @Test
  void sandboxWithoutContainersIsListedAfterStateLoss() {
    Pod pod = cri.runPod(PodSpec.named("empty").hostPort(8080, 80));
    server.kill();
    Shell.runBash("rm -r /var/lib/dockline/* /var/lib/cni/cache");
    server.start();

    assertThat(pod.getStatus().getLabelsMap()).isEqualTo(pod.config().getLabelsMap());
    assertThat(pod.getState()).isEqualTo(SANDBOX_NOTREADY);
  }

  @Test
  void startContainerAfterPinWasUnmountedFailsAndMakesSandboxNotReady() {
    Pod pod = cri.runPod("unpinned");
    PodContainer app = pod.createContainer(sleeper("app"));
    Shell.run("umount", "/run/dockline/sandboxes/" + pod.id() + "/ipc");

    assertFailsWith(FAILED_PRECONDITION, app::start, "is not ready");
    assertThat(pod.getState()).isEqualTo(SANDBOX_NOTREADY);
  }

  @Test
  void serverDeathWhileWrapperWaitsLeavesContainerCreatedAndStartable() {
    Pod pod = cri.runPod("interrupted");
    PodContainer app = pod.createContainer(shell("app", "ip -o addr"));
    CompletableFuture<?> start;
    // The channel exists once the request is sent. The server is then held until the wrapper waits.
    try (Fault hang = docker.injectOnce(Fault.Kind.HANG, START_REQUEST)) {
      start = CompletableFuture.runAsync(app::start);
      hang.awaitHit();
      Shell.run("kill", "-STOP", Long.toString(server.getPid()));
    }
    await().until(() -> Shell.tryRun("pgrep", "-f", "^head -n 1").exitCode() == 0);
    server.kill();
    await().until(() -> !Docker.inspectContainer(app.id()).at("/State/Error").asText().isEmpty());
    server.start();

    assertThat(start).failsWithin(Duration.ofSeconds(30));
    assertThat(app.getState()).isEqualTo(CONTAINER_CREATED);
    app.start().awaitExit();
    assertThat(app.readStdout()).containsOnlyOnce(pod.getIp() + "/");
  }
}

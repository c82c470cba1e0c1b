package io.dockline.test.fault;

import static io.dockline.api.v1.PodSandboxState.SANDBOX_NOTREADY;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_READY;
import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Node.scaleTimeout;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Fault;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import io.grpc.Status;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Plugins that fail or stall, and configs that change while a pod runs. */
@Tag("fault")
class NetworkFaultIT extends FaultTest {
  @ParameterizedTest
  @ValueSource(strings = {"bridge.ADD.before", "bridge.ADD.after", "portmap.ADD.after"})
  void runPodSandboxAfterFailedAddLeaksNothingAndSucceedsOnRetry(String step) {
    PodSpec spec = newHostPortPodSpec("failing");
    try (FaultInjectingPlugins.Rule _ = plugins.injectFailure(step, "*")) {
      assertThat(catchStatus(() -> cri.runPod(spec)).getDescription())
          .contains(step.split("\\.")[0], "injected failure");
    }

    assertThat(cri.listSandboxes()).isEmpty();
    LeakDetector.assertNoLeaks();
    assertOnlyReadyPodServesHttp(cri.runPod(spec));
  }

  @Test
  void runPodSandboxRunsAddBeforeDockerStartRespondsButIsNotReady() {
    CompletableFuture<Pod> run;
    try (Fault _ = docker.injectOnce(Fault.Kind.HANG_BEFORE_RESPONSE, START_REQUEST)) {
      run = runInBackground(() -> cri.runPod(newHostPortPodSpec("early").withPauseContainer()));
      await().until(() -> !LeakDetector.listPodNatRules().isEmpty());
      await().during(ofMillis(300)).until(() -> !run.isDone() && cri.listSandboxes().isEmpty());
    }

    assertOnlyReadyPodServesHttp(run.join());
  }

  @Test
  void runPodSandboxWithPauseContainerExitAfterAddLeaksNothing() {
    CompletableFuture<Status> failure;
    try (Fault start = docker.injectOnce(Fault.Kind.HANG_BEFORE_RESPONSE, START_REQUEST)) {
      failure =
          runInBackground(
              () ->
                  catchStatus(() -> cri.runPod(newHostPortPodSpec("ended").withPauseContainer())));
      start.awaitHit();
      await().until(() -> !LeakDetector.listPodNatRules().isEmpty());
      Docker.post("/containers/" + Docker.listContainerIds().getFirst() + "/kill");
    }

    assertThat(failure.join().getDescription()).contains("the pause container has exited");
    assertThat(cri.listSandboxes()).isEmpty();
    LeakDetector.assertNoLeaks();
  }

  @Test
  void sandboxWithFailedAddRemainsListedUntilDelSucceeds() {
    plugins.injectFailure("portmap.ADD.after", "*");
    plugins.injectFailure("bridge.DEL.before", "*");

    assertThat(catchStatus(() -> cri.runPod(newHostPortPodSpec("stuck"))).getDescription())
        .contains("portmap");

    Pod pod = cri.getPod(cri.listSandboxes().getFirst().getId());
    assertThat(catchStatus(pod::stop).getDescription()).contains("bridge", "injected failure");
    assertThat(catchStatus(pod::remove).getDescription()).contains("bridge", "injected failure");
    server.restart();
    assertThat(pod.getState()).isEqualTo(SANDBOX_NOTREADY);
    assertThat(LeakDetector.listLeasedAddresses()).hasSize(1);
    plugins.clearFaults();
    pod.stop();
    assertThat(LeakDetector.listLeasedAddresses()).isEmpty();
  }

  @Test
  void stopPodSandboxDuringAddReleasesNetwork() {
    CompletableFuture<Pod> run;
    CompletableFuture<Pod> stop;
    try (FaultInjectingPlugins.Rule stall = plugins.injectStall("bridge.ADD.after", "*")) {
      run = runInBackground(() -> cri.runPod(newHostPortPodSpec("slow")));
      stall.awaitHit();
      assertThat(cri.listSandboxes()).noneMatch(sandbox -> sandbox.getState() == SANDBOX_READY);
      stop =
          runInBackground(
              cri.getPod(Server.STATE_DIRECTORY.resolve("sandboxes").toFile().list()[0])::stop);
      await().during(ofMillis(500)).until(() -> !run.isDone());
    }

    stop.join();
    await().until(run::isDone);

    assertThat(cri.listSandboxes()).noneMatch(sandbox -> sandbox.getState() == SANDBOX_READY);
    assertThat(plugins.getUnreleasedAttachments()).isEmpty();
  }

  @Test
  void stopPodSandboxWithFailedDelMarksSandboxNotReady() {
    Pod pod = cri.runPod(newHostPortPodSpec("half-stopped"));
    plugins.injectFailure("bridge.DEL.after", "*");

    assertThat(catchStatus(pod::stop).getDescription()).contains("injected failure");

    assertThat(pod.getState()).isEqualTo(SANDBOX_NOTREADY);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void stopPodSandboxAfterConfigChangeUsesStoredConfig(boolean replaced) throws IOException {
    Path directory = Node.createTempDirectory("net.d");
    Shell.runBash("cp /etc/cni/net.d/* " + directory);
    runServerWithFlags("--cni-conf-dir=" + directory);
    Pod pod = cri.runPod(newHostPortPodSpec("moved"));

    Shell.runBash("rm " + directory + "/*");
    if (replaced) {
      Files.writeString(
          directory.resolve("10-other.conf"),
          "{\"cniVersion\": \"1.0.0\", \"name\": \"other\", \"type\": \"loopback\"}");
    }
    server.restart();
    pod.stop();

    assertThat(LeakDetector.listLeasedAddresses()).isEmpty();
    assertThat(LeakDetector.listPodNatRules()).isEmpty();
  }

  @Test
  void stopPodSandboxRunsExactlyOneDelForEachAdd() {
    cri.runPod(PodSpec.named("host").hostNetwork()).stop().remove();
    catchStatus(
        () -> cri.runPod(newHostPortPodSpec("unstarted").sysctl("net.core.no_such_key", "1")));
    cri.removeAllPods();
    assertThat(plugins.getCalls()).isEmpty();

    Pod pod = cri.runPod("plain").stop();
    server.restart();
    pod.stop().remove();

    assertThat(plugins.getCalls())
        .containsExactly("ADD bridge " + pod.id(), "DEL bridge " + pod.id());
  }

  @Test
  void runPodSandboxKillsHungPluginAtRequestTimeout() {
    Pod imagePuller = cri.runPod(PodSpec.named("pulls-the-pause-image").hostNetwork());
    imagePuller.remove();
    runServerWithFlags("--runtime-request-timeout=" + scaleTimeout(ofSeconds(4)).toSeconds() + "s");
    plugins.injectStall("bridge.ADD.after", "*");

    assertThat(catchStatus(() -> cri.runPod(newHostPortPodSpec("hung"))).getDescription())
        .contains("bridge");

    await().until(() -> !plugins.isRunning());
    assertThat(LeakDetector.listLeasedAddresses()).isEmpty();
  }
}

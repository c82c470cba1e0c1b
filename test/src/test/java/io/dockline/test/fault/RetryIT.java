package io.dockline.test.fault;

import static io.dockline.api.v1.ContainerState.CONTAINER_EXITED;
import static io.dockline.api.v1.ContainerState.CONTAINER_RUNNING;
import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.dockline.test.fixture.Invariants.assertHoldsThroughout;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Node.scaleTimeout;
import static io.grpc.Status.Code.ALREADY_EXISTS;
import static io.grpc.Status.Code.DEADLINE_EXCEEDED;
import static io.grpc.Status.Code.UNAVAILABLE;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Fault;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.grpc.Context;
import io.grpc.Status;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** RPCs that fail, are cancelled, are duplicated or race. */
@Tag("fault")
class RetryIT extends FaultTest {
  @ParameterizedTest
  @EnumSource(names = {"FAIL", "DISCONNECT", "DISCONNECT_BEFORE_RESPONSE"})
  void everyRpcRetriedAfterDockerFailureSucceeds(Fault.Kind kind) {
    PodSpec spec = newHostPortPodSpec("retried").withPauseContainer();
    retryAfterFault(kind, CREATE_REQUEST, () -> cri.runPod(spec)).remove();
    Pod pod = retryAfterFault(kind, START_REQUEST, () -> cri.runPod(spec));
    assertOnlyReadyPodServesHttp(pod);

    PodContainer app =
        retryAfterFault(
            kind,
            CREATE_REQUEST,
            () -> pod.createContainer(shell("app", "echo once; exec sleep 1000")));
    assertThat(Docker.listContainerIds()).hasSize(3);
    assertThat(retryAfterFault(kind, START_REQUEST, app::start).getState())
        .isEqualTo(CONTAINER_RUNNING);
    assertThat(app.awaitOutput("once").readStdout()).isEqualTo("once\n");
    assertThat(
            retryAfterFault(kind, "POST /containers/\\w+/(stop|kill)", () -> app.stop(0))
                .getState())
        .isEqualTo(CONTAINER_EXITED);
    retryAfterFault(kind, "DELETE /containers/", app::remove);
    retryAfterFault(kind, "DELETE /containers/", pod::remove);

    assertThat(Docker.listContainerIds()).isEmpty();
  }

  @Test
  void runPodSandboxRetriedAfterCancellationCreatesOneSandbox() {
    PodSpec spec = newHostPortPodSpec("cancelled");
    CompletableFuture<Pod> retry;
    try (FaultInjectingPlugins.Rule stall = plugins.injectStall("bridge.ADD.after", "*")) {
      cancelCall(() -> cri.runPod(spec), stall::awaitHit);
      retry = runInBackground(() -> cri.runPod(spec));
    }

    assertOnlyReadyPodServesHttp(retry.join());
    assertThat(Docker.listContainerIds()).hasSize(retry.join().hasPauseContainer() ? 2 : 1);
  }

  @Test
  void createAndStartRetriedAfterCancellationRunOneContainer() {
    Pod pod = cri.runPod("cancelled");
    try (Fault hang = docker.injectOnce(Fault.Kind.HANG_BEFORE_RESPONSE, CREATE_REQUEST)) {
      cancelCall(() -> pod.createContainer(sleeper("app")), hang::awaitHit);
    }
    PodContainer app = pod.createContainer(sleeper("app"));
    try (Fault hang = docker.injectOnce(Fault.Kind.HANG_BEFORE_RESPONSE, START_REQUEST)) {
      cancelCall(app::start, hang::awaitHit);
    }

    assertThat(app.start().getState()).isEqualTo(CONTAINER_RUNNING);
    assertThat(Docker.listContainerIds()).containsExactlyInAnyOrder(pod.listDockerIds(app));
  }

  @Test
  void runPodSandboxRetriedAfterDockerCreateTimeoutSucceeds() {
    cri.runPod(PodSpec.named("pulls-the-pause-image").withPauseContainer().hostNetwork()).remove();
    runServerWithFlags("--runtime-request-timeout=" + scaleTimeout(ofSeconds(4)).toSeconds() + "s");
    PodSpec spec = newHostPortPodSpec("late").withPauseContainer();

    try (Fault _ = docker.injectOnce(Fault.Kind.HANG_BEFORE_RESPONSE, CREATE_REQUEST)) {
      assertThat(catchStatus(() -> cri.runPod(spec)).getCode())
          .isIn(DEADLINE_EXCEEDED, UNAVAILABLE);
      assertOnlyReadyPodServesHttp(cri.runPod(spec));
    }

    assertThat(Docker.listContainerIds()).hasSize(2);
  }

  @Test
  void startContainerRetriedAfterLostResponseDoesNotRunJobTwice() {
    PodContainer job = cri.runPod("once").createContainer(shell("job", "echo ran"));
    docker.filterEvents(_ -> "");
    try (Fault start = docker.injectOnce(Fault.Kind.HANG, START_REQUEST)) {
      CompletableFuture<PodContainer> first = runInBackground(job::start);
      start.awaitHit();
      try (Fault _ = docker.injectAlways(Fault.Kind.DISCONNECT, "GET /containers/")) {
        start.close();
        assertThat(first).failsWithin(scaleTimeout(ofSeconds(30)));
        Docker.post("/containers/" + job.id() + "/wait");
      }
    }

    assertFailsWith(Status.Code.FAILED_PRECONDITION, job::start);
    assertThat(job.readStdout()).isEqualTo("ran\n");
  }

  @Test
  void runPodSandboxRetriedAfterFailedCleanupSucceeds() {
    cri.runPod(PodSpec.named("probes-the-pause-image").hostNetwork()).remove();
    PodSpec spec = newHostPortPodSpec("stuck");
    try (FaultInjectingPlugins.Rule _ = plugins.injectFailure("bridge.ADD.after", "*");
        Fault _ = docker.injectAlways(Fault.Kind.FAIL, "DELETE /containers/")) {
      assertThat(catchStatus(() -> cri.runPod(spec)).getDescription()).contains("injected failure");
    }

    assertOnlyReadyPodServesHttp(cri.runPod(spec));
  }

  @Test
  void duplicateCreateRequestsPreserveOriginal() {
    PodSpec spec = newHostPortPodSpec("original");
    List<Pod> pods = runConcurrently(Collections.nCopies(4, () -> cri.runPod(spec)));
    Pod pod = pods.getFirst();
    List<PodContainer> apps =
        runConcurrently(Collections.nCopies(4, () -> pod.createContainer(sleeper("app"))));
    PodContainer app = apps.getFirst().start();

    assertThat(pods).containsOnly(pod);
    assertThat(apps).containsOnly(app);
    assertFailsWith(
        ALREADY_EXISTS,
        () -> cri.runPod(spec.label("other", "request")),
        pod.id().substring(0, 12));
    assertFailsWith(
        ALREADY_EXISTS,
        () -> pod.createContainer(sleeper("app").env("OTHER", "request")),
        app.id().substring(0, 12));
    assertThat(app.getState()).isEqualTo(CONTAINER_RUNNING);
    assertOnlyReadyPodServesHttp(pod);
  }

  @ParameterizedTest
  @ValueSource(strings = {CREATE_REQUEST, START_REQUEST})
  void stopPodSandboxRacingCreateOrStartLeavesNoRunningContainer(String request) {
    Pod pod = cri.runPod("raced");
    CompletableFuture<PodContainer> start;
    CompletableFuture<Pod> stop;
    try (Fault hang = docker.injectOnce(Fault.Kind.HANG, request)) {
      start = runInBackground(() -> pod.startContainer(sleeper("app")));
      hang.awaitHit();
      stop = runInBackground(pod::stop);
      assertHoldsThroughout(ofMillis(300), () -> assertThat(start).isNotDone());
    }

    stop.join();
    await().until(start::isDone);

    assertThat(LeakDetector.listContainerProcesses()).isEmpty();
    assertThat(cri.listContainers())
        .noneMatch(container -> container.getState() == CONTAINER_RUNNING);
    await().untilAsserted(() -> assertThat(Docker.get("/containers/json")).isEmpty());
  }

  @Test
  void concurrentStopsAndRemovesAllSucceed() {
    Pod pod = cri.runPod(newHostPortPodSpec("raced"));
    PodContainer app = pod.startContainer(shell("app", "exec sleep 1000"));
    List<Supplier<Object>> calls =
        List.of(
            () -> app.stop(100),
            pod::stop,
            app::remove,
            pod::remove,
            () -> app.stop(0),
            pod::stop,
            pod::remove);

    assertThat(runInBackground(() -> runConcurrently(calls)))
        .succeedsWithin(scaleTimeout(ofSeconds(30)));

    assertThat(Docker.listContainerIds()).isEmpty();
    assertThat(cri.listSandboxes()).isEmpty();
  }

  /**
   * Runs {@code call} with a fault injected, ignores the outcome, and returns the result of a
   * retry.
   */
  private <T> T retryAfterFault(Fault.Kind kind, String request, Supplier<T> call) {
    try (Fault fault = docker.injectOnce(kind, request)) {
      CompletableFuture<T> first = runInBackground(call);
      fault.awaitHit();
      await().until(first::isDone);
    }
    return call.get();
  }

  private static void cancelCall(Runnable call, Runnable awaitCancellationPoint) {
    CompletableFuture<Status> failure;
    try (Context.CancellableContext context = Context.current().withCancellation()) {
      failure = runInBackground(() -> catchStatus(context.wrap(call)));
      awaitCancellationPoint.run();
    }
    assertThat(failure.join().getCode()).isEqualTo(Status.Code.CANCELLED);
  }

  private static <T> List<T> runConcurrently(List<Supplier<T>> calls) {
    List<CompletableFuture<T>> started = calls.stream().map(call -> runInBackground(call)).toList();
    return started.stream().map(CompletableFuture::join).toList();
  }
}

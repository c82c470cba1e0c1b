package io.dockline.test.fault;

import static io.dockline.api.v1.ContainerState.CONTAINER_CREATED;
import static io.dockline.api.v1.ContainerState.CONTAINER_EXITED;
import static io.dockline.api.v1.ContainerState.CONTAINER_RUNNING;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_NOTREADY;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_READY;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Node.scaleTimeout;
import static io.grpc.Status.Code.ALREADY_EXISTS;
import static io.grpc.Status.Code.FAILED_PRECONDITION;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static io.grpc.Status.Code.NOT_FOUND;
import static io.grpc.Status.Code.UNIMPLEMENTED;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofMinutes;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.Container;
import io.dockline.api.v1.ContainerState;
import io.dockline.api.v1.PodSandbox;
import io.dockline.api.v1.PodSandboxStatus;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Server;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Collectors;

/**
 * Runs random pod lifecycles, retrying each call until it succeeds, as kubelet does. No other
 * client modifies its pods, so every list and status must match {@link #expectedStates}.
 */
final class RandomClient implements AutoCloseable {
  private static final Set<Status.Code> NON_RETRYABLE_CODES =
      Set.of(
          INVALID_ARGUMENT,
          ALREADY_EXISTS,
          NOT_FOUND,
          FAILED_PRECONDITION,
          UNIMPLEMENTED,
          Status.Code.UNKNOWN);

  private final CriClient cri;
  private final Random random;
  private final int clientIndex;
  private final Semaphore completedMutations;
  private final Map<String, ContainerState> expectedStates = new LinkedHashMap<>();

  /** Each successful mutating call releases one permit of {@code completedMutations}. */
  RandomClient(int clientIndex, Random random, Semaphore completedMutations) {
    this.completedMutations = completedMutations;
    this.cri =
        CriClient.connect(Server.SOCKET)
            .withApiVersion(CriClient.ApiVersion.values()[clientIndex % 2]);
    this.clientIndex = clientIndex;
    this.random = random;
  }

  void runPodLifecycle() {
    PodSpec spec =
        PodSpec.named("client" + clientIndex).cgroupParent(Node.getCgroupParent("random"));
    int network = random.nextInt(8);
    if (network == 0) {
      spec.hostNetwork();
    } else if (network == 1) {
      spec.hostPort(9000 + clientIndex, 80);
    }
    Pod pod = mutateWithRetry(client -> client.runPod(spec)).withClient(cri);
    PodSandboxStatus status = callWithRetry(pod::getStatus);
    assertThat(status.getState()).as(pod.id()).isEqualTo(SANDBOX_READY);
    String address = status.getNetwork().getIp();
    if (network != 0) {
      assertThat(readLease(address)).as("the lease of " + address).contains(pod.id());
    }

    expectedStates.clear();
    int containerCount = random.nextInt(5) == 0 ? 2 : 1;
    for (int i = 0; i < containerCount; i++) {
      runContainerLifecycle(pod, "app" + i);
    }
    assertThat(callWithRetry(pod::getStatus)).isEqualTo(status);

    if (random.nextInt(4) > 0) {
      mutateWithRetry(client -> pod.withClient(client).stop());
      assertThat(callWithRetry(pod::getState)).as(pod.id()).isEqualTo(SANDBOX_NOTREADY);
      assertThat(readLease(address)).doesNotContain(pod.id());
      assertThat(listContainerStates(pod))
          .doesNotContainValue(CONTAINER_RUNNING)
          .containsOnlyKeys(expectedStates.keySet());
    }
    mutateWithRetry(client -> pod.withClient(client).remove());
    assertThat(callWithRetry(cri::listSandboxes))
        .extracting(PodSandbox::getId)
        .doesNotContain(pod.id());
    assertThat(listContainerStates(pod)).isEmpty();
  }

  private void runContainerLifecycle(Pod pod, String name) {
    boolean isJob = random.nextBoolean();
    int exitCode = random.nextInt(100);
    int lineCount = 1 + random.nextInt(300);
    ContainerSpec spec =
        shell(name, isJob ? "seq " + lineCount + "; exit " + exitCode : "exec sleep 1000");
    PodContainer app =
        mutateWithRetry(client -> pod.withClient(client).createContainer(spec)).withClient(cri);
    assertContainerState(pod, app, CONTAINER_CREATED);

    if (random.nextInt(8) > 0) {
      // A job may have exited after a StartContainer whose response was lost.
      mutateWithRetry(
          client ->
              isJob && app.getState() == CONTAINER_EXITED
                  ? app
                  : startContainer(app.withClient(client), isJob));
      if (isJob) {
        await(ofMinutes(2))
            .alias("the exit of " + app.id())
            .until(() -> callWithRetry(app::getState), CONTAINER_EXITED::equals);
        assertThat(callWithRetry(app::getStatus).getExitCode()).as(app.id()).isEqualTo(exitCode);
        assertThat(callWithRetry(app::readStdout))
            .as(app.id())
            .isEqualTo(CanaryPod.formatSequence(lineCount));
      }
      assertContainerState(pod, app, isJob ? CONTAINER_EXITED : CONTAINER_RUNNING);
      if (random.nextBoolean()) {
        mutateWithRetry(client -> app.withClient(client).stop(0));
        assertContainerState(pod, app, CONTAINER_EXITED);
        assertThat(callWithRetry(app::getStatus).getExitCode())
            .as(app.id())
            .isEqualTo(isJob ? exitCode : 137);
      }
    }
    if (random.nextBoolean()) {
      mutateWithRetry(client -> app.withClient(client).remove());
      expectedStates.remove(app.id());
      assertThat(listContainerStates(pod)).isEqualTo(expectedStates);
    }
  }

  private static PodContainer startContainer(PodContainer app, boolean mayHaveExited) {
    try {
      return app.start();
    } catch (StatusRuntimeException e) {
      if (mayHaveExited && e.getStatus().getCode() == FAILED_PRECONDITION) {
        return app;
      }
      throw e;
    }
  }

  private void assertContainerState(Pod pod, PodContainer app, ContainerState state) {
    expectedStates.put(app.id(), state);
    assertThat(listContainerStates(pod)).isEqualTo(expectedStates);
  }

  private Map<String, ContainerState> listContainerStates(Pod pod) {
    return callWithRetry(cri::listContainers).stream()
        .filter(container -> container.getPodSandboxId().equals(pod.id()))
        .collect(Collectors.toMap(Container::getId, Container::getState));
  }

  /** Retries {@code call} until it succeeds. One first attempt in eight has a short deadline. */
  private <T> T mutateWithRetry(Function<CriClient, T> call) {
    AtomicReference<CriClient> nextClient =
        new AtomicReference<>(
            random.nextInt(8) == 0 ? cri.withDeadline(ofMillis(1 + random.nextInt(200))) : cri);
    T result = callWithRetry(() -> call.apply(nextClient.getAndSet(cri)));
    completedMutations.release();
    return result;
  }

  private <T> T callWithRetry(Supplier<T> call) {
    Instant connectedSince = Instant.now();
    while (true) {
      try {
        return call.get();
      } catch (StatusRuntimeException e) {
        // Kills can starve a call indefinitely, so the timeout restarts at each disconnect.
        if (!cri.isConnected()) {
          connectedSince = Instant.now();
        }
        // A status with a cause was generated by the client, e.g. on a closed connection.
        if ((e.getCause() == null && NON_RETRYABLE_CODES.contains(e.getStatus().getCode()))
            || Instant.now().isAfter(connectedSince.plus(scaleTimeout(ofMinutes(2))))) {
          throw e;
        }
        await(ofMinutes(2))
            .pollDelay(ofMillis(50))
            .pollInterval(ofMillis(50))
            .until(cri::isConnected);
      }
    }
  }

  /** Returns the host-local plugin's lease file for {@code address}, or an empty string. */
  private static String readLease(String address) {
    try {
      return Files.readString(Path.of("/var/lib/cni/networks/lab", address));
    } catch (IOException notLeased) {
      return "";
    }
  }

  @Override
  public void close() {
    cri.close();
  }
}

package io.dockline.test.fault;

import static io.dockline.api.v1.ContainerState.CONTAINER_RUNNING;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_READY;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.grpc.Status.Code.UNAVAILABLE;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.Container;
import io.dockline.api.v1.PodSandbox;
import io.dockline.api.v1.PodSandboxStatus;
import io.dockline.test.fixture.Cluster;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.CriLog;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** A pod that no fault may affect, and a checker that compares each list with the previous ones. */
final class CanaryPod {
  private static final int STATE_REMOVED = Integer.MAX_VALUE;

  private final CriClient cri;
  private final Pod pod;
  private final PodContainer counter;
  private final PodSandboxStatus initialStatus;
  private final Map<String, Integer> sandboxStates = new HashMap<>();
  private final Map<String, Integer> containerStates = new HashMap<>();

  CanaryPod(CriClient cri) {
    this.cri = cri;
    pod = cri.runPod(PodSpec.named("canary").hostPort(8080, 80));
    counter =
        pod.startContainer(
            shell(
                "counter",
                "httpd -h /var/www; i=0; until test -e /tmp/end; do echo $((i += 1)); sleep 0.2; done; echo $i >&2"));
    initialStatus = pod.getStatus();
  }

  /** Returns the output of {@code seq count}. */
  static String formatSequence(int count) {
    return IntStream.rangeClosed(1, count).mapToObj(i -> i + "\n").collect(Collectors.joining());
  }

  /** Asserts that the canary is running and no state has regressed, unless the server is down. */
  void assertListsConsistent() {
    try {
      assertNoRegressionAndUpdate(
          sandboxStates,
          cri.listSandboxes().stream()
              .collect(Collectors.toMap(PodSandbox::getId, PodSandbox::getStateValue)));
      assertNoRegressionAndUpdate(
          containerStates,
          cri.listContainers().stream()
              .collect(Collectors.toMap(Container::getId, Container::getStateValue)));
      assertThat(sandboxStates.get(pod.id()))
          .as("the canary sandbox")
          .isEqualTo(SANDBOX_READY.getNumber());
      assertThat(containerStates.get(counter.id()))
          .as("the canary container")
          .isEqualTo(CONTAINER_RUNNING.getNumber());
    } catch (StatusRuntimeException e) {
      assertThat(e.getStatus().getCode()).as("%s", e).isIn(UNAVAILABLE, Status.Code.UNKNOWN);
    }
  }

  void assertUnaffected() {
    assertThat(pod.getStatus()).isEqualTo(initialStatus);
    Http.awaitIndexPage(Cluster.NODE_IP, 8080);
    counter.execSync(60, "touch", "/tmp/end");
    assertThat(counter.awaitExit().getExitCode()).isZero();
    int lineCount = Integer.parseInt(CriLog.getStreamText(counter.readLog(), "stderr").strip());
    assertThat(counter.readStdout()).isEqualTo(formatSequence(lineCount));
  }

  // The enum values of PodSandboxState and ContainerState increase in lifecycle order.
  private static void assertNoRegressionAndUpdate(
      Map<String, Integer> lastStates, Map<String, Integer> listedStates) {
    listedStates.forEach(
        (id, state) ->
            assertThat(state)
                .as("the state of " + id)
                .isGreaterThanOrEqualTo(lastStates.getOrDefault(id, 0)));
    lastStates.replaceAll((_, _) -> STATE_REMOVED);
    lastStates.putAll(listedStates);
  }
}

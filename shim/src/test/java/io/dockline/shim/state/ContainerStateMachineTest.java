package io.dockline.shim.state;

import static io.dockline.shim.state.InspectResponses.buildResponse;
import static io.dockline.shim.state.InspectResponses.buildState;
import static io.dockline.shim.state.InspectResponses.created;
import static io.dockline.shim.state.InspectResponses.exited;
import static io.dockline.shim.state.InspectResponses.running;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.ByteString;
import io.dockline.api.v1.ContainerState;
import io.dockline.api.v1.ContainerStatus;
import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.state.LifecycleEvent.Inspected;
import io.dockline.shim.state.LifecycleEvent.Missing;
import io.dockline.shim.state.LifecycleEvent.ProcessExited;
import io.dockline.shim.state.LifecycleEvent.ResourcesUpdated;
import io.dockline.shim.state.LifecycleEvent.StartRequested;
import io.dockline.shim.state.LifecycleEvent.StopFailed;
import io.dockline.shim.state.LifecycleEvent.StopRequested;
import java.util.OptionalInt;
import org.junit.jupiter.api.Test;

class ContainerStateMachineTest {
  private static final long NOW = 100_000_000_000L;
  private static final ExitEvidence DIED_WITH_3 = new ExitEvidence(OptionalInt.of(3), 0, false);

  private final Container created =
      Container.ofCreated(
          "id",
          ContainerRecord.newBuilder().setRequestDigest(ByteString.copyFromUtf8("digest")).build());
  private final Container running = applyAll(created, new StartRequested(), inspect(running(5)));

  @Test
  void failedStartIsStartErrorWithCode128AndCause() {
    var failed = buildState("created", 0, 127, false, "exec: no such file", 0, 0);
    assertExit(applyAll(created, new StartRequested(), inspect(failed)), 128, "StartError");
    assertThat(applyAll(created, inspect(failed)).status().getMessage())
        .isEqualTo("exec: no such file");
  }

  @Test
  void startAbortedByDisconnectStaysCreated() {
    var aborted = buildState("created", 0, 128, false, "shim: context canceled", 0, 0);
    assertThat(applyAll(created, new StartRequested(), inspect(aborted)).phase())
        .isEqualTo(Container.Phase.START_REQUESTED);
  }

  @Test
  void missingKeepsRecordedExit() {
    Container exited = applyAll(running, inspect(exited(5, 0, false)));
    assertThat(applyAll(exited, new Missing(ExitEvidence.NONE, NOW))).isSameAs(exited);
    assertExit(exited, 0, "Completed");
  }

  @Test
  void missingWhileRunningExitsWithCodeOfDieEventOrUnknown() {
    assertExit(applyAll(running, new Missing(DIED_WITH_3, NOW)), 3, "Error");
    assertExit(applyAll(running, new Missing(ExitEvidence.NONE, NOW)), 255, "Unknown");
  }

  @Test
  void missingExitsUnstartedContainerOnlyIfItMayHaveRun() {
    Missing missing = new Missing(ExitEvidence.NONE, NOW);
    assertThat(applyAll(created, missing)).isSameAs(created);
    assertExit(applyAll(created, new StartRequested(), missing), 255, "Unknown");
  }

  @Test
  void restartThroughDockerReportsExitOfFirstRun() {
    var rerun = buildResponse("id", running(9), "none", 0);
    Container restarted = applyAll(running, new Inspected(rerun, DIED_WITH_3, NOW));
    assertExit(restarted, 3, "Error");
    assertThat(restarted.process().getStartedAt()).isEqualTo(running.process().getStartedAt());
    assertExit(applyAll(running, inspect(exited(9, 137, true))), 255, "Unknown");
  }

  @Test
  void exitCodeThatDockerReportsLateReplacesUnknown() {
    Container lost =
        applyAll(running, new ProcessExited(ExitEvidence.NONE, NOW), inspect(running(5)));
    assertExit(lost, 255, "Unknown");
    assertExit(applyAll(lost, inspect(exited(5, 0, false))), 0, "Completed");
  }

  @Test
  void exitWithoutExitCodeIsNotCompleted() {
    assertExit(
        applyAll(running, inspect(buildState("exited", 0, null, false, "", 5, 6))), 255, "Unknown");
  }

  @Test
  void responseWithoutDetailsKeepsLimits() {
    var limits = LinuxContainerResources.newBuilder().setCpuShares(512).build();
    var partial =
        new Inspected(buildResponse("id", exited(5, 0, false), "", 0), ExitEvidence.NONE, NOW);
    assertThat(applyAll(running, new ResourcesUpdated(limits), partial).resources())
        .isEqualTo(limits);
  }

  @Test
  void oomKillCountsUnlessStopIsInProgress() {
    Inspected killed = inspect(exited(5, 137, true));
    assertExit(applyAll(running, killed), 137, "OOMKilled");
    assertExit(applyAll(running, new StopRequested(), killed), 137, "Error");
    assertExit(applyAll(running, new StopRequested(), new StopFailed(), killed), 137, "OOMKilled");
  }

  @Test
  void cgroupCounterReplacesDockerOomFlag() {
    var counted = new ExitEvidence(OptionalInt.empty(), 0, true);
    assertExit(
        applyAll(
            running,
            new Inspected(buildResponse("id", exited(5, 137, false), "none", 0), counted, NOW)),
        137,
        "OOMKilled");
    assertExit(
        applyAll(
            running,
            new Inspected(buildResponse("id", exited(5, 0, false), "none", 0), counted, NOW)),
        0,
        "Completed");
  }

  private static Inspected inspect(ContainerInspectResponse.State state) {
    return new Inspected(buildResponse("id", state, "none", 0), ExitEvidence.NONE, NOW);
  }

  private static Container applyAll(Container container, LifecycleEvent... events) {
    for (LifecycleEvent event : events) {
      container = ContainerStateMachine.apply(container, event);
    }
    return container;
  }

  private static void assertExit(Container container, int exitCode, String reason) {
    assertThat(container.status())
        .extracting(
            ContainerStatus::getState, ContainerStatus::getExitCode, ContainerStatus::getReason)
        .containsExactly(ContainerState.CONTAINER_EXITED, exitCode, reason);
  }
}

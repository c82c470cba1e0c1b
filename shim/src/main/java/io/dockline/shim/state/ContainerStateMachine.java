package io.dockline.shim.state;

import io.dockline.api.v1.ContainerState;
import io.dockline.api.v1.LinuxContainerConfig;
import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.persistence.format.Process;
import io.dockline.shim.spec.ResourceTranslator;
import io.dockline.shim.state.Container.Phase;
import io.dockline.shim.state.LifecycleEvent.Inspected;
import io.dockline.shim.state.LifecycleEvent.Missing;
import io.dockline.shim.state.LifecycleEvent.ProcessExited;
import io.dockline.shim.state.LifecycleEvent.ResourceUpdateRequested;
import io.dockline.shim.state.LifecycleEvent.ResourcesSynced;
import io.dockline.shim.state.LifecycleEvent.ResourcesUpdated;
import io.dockline.shim.state.LifecycleEvent.StartRequested;
import io.dockline.shim.state.LifecycleEvent.StopFailed;
import io.dockline.shim.state.LifecycleEvent.StopRequested;

/**
 * All transitions of a container. Pure.
 *
 * <pre>
 * CREATED --StartRequested--> START_REQUESTED --Inspected--> RUNNING --StopRequested--> STOPPING
 *                             UNCLAIMED ------Inspected-->     |     &lt;--StopFailed-----   |
 *                                 |                            |                          |
 *                                 +---- Inspected, ProcessExited, Missing ----> EXITED &lt;--+
 * </pre>
 *
 * <p>No event unlists a container: only RemoveContainer does, through {@link StateStore#delete}.
 * EXITED is final, except that Docker may supply the exit code or the OOM flag late.
 */
public final class ContainerStateMachine {
  private ContainerStateMachine() {}

  /** Returns the next version of {@code current}, or {@code current} itself if nothing changes. */
  public static Container apply(Container current, LifecycleEvent event) {
    Phase phase = current.phase();
    ContainerRecord.Builder next = current.record().toBuilder();
    switch (event) {
      case StopRequested _ when phase == Phase.RUNNING -> next.setStopRequested(true);
      case StopFailed _ when phase == Phase.STOPPING -> next.setStopRequested(false);
      case Inspected inspected -> applyInspect(next, inspected);
      case ProcessExited(ExitEvidence evidence, long time) when current.isRunning() ->
          applyLoss(
              next,
              "the process exited, and Docker has not reported its exit code",
              evidence,
              time);
      // A container that certainly never ran stays CREATED. Kubelet replaces it, whereas an exit
      // would fail a pod with restartPolicy Never.
      case Missing(ExitEvidence evidence, long time) when phase != Phase.CREATED ->
          applyLoss(next, "the container was removed through Docker", evidence, time);
      case ResourcesUpdated(LinuxContainerResources resources) ->
          next.getConfigBuilder().getLinuxBuilder().setResources(resources);
      case ResourceUpdateRequested _ -> next.setResourcesUnsynced(true);
      case ResourcesSynced _ -> next.setResourcesUnsynced(false);
      default -> {}
    }
    ContainerRecord record = next.build();
    boolean firstStart = phase == Phase.CREATED && event instanceof StartRequested;
    return record.equals(current.record()) && !firstStart
        ? current
        : new Container(
            current.id(), current.version() + 1, record, firstStart || phase != Phase.CREATED);
  }

  private static void applyInspect(ContainerRecord.Builder record, Inspected event) {
    ContainerInspectResponse response = event.response();
    Process process =
        ProcessStateMachine.applyInspect(
            record.getProcess(), response.state(), event.evidence(), event.time());
    boolean sameRun = !response.state().isRerunOf(process.getStartedAt());
    setProcess(record, process, sameRun && response.state().oomKilled(), event.evidence());
    if (!response.hasDetails()) {
      return;
    }
    if (!record.getResourcesUnsynced()) {
      LinuxContainerConfig.Builder linux = record.getConfigBuilder().getLinuxBuilder();
      linux.setResources(
          ResourceTranslator.applyInspectedLimits(linux.getResources(), response.hostConfig()));
    }
    record.clearVolumePaths().addAllVolumePaths(response.getVolumePaths());
    response.findUpperDirectory().ifPresent(record::setLayerPath);
  }

  private static void applyLoss(
      ContainerRecord.Builder record, String cause, ExitEvidence evidence, long time) {
    Process process = ProcessStateMachine.applyLoss(record.getProcess(), cause, evidence, time);
    setProcess(record, process, /* dockerOomFlag= */ false, evidence);
  }

  private static void setProcess(
      ContainerRecord.Builder record,
      Process process,
      boolean dockerOomFlag,
      ExitEvidence evidence) {
    record.setProcess(process);
    // The SIGKILL of a requested stop is not an OOM kill, even if a child process had one.
    if (process.getState() == ContainerState.CONTAINER_EXITED
        && !record.getStopRequested()
        && ProcessStateMachine.isOomKilled(process, dockerOomFlag, evidence)) {
      record.getProcessBuilder().setOomKilled(true);
    }
  }
}

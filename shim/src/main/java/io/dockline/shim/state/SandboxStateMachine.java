package io.dockline.shim.state;

import io.dockline.api.v1.ContainerState;
import io.dockline.api.v1.LinuxPodSandboxConfig;
import io.dockline.api.v1.UpdatePodSandboxResourcesRequest;
import io.dockline.shim.adoption.Adoption;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.persistence.format.Process;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.persistence.format.SandboxRecord.Phase;
import io.dockline.shim.state.LifecycleEvent.AdoptionRepeated;
import io.dockline.shim.state.LifecycleEvent.Inspected;
import io.dockline.shim.state.LifecycleEvent.Missing;
import io.dockline.shim.state.LifecycleEvent.NamespacesLost;
import io.dockline.shim.state.LifecycleEvent.NetworkAttached;
import io.dockline.shim.state.LifecycleEvent.NetworkReleased;
import io.dockline.shim.state.LifecycleEvent.PodResourcesUpdated;
import io.dockline.shim.state.LifecycleEvent.ProcessExited;
import io.dockline.shim.state.LifecycleEvent.StopCompleted;
import io.dockline.shim.state.LifecycleEvent.StopRequested;
import java.util.List;

/**
 * All transitions of a sandbox. Pure.
 *
 * <pre>
 * STARTING --NetworkAttached--> READY --StopRequested--> STOPPING --StopCompleted--> STOPPED
 *    ^                            ^                                                     ^
 *    | Inspected: never started   | AdoptionRepeated                                    |
 * UNRECORDED ---------------------+--------------------------------StopCompleted--------+
 * </pre>
 *
 * <p>The pause process has its own state, from {@link ProcessStateMachine}. CRI's state is READY
 * only in the phase READY, and with a running pause process if the sandbox has one. {@link
 * NamespacesLost} acts as a stop request. A sandbox that never became ready stays STARTING when it
 * is stopped, which lets a retry of its RunPodSandbox replace it.
 */
public final class SandboxStateMachine {
  private SandboxStateMachine() {}

  /** Returns the next version of {@code current}, or {@code current} itself if nothing changes. */
  public static Sandbox apply(Sandbox current, LifecycleEvent event) {
    Phase phase = current.phase();
    Process process = current.process();
    SandboxRecord.Builder next = current.record().toBuilder();
    switch (event) {
      case Inspected(ContainerInspectResponse response, ExitEvidence evidence, long time) -> {
        next.setProcess(
            ProcessStateMachine.applyInspect(process, response.state(), evidence, time));
        if (phase == Phase.UNRECORDED
            && next.getProcess().getState() == ContainerState.CONTAINER_CREATED) {
          next.setPhase(Phase.STARTING);
        }
      }
      case ProcessExited(ExitEvidence evidence, long time) ->
          next.setProcess(ProcessStateMachine.applyLoss(process, "", evidence, time));
      case Missing(ExitEvidence evidence, long time) ->
          next.setProcess(ProcessStateMachine.applyLoss(process, "", evidence, time));
      case NetworkAttached(List<String> ips) when phase == Phase.STARTING ->
          next.setPhase(Phase.READY).clearIps().addAllIps(ips);
      case StopRequested _, NamespacesLost _ when phase == Phase.READY ->
          next.setPhase(Phase.STOPPING);
      case NetworkReleased _ when phase != Phase.READY -> next.clearIps();
      case StopCompleted _ when phase == Phase.STOPPING || phase == Phase.UNRECORDED ->
          next.setPhase(Phase.STOPPED).clearIps();
      case PodResourcesUpdated(UpdatePodSandboxResourcesRequest request) -> {
        LinuxPodSandboxConfig.Builder linux = next.getConfigBuilder().getLinuxBuilder();
        if (request.hasOverhead()) {
          linux.setOverhead(request.getOverhead());
        }
        if (request.hasResources()) {
          linux.setResources(request.getResources());
        }
      }
      case AdoptionRepeated(SandboxRecord adopted)
          when Adoption.isAdoptionIncomplete(current.record()) -> {
        next.clear().mergeFrom(adopted).setProcess(process);
        if (adopted.getPhase() != Phase.READY) {
          next.setPhase(phase);
        }
      }
      default -> {}
    }
    SandboxRecord record = next.build();
    return record.equals(current.record())
        ? current
        : new Sandbox(current.id(), current.version() + 1, record);
  }
}

package io.dockline.shim.state;

import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.api.v1.UpdatePodSandboxResourcesRequest;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.persistence.format.SandboxRecord;
import java.util.List;

/**
 * An input of {@link ContainerStateMachine} and {@link SandboxStateMachine}. An event that does not
 * apply in the entry's current phase changes nothing. Times are nanoseconds since the epoch.
 */
public sealed interface LifecycleEvent {
  /** StartContainer is about to send Docker's start request. */
  record StartRequested() implements LifecycleEvent {}

  /** StopContainer or StopPodSandbox is about to act. */
  record StopRequested() implements LifecycleEvent {}

  /** A container's stop failed or was interrupted by a crash, so a later exit has another cause. */
  record StopFailed() implements LifecycleEvent {}

  /** A sandbox's containers and pause process have exited, and its network is released. */
  record StopCompleted() implements LifecycleEvent {}

  /** Docker responded to an inspect request. */
  record Inspected(ContainerInspectResponse response, ExitEvidence evidence, long time)
      implements LifecycleEvent {}

  /** The kernel shows that the first process is gone, whatever Docker reports. */
  record ProcessExited(ExitEvidence evidence, long time) implements LifecycleEvent {}

  /** Docker no longer has the container. */
  record Missing(ExitEvidence evidence, long time) implements LifecycleEvent {}

  /** UpdateContainerResources is about to write the cgroup, or to send Docker's update request. */
  record ResourceUpdateRequested() implements LifecycleEvent {}

  /** Docker and the OCI runtime have the container's recorded limits. */
  record ResourcesSynced() implements LifecycleEvent {}

  /** UpdateContainerResources has applied {@code resources}, the container's complete limits. */
  record ResourcesUpdated(LinuxContainerResources resources) implements LifecycleEvent {}

  /** Kubelet has resized the pod's cgroup. */
  record PodResourcesUpdated(UpdatePodSandboxResourcesRequest request) implements LifecycleEvent {}

  /** A sandbox's network is set up. {@code ips} is empty on the host's network. */
  record NetworkAttached(List<String> ips) implements LifecycleEvent {}

  /** No container can join a pinned sandbox any more, as after a reboot. */
  record NamespacesLost() implements LifecycleEvent {}

  /** CNI DEL has succeeded. */
  record NetworkReleased() implements LifecycleEvent {}

  /** A sandbox that cri-dockerd was still setting up has been read again, giving {@code record}. */
  record AdoptionRepeated(SandboxRecord record) implements LifecycleEvent {}
}

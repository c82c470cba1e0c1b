package io.dockline.shim.state;

import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.api.v1.UpdatePodSandboxResourcesRequest;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.state.LifecycleEvent.AdoptionRepeated;
import io.dockline.shim.state.LifecycleEvent.Inspected;
import io.dockline.shim.state.LifecycleEvent.Missing;
import io.dockline.shim.state.LifecycleEvent.NetworkAttached;
import io.dockline.shim.state.LifecycleEvent.NetworkReleased;
import io.dockline.shim.state.LifecycleEvent.PodResourcesUpdated;
import io.dockline.shim.state.LifecycleEvent.ProcessExited;
import io.dockline.shim.state.LifecycleEvent.ResourcesUpdated;
import io.dockline.shim.state.LifecycleEvent.StartRequested;
import io.dockline.shim.state.LifecycleEvent.StopCompleted;
import io.dockline.shim.state.LifecycleEvent.StopFailed;
import io.dockline.shim.state.LifecycleEvent.StopRequested;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalInt;
import java.util.Random;

/** Generates every type of event, including responses that a sane Docker would not send. */
record RandomEvents(Random random) {
  private static final List<String> STATUSES =
      List.of("created", "running", "paused", "restarting", "exited", "dead", "removing", "new");

  LifecycleEvent next() {
    long time = 1 + random.nextLong(20_000_000_000L);
    return switch (random.nextInt(16)) {
      case 0 -> new StartRequested();
      case 1 -> new StopRequested();
      case 2 -> new StopFailed();
      case 3 -> new StopCompleted();
      case 4 -> new ProcessExited(nextEvidence(), time);
      case 5 -> new Missing(nextEvidence(), time);
      case 6 ->
          new ResourcesUpdated(
              LinuxContainerResources.newBuilder().setCpuShares(random.nextInt(3)).build());
      case 7 -> new NetworkAttached(List.of("10.0.0." + random.nextInt(3)));
      case 11 -> new LifecycleEvent.NamespacesLost();
      case 8 -> new NetworkReleased();
      case 9 ->
          new AdoptionRepeated(
              SandboxRecord.newBuilder()
                  .setAdopted(true)
                  .setPhaseValue(2 * random.nextInt(2))
                  .build());
      case 10 ->
          new PodResourcesUpdated(
              UpdatePodSandboxResourcesRequest.newBuilder()
                  .setOverhead(LinuxContainerResources.getDefaultInstance())
                  .build());
      default -> new Inspected(nextResponse(), nextEvidence(), time);
    };
  }

  private ContainerInspectResponse nextResponse() {
    var state =
        InspectResponses.buildState(
            STATUSES.get(random.nextInt(STATUSES.size())),
            1 + random.nextInt(100),
            Arrays.asList(0, 1, 137, null).get(random.nextInt(4)),
            random.nextInt(4) == 0,
            random.nextInt(5) == 0 ? "no such file" : "",
            random.nextInt(3),
            random.nextInt(4));
    return InspectResponses.buildResponse(
        "id", state, random.nextBoolean() ? "none" : "", random.nextInt(3));
  }

  private ExitEvidence nextEvidence() {
    return new ExitEvidence(
        random.nextBoolean() ? OptionalInt.empty() : OptionalInt.of(137 * random.nextInt(2)),
        0,
        random.nextInt(8) == 0);
  }
}

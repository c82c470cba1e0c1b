package io.dockline.shim.lifecycle;

import static io.dockline.api.v1.ContainerState.CONTAINER_EXITED;
import static io.dockline.api.v1.ContainerState.CONTAINER_RUNNING;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.UpdateContainerResourcesRequest;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.InspectResponses;
import java.io.IOException;
import java.nio.file.Files;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;

class StatusUpdaterTest extends LifecycleTestBase {
  @Test
  void inspectSentBeforeResourceUpdateIsDiscarded() {
    String id = startContainer("app");
    UpdateContainerResourcesRequest.Builder update =
        UpdateContainerResourcesRequest.newBuilder().setContainerId(id);
    update.getLinuxBuilder().setCpuShares(512);
    List<Long> publishedShares = new CopyOnWriteArrayList<>();
    store.addListener(
        (_, after) -> publishedShares.add(((Container) after).resources().getCpuShares()));

    CompletableFuture<Void> refresh;
    try (var response = breakpoints.suspendOnce("inspect.response")) {
      refresh = runUntil(response, () -> statusUpdater.refresh(id));
      resources.updateContainerResources(update.build());
    }
    refresh.join();
    assertThat(publishedShares).containsExactly(0L, 512L, 512L);
  }

  @Test
  void inspectSentBeforeRemovalDoesNotRelistContainer() throws IOException {
    String id = startContainer("app");
    docker.exit(id, 1, false);
    CompletableFuture<Void> refresh;
    try (var response = breakpoints.suspendOnce("inspect.response")) {
      refresh = runUntil(response, () -> statusUpdater.refresh(id));
      containers.removeContainer(id);
    }
    refresh.join();
    assertThat(store.listContainers()).isEmpty();
    assertThat(directory.listIds()).doesNotContain(id);
  }

  @Test
  void deadProcessThatDockerReportsRunningExitsAfterTimeout() {
    String id = startContainer("app");
    docker.aliveIds.remove(id);
    statusUpdater.refresh(id);
    tickerNanos.addAndGet(StatusUpdater.EXIT_REPORT_TIMEOUT.toNanos() - 1);
    statusUpdater.refresh(id);
    assertThat(getStatus(id).getState()).isEqualTo(CONTAINER_RUNNING);

    tickerNanos.incrementAndGet();
    statusUpdater.refresh(id);
    assertThat(getStatus(id).getState()).isEqualTo(CONTAINER_EXITED);
    assertThat(getStatus(id).getReason()).isEqualTo("Unknown");
    assertThat(followedLogIds).isEmpty();
  }

  @Test
  void delayedRunningResponseDoesNotCostExitCode() {
    String id = startContainer("app");
    docker.aliveIds.remove(id);
    statusUpdater.refresh(id);
    breakpoints.runOnce(
        "inspect.response", () -> tickerNanos.addAndGet(Duration.ofMinutes(1).toNanos()));
    statusUpdater.refresh(id);
    assertThat(getStatus(id).getState()).isEqualTo(CONTAINER_RUNNING);

    docker.exit(id, 0, false);
    statusUpdater.refresh(id);
    assertThat(getStatus(id).getReason()).isEqualTo("Completed");
  }

  @Test
  void liveProcessThatDockerHasLostStaysRunningAndCanBeStopped() {
    String id = startContainer("app");
    docker.states.remove(id);
    statusUpdater.refresh(id);
    assertThat(getStatus(id).getState()).isEqualTo(CONTAINER_RUNNING);

    containers.stopContainer(id, 1);
    assertThat(getStatus(id).getState()).isEqualTo(CONTAINER_EXITED);
    assertThat(docker.aliveIds).doesNotContain(id);
  }

  @Test
  void liveProcessWhoseStartTimeChangesInDockerStaysRunning() {
    String id = startContainer("app");
    docker.states.put(id, InspectResponses.running(99));
    statusUpdater.refresh(id);
    assertThat(getStatus(id).getState()).isEqualTo(CONTAINER_RUNNING);
  }

  @Test
  void exitedContainerStartedThroughDockerIsKilled() {
    String id = startContainer("app");
    containers.stopContainer(id, 1);
    docker.start(id);
    statusUpdater.refresh(id);
    assertThat(docker.aliveIds).doesNotContain(id);
    assertThat(getStatus(id).getReason()).isEqualTo("Completed");
  }

  @Test
  void oomKillWithoutDockerEventIsReadFromPodCgroup() throws IOException {
    String killed = startContainer("killed");
    String survivor = startContainer("survivor");
    String later = startContainer("later");
    // The survivor lost a child process. The cgroup of the killed container is gone.
    writeKillCount("pod/" + survivor, 1);
    writeKillCount("pod/" + later, 0);
    writeKillCount("pod", 2);
    docker.exit(killed, 137, false);
    statusUpdater.refresh(killed);
    assertThat(getStatus(killed).getReason()).isEqualTo("OOMKilled");

    Files.delete(root.resolve("sys/fs/cgroup/pod/" + later + "/memory.events"));
    docker.exit(later, 137, false);
    statusUpdater.refresh(later);
    assertThat(getStatus(later).getReason()).isEqualTo("Error");
  }

  private void writeKillCount(String cgroup, int count) throws IOException {
    writeFile(
        "sys/fs/cgroup/" + cgroup + "/memory.events",
        "oom 9\noom_kill " + count + "\noom_group_kill 0\n");
  }
}

package io.dockline.shim.container;

import static io.dockline.api.v1.ContainerState.CONTAINER_EXITED;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.dockline.shim.lifecycle.LifecycleTestBase;
import java.io.IOException;
import java.nio.file.Files;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

class ContainerServiceTest extends LifecycleTestBase {
  @Test
  void createContainerWithFailingCleanupThrowsOriginalErrorAndDeletesRecord() throws IOException {
    String pod = runPod();
    String id = "%064d".formatted(2);
    // A directory at the record's path fails the write.
    Files.createDirectories(directory.getContainerDirectory(id).resolve("record"));
    breakpoints.failOnce("remove.request");

    Throwable failure = catchThrowable(() -> createContainer(pod, "app"));
    assertThat(failure).hasMessageContaining("write the state file");
    assertThat(failure.getCause().getSuppressed())
        .extracting(Throwable::getMessage)
        .containsExactly("injected failure at remove.request");
    assertThat(directory.listIds()).containsExactly(pod);
  }

  @Test
  void concurrentIdenticalCreatesMakeOneContainer() {
    String pod = runPod();
    CompletableFuture<Void> first;
    CompletableFuture<Void> second;
    try (var response = breakpoints.suspendOnce("create.response")) {
      first = runUntil(response, () -> createContainer(pod, "app"));
      second = runUntilBlocked(() -> createContainer(pod, "app"));
    }
    CompletableFuture.allOf(first, second).join();
    assertThat(store.listContainers()).hasSize(1);
    assertThat(docker.states).hasSize(2);
  }

  @Test
  void startContainerAfterLostResponseDoesNotRerunProcess() {
    String id = createContainer(runPod(), "job");
    breakpoints.failOnce("start.response");
    breakpoints.failOnce("inspect.request");
    assertThatThrownBy(() -> containers.startContainer(id)).hasMessageContaining("start.response");
    docker.exit(id, 0, false);
    int runCount = docker.runCount.get();

    assertThatThrownBy(() -> containers.startContainer(id))
        .hasMessageContaining("state is CONTAINER_EXITED");
    assertThat(docker.runCount).hasValue(runCount);
  }

  @Test
  void stopContainerDuringStartStopsStartedProcess() {
    String id = createContainer(runPod(), "app");
    CompletableFuture<Void> start;
    CompletableFuture<Void> stop;
    try (var request = breakpoints.suspendOnce("start.request")) {
      start = runUntil(request, () -> containers.startContainer(id));
      stop = runUntilBlocked(() -> containers.stopContainer(id, 0));
    }
    CompletableFuture.allOf(start, stop).join();
    assertThat(getStatus(id).getState()).isEqualTo(CONTAINER_EXITED);
    assertThat(docker.aliveIds).doesNotContain(id);
  }

  @Test
  void stopContainerWithZeroTimeoutOvertakesPendingStop() {
    String id = startContainer("app");
    CompletableFuture<Void> pending;
    try (var request = breakpoints.suspendOnce("stop.request")) {
      pending = runUntil(request, () -> containers.stopContainer(id, 3600));
      containers.stopContainer(id, 0);
    }
    pending.join();
    assertThat(getStatus(id).getExitCode()).isEqualTo(137);
  }

  @Test
  void oomKillAfterFailedStopIsReported() {
    String id = startContainer("app");
    breakpoints.failOnce("stop.request");
    assertThatThrownBy(() -> containers.stopContainer(id, 30)).hasMessageContaining("injected");
    docker.exit(id, 137, true);
    statusUpdater.refresh(id);
    assertThat(getStatus(id).getReason()).isEqualTo("OOMKilled");
  }

  @Test
  void reopenContainerLogBeforeExitLeaksNoFollower() {
    String id = startContainer("app");
    CompletableFuture<Void> reopen;
    CompletableFuture<Void> refresh;
    try (var reopening = breakpoints.suspendOnce("log.reopen")) {
      reopen = runUntil(reopening, () -> containers.reopenContainerLog(id));
      docker.exit(id, 0, false);
      refresh = runUntilBlocked(() -> statusUpdater.refresh(id));
    }
    CompletableFuture.allOf(reopen, refresh).join();
    assertThat(followedLogIds).isEmpty();
  }

  @Test
  void reopenContainerLogDuringExitFailsAndLeaksNoFollower() {
    String id = startContainer("app");
    docker.exit(id, 0, false);
    CompletableFuture<Void> reopen;
    try (var finished = breakpoints.suspendOnce("log.finished")) {
      runUntil(finished, () -> statusUpdater.refresh(id));
      reopen = runUntilBlocked(() -> containers.reopenContainerLog(id));
    }
    assertThatThrownBy(reopen::join).hasMessageContaining("is not running");
    assertThat(followedLogIds).isEmpty();
  }

  @Test
  void containerRemovedThroughDockerIsListedUntilRemoveContainer() {
    String id = startContainer("job");
    docker.exit(id, 7, false);
    statusUpdater.refresh(id);
    docker.remove(id);
    statusUpdater.refresh(id);
    assertThat(getStatus(id).getExitCode()).isEqualTo(7);

    containers.removeContainer(id);
    assertThat(store.listContainers()).isEmpty();
  }
}

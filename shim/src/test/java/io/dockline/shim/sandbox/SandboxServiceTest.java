package io.dockline.shim.sandbox;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.dockline.shim.lifecycle.LifecycleTestBase;
import io.dockline.shim.state.Entry;
import io.dockline.shim.state.Sandbox;
import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

class SandboxServiceTest extends LifecycleTestBase {
  @Test
  void concurrentIdenticalRunsMakeOneSandbox() {
    CompletableFuture<Void> first;
    CompletableFuture<Void> second;
    try (var request = breakpoints.suspendOnce("start.request")) {
      first = runUntil(request, this::runPod);
      second = runUntilBlocked(this::runPod);
      assertThat(store.listSandboxes()).isEmpty();
    }
    CompletableFuture.allOf(first, second).join();
    assertThat(store.listSandboxes()).singleElement().matches(Sandbox::isReady);
    assertThat(docker.states).hasSize(1);
  }

  @Test
  void runPodSandboxReplacesSandboxWhoseCleanupFailed() {
    breakpoints.failOnce("start.request");
    breakpoints.failOnce("remove.request");
    assertThatThrownBy(this::runPod).hasMessageContaining("start.request");
    assertThat(store.listSandboxes()).singleElement().matches(sandbox -> !sandbox.isReady());

    String id = runPod();
    assertThat(store.listSandboxes()).extracting(Sandbox::id).containsExactly(id);
    assertThat(docker.states).containsOnlyKeys(id);
  }

  @Test
  void stopPodSandboxDuringStartContainerStopsThatContainer() {
    String pod = runPod();
    String id = createContainer(pod, "app");
    CompletableFuture<Void> start;
    CompletableFuture<Void> stop;
    try (var request = breakpoints.suspendOnce("start.request")) {
      start = runUntil(request, () -> containers.startContainer(id));
      stop = runUntilBlocked(() -> sandboxes.stopPodSandbox(pod));
    }
    CompletableFuture.allOf(start, stop).join();
    assertThat(docker.aliveIds).isEmpty();
    assertThat(store.listEntries()).allMatch(Entry::hasExited);
  }

  @Test
  void removePodSandboxDuringDockerCreateRemovesThatContainer() throws IOException {
    String pod = runPod();
    CompletableFuture<Void> create;
    CompletableFuture<Void> remove;
    try (var response = breakpoints.suspendOnce("create.response")) {
      create = runUntil(response, () -> createContainer(pod, "app"));
      remove = runUntilBlocked(() -> sandboxes.removePodSandbox(pod));
    }
    CompletableFuture.allOf(create, remove).join();
    assertThat(docker.states).isEmpty();
    assertThat(directory.listIds()).isEmpty();
  }

  @Test
  void removePodSandboxDoesNotWaitForCreateBlockedOnHostPath() throws IOException {
    String pod = runPod();
    CompletableFuture<Void> create;
    try (var spec = breakpoints.suspendOnce("spec")) {
      create = runUntil(spec, () -> createContainer(pod, "app"));
      sandboxes.removePodSandbox(pod);
    }
    assertThatThrownBy(create::join).hasMessageContaining("not found");
    assertThat(docker.states).isEmpty();
    assertThat(directory.listIds()).isEmpty();
  }
}

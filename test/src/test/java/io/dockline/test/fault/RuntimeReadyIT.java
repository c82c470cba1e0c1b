package io.dockline.test.fault;

import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Node.scaleTimeout;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.PodContainer;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** {@code RuntimeReady} reports whether containers can be run. */
@Tag("slow")
class RuntimeReadyIT extends FaultTest {
  @Test
  void runtimeReadyIsFalseWhileContainerdHangs() {
    try (SuspendedProcess _ = SuspendedProcess.ofContainerd()) {
      await(ofSeconds(45)).until(() -> !isRuntimeReady());
      assertThat(cri.getCondition("RuntimeReady").getMessage()).contains("containerd");
    }
    await().until(this::isRuntimeReady);
  }

  @Test
  void runtimeReadyStaysTrueWhileOneContainerHangs() {
    PodContainer hung = cri.runPod("hung").startContainer(sleeper("app"));
    CompletableFuture<?> stop;
    try (SuspendedProcess _ = SuspendedProcess.ofShim(hung.id())) {
      stop = runInBackground(() -> hung.stop(0));
      docker.drainRequests();
      // The second check starts only after the first one's result has been applied.
      for (int check = 0; check < 2; check++) {
        await(ofSeconds(45)).until(() -> docker.drainRequests().contains("GET /version"));
        assertThat(isRuntimeReady()).isTrue();
      }
      assertThat(stop).isNotDone();
    }
    assertThat(stop).succeedsWithin(scaleTimeout(ofSeconds(30)));
  }

  private boolean isRuntimeReady() {
    return cri.getCondition("RuntimeReady").getStatus();
  }
}

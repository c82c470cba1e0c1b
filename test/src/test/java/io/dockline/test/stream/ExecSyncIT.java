package io.dockline.test.stream;

import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Node.scaleTimeout;
import static io.grpc.Status.Code.DEADLINE_EXCEEDED;
import static io.grpc.Status.Code.FAILED_PRECONDITION;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static io.grpc.Status.Code.NOT_FOUND;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ExecSyncResponse;
import io.dockline.test.fixture.ConcurrentTest;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.PodContainer;
import io.grpc.Context;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("socket")
class ExecSyncIT extends SharedPodTest {
  @ConcurrentTest
  void execSyncReturnsOutputAndExitCodeInBothApiVersions() {
    for (CriClient.ApiVersion api : CriClient.ApiVersion.values()) {
      ExecSyncResponse result =
          app.withClient(cri.withApiVersion(api))
              .execSync(0, "sh", "-c", "printf 'a\\0\\377'; echo b >&2; exit 42");

      assertThat(result.getStdout().toByteArray()).containsExactly('a', 0, 0xff);
      assertThat(result.getStderr().toStringUtf8()).isEqualTo("b\n");
      assertThat(result.getExitCode()).isEqualTo(42);
    }
    assertThat(app.execSync(0, "sh", "-c", "kill -9 $$").getExitCode()).isEqualTo(137);
    assertThat(app.execSync(0, "sh", "-c", "exit 126").getExitCode()).isEqualTo(126);
    assertThat(app.runScript("cat")).isEmpty();
  }

  @ConcurrentTest
  void execSyncOfMissingProgramFails() {
    assertThat(catchStatus(() -> app.execSync(0, "/no/such")).getDescription())
        .contains("did not start", "/no/such");
  }

  @ConcurrentTest
  void execSyncWithInvalidRequestNamesField() {
    assertFailsWith(INVALID_ARGUMENT, () -> app.execSync(0), "cmd");
    assertFailsWith(INVALID_ARGUMENT, () -> app.execSync(0, "a\0b"), "cmd");
    assertFailsWith(INVALID_ARGUMENT, () -> app.execSync(-1, "true"), "timeout");
    assertFailsWith(
        INVALID_ARGUMENT, () -> cri.getContainer("").execSync(0, "true"), "container_id");
    assertFailsWith(NOT_FOUND, () -> cri.getContainer("f".repeat(64)).execSync(0, "true"));
    PodContainer exited = pod.startContainer(shell("ended", "true"));
    exited.awaitExit();
    assertFailsWith(FAILED_PRECONDITION, () -> exited.execSync(0, "true"));
  }

  @ConcurrentTest
  void execSyncWithBackgroundChildReturnsAndLeavesChildRunning() {
    assertThat(app.runScript("sleep 300 & echo left")).isEqualTo("left\n");
    assertThat(findProcesses("sleep 300")).hasSize(1);
  }

  @ConcurrentTest
  void execSyncTruncatesOutputToMaxMessageSize() {
    ExecSyncResponse result =
        app.execSync(0, "sh", "-c", "seq 1 100000; head -c 20000000 /dev/zero; echo e >&2; exit 3");

    assertThat(result.getExitCode()).isEqualTo(3);
    assertThat(result.getStdout().size()).isBetween(16_700_000, 16 << 20);
    assertThat(result.getStdout().toStringUtf8().startsWith(Payloads.getSeqOutput(100_000)))
        .isTrue();
    assertThat(result.getStderr().toStringUtf8()).isEqualTo("e\n");
  }

  @Test
  @Tag("vm")
  void execSyncTimeoutKillsOnlyItsProcessTree() {
    app.runScript("sleep 2000 >/dev/null 2>&1 &");
    // A child, an orphan, a daemon, and processes with a cleared environment or a new session.
    String script =
        """
        sleep 1001 & (sleep 1002 &); (setsid sleep 1003 &); (env -i sleep 1004 &)
        env -i setsid sleep 1005 & (env -i setsid sleep 1007 >&- 2>&- &)
        trap '' TERM; touch /tmp/started; sleep 1006; touch /tmp/continued""";
    List<String> survivors = List.of();

    // On a loaded machine the timeout can expire before all processes have started.
    for (long timeoutSeconds = 1;
        timeoutSeconds < 64 && !app.runScript("ls /tmp").contains("started");
        timeoutSeconds *= 2) {
      long seconds = scaleTimeout(ofSeconds(timeoutSeconds)).toSeconds();
      assertFailsWith(DEADLINE_EXCEEDED, () -> app.execSync(seconds, "sh", "-c", script));
      survivors = findProcesses(".*sleep 100[1-7].*");
    }

    assertThat(survivors).isEmpty();
    assertThat(app.runScript("ls /tmp")).contains("started").doesNotContain("continued");
    assertThat(findProcesses("sleep 2000")).hasSize(1);
    assertThat(findProcesses("sleep 86400")).isNotEmpty();
  }

  @ConcurrentTest
  @Tag("vm")
  void execSyncTimeoutKillsProcessWithClearedEnvironment() {
    long seconds = scaleTimeout(ofSeconds(1)).toSeconds();

    assertFailsWith(DEADLINE_EXCEEDED, () -> app.execSync(seconds, "env", "-i", "sleep", "3000"));

    await().untilAsserted(() -> assertThat(findProcesses("sleep 3000")).isEmpty());
  }

  @ConcurrentTest
  @Tag("vm")
  void execSyncCancellationKillsCommand() {
    Context.CancellableContext context = Context.current().withCancellation();
    CompletableFuture<Void> call =
        runInBackground(
            context.wrap((Runnable) () -> app.runScript("sleep 4000 & sleep 4000; true")));
    await().until(() -> findProcesses("sleep 4000").size() == 2);

    context.close();

    await().untilAsserted(() -> assertThat(findProcesses("sleep 4000")).isEmpty());
    await().until(call::isCompletedExceptionally);
  }
}

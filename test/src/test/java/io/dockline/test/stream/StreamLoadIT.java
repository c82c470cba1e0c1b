package io.dockline.test.stream;

import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.await;
import static io.grpc.Status.Code.DEADLINE_EXCEEDED;
import static java.time.Duration.ofMinutes;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ExecSyncResponse;
import io.dockline.test.fixture.PodContainer;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("latest")
class StreamLoadIT extends SharedPodTest {
  private static void runConcurrently(int count, IntConsumer call) {
    IntStream.range(0, count)
        .mapToObj(i -> runInBackground(() -> call.accept(i)))
        .toList()
        .forEach(CompletableFuture::join);
  }

  @Test
  void twoHundredConcurrentExecSyncsWithLargeOutputsSucceed() {
    PodContainer container = app.withClient(cri.withDeadline(ofMinutes(10)));
    runConcurrently(
        200,
        i -> {
          boolean large = i % 10 == 0;
          String script = "echo " + i + (large ? "; dd if=/dev/zero bs=100000 count=200" : "");

          ExecSyncResponse result = container.execSync(0, "sh", "-c", script);

          assertThat(result.getExitCode()).isZero();
          String line = i + "\n";
          assertThat(result.getStdout().substring(0, line.length()).toStringUtf8()).isEqualTo(line);
          assertThat(result.getStdout().size() > 16_700_000).isEqualTo(large);
        });
  }

  /** Some time out before Docker has started them. */
  @Test
  @Tag("vm")
  void twentyConcurrentExecSyncTimeoutsLeaveNoProcess() {
    runConcurrently(
        20,
        _ ->
            assertFailsWith(
                DEADLINE_EXCEEDED, () -> app.execSync(1, "sh", "-c", "sleep 1000; true")));

    // Checks through an exec first, because it starts after those that Docker has queued.
    await().untilAsserted(() -> assertThat(app.runScript("ps")).doesNotContain("sleep 1000"));
    await().untilAsserted(() -> assertThat(findProcesses(".*sleep 1000.*")).isEmpty());
  }

  @Test
  void execRelays500MiBOfStdinInBoundedMemory() {
    byte[] block = Payloads.createRandomBytes(1 << 20);
    long initialRssKib = server.getAnonymousRssKib();
    StreamClient exec = StreamClient.Transport.SPDY.exec(app, "io", "md5sum");
    for (int i = 0; i < 500; i++) {
      exec.writeStdin(block);
    }

    assertThat(server.getAnonymousRssKib() - initialRssKib).isLessThan(48 << 10);
    assertThat(exec.closeStdin().awaitExitCode()).isZero();
    assertThat(exec.getStdout()).startsWith(Payloads.computeMd5(block, 500));
  }
}

package io.dockline.test.stream;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.Node.await;
import static java.time.Duration.ofMinutes;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ExecSyncRequest;
import io.dockline.api.v1.ExecSyncResponse;
import io.dockline.api.v1.RuntimeServiceGrpc;
import io.dockline.test.fixture.ConcurrentTest;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.Server;
import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.Status;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;

/** Clients that stay connected but stop reading or writing. */
@Tag("slow")
class StalledClientIT extends SharedPodTest {
  /** An ExecSync call whose client does not request the response message. */
  private static final class UnreadCall extends ClientCall.Listener<ExecSyncResponse> {
    final CompletableFuture<Metadata> responseHeaders = new CompletableFuture<>();
    final CompletableFuture<Status> status = new CompletableFuture<>();
    final ClientCall<ExecSyncRequest, ExecSyncResponse> call;

    UnreadCall(PodContainer container, String... command) {
      call =
          container
              .cri()
              .getChannel()
              .newCall(RuntimeServiceGrpc.getExecSyncMethod(), CallOptions.DEFAULT);
      call.start(this, new Metadata());
      call.sendMessage(
          ExecSyncRequest.newBuilder()
              .setContainerId(container.id())
              .addAllCmd(List.of(command))
              .build());
      call.halfClose();
    }

    @Override
    public void onHeaders(Metadata headers) {
      responseHeaders.complete(headers);
    }

    @Override
    public void onClose(Status closeStatus, Metadata trailers) {
      status.complete(closeStatus);
    }
  }

  private static ExecSyncResponse printZeros(PodContainer container, int byteCount) {
    return container.execSync(0, "head", "-c", Integer.toString(byteCount), "/dev/zero");
  }

  @ConcurrentTest
  void execSyncBesideUnreadResponsesReturns() {
    PodContainer other =
        cri.runPod("other")
            .startContainer(sleeper("app"))
            .withClient(cri.withDeadline(ofMinutes(1)));
    try (CriClient stalledClient = CriClient.connect(Server.SOCKET)) {
      PodContainer stalled = app.withClient(stalledClient.withDeadline(ofMinutes(10)));
      List<UnreadCall> calls =
          Stream.generate(() -> new UnreadCall(stalled, "head", "-c", "17000000", "/dev/zero"))
              .limit(3)
              .toList();
      await().until(() -> calls.stream().filter(call -> call.responseHeaders.isDone()).count() > 1);
      await().until(() -> findProcesses("head -c 17000000 /dev/zero").isEmpty());

      assertThat(printZeros(other, 200_000).getStdout().size()).isEqualTo(200_000);
      await().until(() -> calls.stream().allMatch(call -> call.responseHeaders.isDone()));
      assertThat(calls).noneMatch(call -> call.status.isDone());

      // This response needs the memory of an unread one, so the server resets that call.
      assertThat(printZeros(other, 16_000_000).getStdout().size()).isEqualTo(16_000_000);
      await().until(() -> server.readLog().contains("the client did not read the response"));
      calls.forEach(call -> call.call.request(1));
      await().until(() -> calls.stream().allMatch(call -> call.status.isDone()));
      assertThat(calls).anyMatch(call -> !call.status.join().isOk());
    }
  }

  @ConcurrentTest
  void attachClientThatStopsReadingIsDisconnectedAndOutputContinues() {
    String script = "read go; dd if=/dev/zero bs=100000 count=200; echo finished; read end";
    PodContainer writer = pod.startContainer(shell("writer", script).with(c -> c.setStdin(true)));
    try (StreamClient reading = StreamClient.Transport.SPDY.attach(writer, "o");
        StreamClient.Spdy stalled =
            new StreamClient.Spdy(StreamClient.createAttachUrl(writer, "io"), "io")) {
      // The stalled client starts the output itself, which proves that it is attached.
      stalled.writeStdin("go\n");

      await(ofMinutes(1)).until(() -> reading.getStdout().endsWith("finished\n"));
      await().until(() -> writer.readStdout().endsWith("finished\n"));
      assertThat(server.readLog()).contains("disconnecting: the client did not read");
      await(ofMinutes(1)).until(stalled.startReading()::isClosed);
    }
  }

  @ConcurrentTest
  void ttyExecAfterStdinEofRunsToCompletion() {
    StreamClient exec =
        StreamClient.Transport.WEBSOCKET.exec(app, "iot", "sleep 13; echo finished; exit 3");

    assertThat(exec.closeStdin().awaitExitCode()).isEqualTo(3);
    assertThat(exec.getStdout()).contains("finished");
  }

  @ConcurrentTest
  void ttyExecAfterStdinEofAndDisconnectIsHungUp() {
    StreamClient exec = StreamClient.Transport.SPDY.exec(app, "iot", "cat; echo eof; sleep 5004");

    exec.closeStdin().awaitOutput("eof").close();

    await().untilAsserted(() -> assertThat(findProcesses(".*sleep 5004")).isEmpty());
  }
}

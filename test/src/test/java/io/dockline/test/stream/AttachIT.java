package io.dockline.test.stream;

import static io.dockline.api.v1.ContainerState.CONTAINER_RUNNING;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.stream.StreamClient.Transport.SPDY;
import static io.dockline.test.stream.StreamClient.Transport.WEBSOCKET;
import static io.dockline.test.stream.StreamClient.createAttachUrl;
import static io.grpc.Status.Code.FAILED_PRECONDITION;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.ConcurrentTest;
import io.dockline.test.fixture.PodContainer;
import org.junit.jupiter.api.Tag;

@Tag("socket")
class AttachIT extends SharedPodTest {
  private PodContainer startWithStdin(String name, String script, boolean stdinOnce, boolean tty) {
    return pod.startContainer(
        shell(name, script).with(c -> c.setStdin(true).setStdinOnce(stdinOnce).setTty(tty)));
  }

  @ConcurrentTest
  void attachWithStdinOnceDeliversEofAndFinalOutput() {
    for (StreamClient.Transport transport : StreamClient.Transport.values()) {
      PodContainer cat =
          startWithStdin("once-" + transport.ordinal(), "cat; seq 1 20000 >&2", true, false);

      StreamClient attach = transport.attach(cat, "ioe").writeStdin("data").closeStdin();

      assertThat(attach.awaitExitCode()).isZero();
      assertThat(attach.getStdout()).isEqualTo("data");
      assertThat(attach.getStderr()).isEqualTo(Payloads.getSeqOutput(20_000));
      assertThat(cat.awaitExit().getExitCode()).isZero();
    }
  }

  @ConcurrentTest
  void attachByMultipleClientsSharesOutputAndLeavesContainerRunning() {
    PodContainer cat = startWithStdin("shared", "cat", false, false);
    StreamClient first = SPDY.attach(cat, "io").writeStdin("one\n").awaitOutput("one\n");
    StreamClient second = WEBSOCKET.attach(cat, "io").writeStdin("two\n").awaitOutput("two\n");
    first.awaitOutput("one\ntwo\n").close();

    assertThat(second.writeStdin("three\n").closeStdin().awaitExitCode()).isZero();

    assertThat(second.getStdout()).isEqualTo("two\nthree\n");
    SPDY.attach(cat, "io").writeStdin("four\n").awaitOutput("four\n").close();
    assertThat(cat.getState()).isEqualTo(CONTAINER_RUNNING);
  }

  @ConcurrentTest
  void attachWithTtyRelaysResizeAndDetachKeys() {
    String script =
        "read x; stty raw -echo; stty size; for n in 1 2 3; do head -c1 | od -An -tx1; done";
    StreamClient attach =
        SPDY.attach(startWithStdin("terminal", script, false, true), "iot").resizeTerminal(120, 40);

    attach.writeStdin("\n").awaitOutput("40 120");
    attach.writeStdin("\u0010").awaitOutput("10").writeStdin("\u0011").awaitOutput("11");

    assertThat(attach.writeStdin("\u001e").awaitOutput("1e").awaitExitCode()).isZero();
  }

  @ConcurrentTest
  void attachWithoutStdinEndsWhenContainerExits() {
    PodContainer clock = pod.startContainer(shell("clock", "while echo tick; do sleep 0.1; done"));
    String unusedUrl = createAttachUrl(clock, "o");
    StreamClient attach = WEBSOCKET.attach(clock, "o").awaitOutput("tick");

    clock.stop(0);

    assertThat(attach.awaitExitCode()).isZero();
    assertThat(SPDY.connect(unusedUrl, "o").awaitStatus().path("message").asText())
        .contains("not running");
    assertFailsWith(FAILED_PRECONDITION, () -> createAttachUrl(clock, "o"));
  }

  @ConcurrentTest
  void attachWithInvalidRequestNamesField() {
    assertFailsWith(INVALID_ARGUMENT, () -> createAttachUrl(app, "io"), "stdin");
    assertFailsWith(INVALID_ARGUMENT, () -> createAttachUrl(app, ""), "stdin, stdout, stderr");
  }
}

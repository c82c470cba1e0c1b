package io.dockline.test.logs;

import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.await;
import static io.grpc.Status.Code.FAILED_PRECONDITION;
import static io.grpc.Status.Code.NOT_FOUND;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.ByteString;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.CriLog;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.PodContainer;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Instant;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("socket")
class ContainerLogIT extends NodeTest {
  @Test
  void binaryOutputOnBothStreamsIsLoggedUnchanged() throws IOException {
    byte[] randomBytes = new byte[300_000];
    new Random(1).nextBytes(randomBytes);
    Path file = Files.write(Node.createTempDirectory("log").resolve("noise"), randomBytes);
    Instant before = Instant.now();
    PodContainer container =
        cri.runPod("bytes")
            .startContainer(
                ContainerSpec.shell("cat", "cat /noise & cat /noise >&2; wait")
                    .mount(file, "/noise"));
    container.awaitExit();

    List<CriLog.Line> log = container.readLog();
    assertThat(CriLog.getStreamBytes(log, "stdout")).isEqualTo(ByteString.copyFrom(randomBytes));
    assertThat(CriLog.getStreamBytes(log, "stderr")).isEqualTo(ByteString.copyFrom(randomBytes));
    assertThat(log).allSatisfy(line -> assertThat(line.time()).isBetween(before, Instant.now()));
    assertThat(Files.isRegularFile(container.getLogPath(), LinkOption.NOFOLLOW_LINKS)).isTrue();
    assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(container.getLogPath())))
        .endsWith("---");
  }

  @Test
  void longAndUnterminatedLinesAreLoggedAsPartial() {
    PodContainer container =
        cri.runPod("long")
            .startContainer(
                ContainerSpec.shell("print", "printf '%40000s\\n\\n%16384s\\nend' a b"));
    container.awaitExit();
    assertThat(container.readLog())
        .extracting(line -> (line.partial() ? "P" : "F") + line.content().size())
        .containsExactly("P16384", "P16384", "F7232", "F0", "P16384", "F0", "P3");
  }

  @Test
  void ttyOutputIsLoggedAsStdout() {
    ContainerSpec spec = ContainerSpec.shell("tty", "echo a; echo b >&2").with(c -> c.setTty(true));
    assertThat(cri.runPod("tty").runAndGetStdout(spec)).isEqualTo("a\r\nb\r\n");
  }

  @Test
  void logFileExistsAfterStartAndReceivesLaterOutput() {
    PodContainer container = cri.runPod("idle").startContainer(ContainerSpec.sleeper("idle"));
    assertThat(container.getLogPath()).isEmptyFile();
    for (String word : List.of("one", "two")) {
      container.runScript("echo " + word + " >/proc/1/fd/1");
      container.awaitOutput(word);
    }
  }

  @Test
  void rotationsAndServerCrashesLoseNoLine() throws IOException {
    Path stop = Node.createTempDirectory("stop");
    String script =
        """
        i=0; until [ -e /stop/now ]; do seq $((i + 1)) $((i += 200)); usleep 10000; done
        echo -n $i >/stop/count
        """;
    PodContainer container =
        cri.runPod("numbers")
            .startContainer(ContainerSpec.shell("seq", script).mount(stop, "/stop"));
    KubeletRotation log = new KubeletRotation(container);
    for (int round = 0; round < 6; round++) {
      await().until(() -> log.getCurrentSize() > 0);
      if (round % 3 == 1) {
        server.restart();
      }
      assertThat(log.rotate()).isTrue();
    }
    server.kill();
    Files.createFile(stop.resolve("now"));
    Docker.post("/containers/" + container.id() + "/wait");
    server.start();

    container.awaitExit();
    assertThat(log.assertNumbered()).hasToString(Files.readString(stop.resolve("count")));
  }

  @Test
  void failedReopenCreatesNoFile() throws IOException {
    PodContainer container =
        cri.runPod("ended").startContainer(ContainerSpec.shell("echo", "echo bye"));
    container.awaitExit();
    Files.delete(container.getLogPath());
    assertFailsWith(FAILED_PRECONDITION, () -> KubeletRotation.reopen(container), "not running");
    assertFailsWith(NOT_FOUND, () -> KubeletRotation.reopen(cri.getContainer("f".repeat(64))));
    server.restart();
    assertThat(container.getLogPath()).doesNotExist();
  }

  @Test
  void logIsWrittenWhenDefaultLogDriverIsNone() {
    Docker.stopDaemon();
    try {
      Docker.startDaemon("--log-driver=none");
      server.start();
      assertThat(cri.runPod("none").runAndGetStdout(ContainerSpec.shell("echo", "echo logged")))
          .isEqualTo("logged\n");
      cri.removeAllPods();
    } finally {
      Docker.stopDaemon();
    }
  }
}

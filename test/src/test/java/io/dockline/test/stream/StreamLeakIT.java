package io.dockline.test.stream;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.Node.await;
import static java.time.Duration.ofMillis;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.streaming.client.SpdyClient;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.Shell;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("latest")
class StreamLeakIT extends NodeTest {
  /** With the unpooled allocator, Native Memory Tracking counts every unreleased buffer. */
  private static final String TRACKING_JAVA_OPTS =
      "-Dio.netty.allocator.type=unpooled -XX:NativeMemoryTracking=summary";

  private static final int CLIENT_COUNT = 4;

  private Pod pod;
  private PodContainer container;

  @Test
  void thousandSessionsWithAbruptDisconnectsLeakNothing() {
    assertSessionsLeakNothing(17);
  }

  @Test
  @Tag("soak")
  void thousandExecsLeakNothing() {
    assertSessionsLeakNothing(1);
  }

  private void assertSessionsLeakNothing(int execPeriod) {
    server.setEnvironment(Map.of("DOCKLINE_JAVA_OPTS", TRACKING_JAVA_OPTS)).restart();
    pod = cri.runPod("leaks");
    String script = "httpd -p 80 -h /var/www; echo up; while read a b; do echo $a; done";
    container =
        pod.startContainer(shell("cat", script).with(c -> c.setStdin(true))).awaitOutput("up");
    runSessions(24, 5);
    int descriptors = server.countOpenFileDescriptors();
    long threads = server.readStatusField("Threads");
    long directKib = getDirectMemoryKib();
    try (StreamClient _ =
        new StreamClient.Spdy(
            StreamClient.createExecUrl(container, "o", "head", "-c99m", "/dev/zero"), "o")) {
      await().pollInterval(ofMillis(300)).until(() -> getDirectMemoryKib() > directKib + 256);
    }

    runSessions(1000, execPeriod);

    // Idle connections to Docker, and the JDK's carrier threads, vary with the number of clients.
    await(ofSeconds(60))
        .pollInterval(ofMillis(500))
        .untilAsserted(
            () -> {
              assertThat(server.countOpenFileDescriptors())
                  .isLessThanOrEqualTo(descriptors + 2 * CLIENT_COUNT);
              assertThat(server.readStatusField("Threads"))
                  .isLessThanOrEqualTo(threads + CLIENT_COUNT);
              assertThat(getDirectMemoryKib()).isLessThanOrEqualTo(directKib + 128);
            });
    System.out.printf(
        "descriptors %d -> %d, threads %d -> %d, direct KiB %d -> %d%n",
        descriptors,
        server.countOpenFileDescriptors(),
        threads,
        server.readStatusField("Threads"),
        directKib,
        getDirectMemoryKib());
  }

  private void runSessions(int sessionCount, int execPeriod) {
    try (ExecutorService clients = Executors.newFixedThreadPool(CLIENT_COUNT)) {
      IntStream.range(0, sessionCount)
          .mapToObj(i -> CompletableFuture.runAsync(() -> runSession(i, execPeriod), clients))
          .toList()
          .forEach(CompletableFuture::join);
    }
  }

  private void runSession(int sessionIndex, int execPeriod) {
    boolean disconnectEarly = sessionIndex % 3 == 0;
    StreamClient.Transport transport = StreamClient.Transport.values()[sessionIndex / 4 % 2];
    if (sessionIndex % execPeriod == 0) {
      runExec(transport, disconnectEarly);
    } else if (sessionIndex % 4 == 1) {
      runAttach(transport, sessionIndex, disconnectEarly);
    } else {
      runPortForward(
          List.of(PortForwardIT.SPDY, SpdyClient.TUNNEL).get(transport.ordinal()), disconnectEarly);
    }
  }

  private void runExec(StreamClient.Transport transport, boolean disconnectEarly) {
    try (StreamClient exec =
        transport.exec(container, "ioe", "cat").writeStdin("x").awaitOutput("x")) {
      exec.writeStdin(new byte[200_000]);
      if (!disconnectEarly) {
        assertThat(exec.closeStdin().awaitExitCode()).isZero();
      }
    }
  }

  private void runAttach(
      StreamClient.Transport transport, int sessionIndex, boolean disconnectEarly) {
    try (StreamClient attach =
        transport.attach(container, "io").writeStdin("n" + sessionIndex + "\n")) {
      if (!disconnectEarly) {
        attach.awaitOutput("n" + sessionIndex + "\n");
      }
    }
  }

  private void runPortForward(String protocol, boolean disconnectEarly) {
    try (SpdyClient client = PortForwardIT.connect(pod, protocol)) {
      if (disconnectEarly) {
        client.forwardPort(80).data().write("GET / HTTP/1.0\r\nUnfinished: " + "x".repeat(500));
      }
      PortForwardIT.assertHttpGetSucceeds(client, 80);
    }
  }

  /** Native Memory Tracking reports direct buffers in the category "Other". */
  private long getDirectMemoryKib() {
    String jcmd = System.getProperty("java.home") + "/bin/jcmd";
    String summary = Shell.run(jcmd, "" + server.getPid(), "VM.native_memory");
    return Long.parseLong(summary.replaceFirst("(?s).* Other \\(reserved=(\\d+)KB.*", "$1"));
  }
}

package io.dockline.test.doctor;

import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Doctor's checks of Docker's configuration, on an engine with a config file of the test's own. */
@Tag("latest")
class EngineDoctorIT extends NodeTest {
  private static final Path CONTAINERS_DIRECTORY = Path.of("/var/lib/docker/containers");

  private final Path directory = Node.createTempDirectory("doctor");
  private final Path configFile = directory.resolve("daemon.json");
  private final Path wrapper = directory.resolve("dockline-oci-runtime");

  @AfterAll
  static void restoreEngine() {
    Docker.stopDaemon();
    Docker.startDaemon();
  }

  private void restartEngine(String config) throws IOException {
    Docker.stopDaemon();
    Files.writeString(configFile, config);
    Docker.startDaemon("--config-file=" + configFile);
    server.restart();
  }

  @Test
  void doctorReportsNothingAfterSetupAndThenEachDamageToTheRegistration() throws IOException {
    restartEngine("{}");
    Shell.run(Server.getExecutable(), "setup", "--docker-config-file=" + configFile);
    Pod pod = cri.runPod("healthy");
    pod.startContainer(
        sleeper("shipper")
            .mount(CONTAINERS_DIRECTORY, "/docker")
            .mount(Path.of("/var/log"), "/var/log"));
    cri.runPod("completed").stop();
    Shell.runBash("touch -d '1 hour ago' /var/lib/dockline/sandboxes/*/record");

    Docker.sendRequest("DELETE", "/images/registry.k8s.io/pause:3.10?force=1", "");

    Diagnosis healthy = Diagnosis.runDoctor("--pod").assertProblems().assertWarnings();
    assertThat(String.join("\n", healthy.getFindings("ok")))
        .contains("registration: Docker's runtime dockline is " + wrapper, "live-restore:")
        .contains("sandbox-mode: new pods have pinned namespaces");

    pod.remove();
    Files.writeString(wrapper, Files.readString(wrapper) + "# another release\n");
    Diagnosis.runDoctor()
        .assertProblems()
        .assertWarnings("registration: *differs*Fix: *setup --docker-config-file=" + configFile);

    Files.writeString(configFile, "{}");
    Diagnosis.runDoctor().assertProblems("registration: *loses it at its next restart*Fix: *setup");

    Files.delete(wrapper);
    Diagnosis.runDoctor().assertProblems("registration: Docker cannot run*Fix: *setup");
  }

  @Test
  void doctorWarnsOfUnconfiguredEngineAndOfShippersThatNeedJsonFiles() throws IOException {
    restartEngine(
        """
        {"log-driver": "journald",
         "default-ulimits": {"nofile": {"Name": "nofile", "soft": 1024, "hard": 4096}}}
        """);
    cri.runPod("agent").startContainer(sleeper("shipper").mount(CONTAINERS_DIRECTORY, "/docker"));
    Path log = Files.createFile(directory.resolve("a".repeat(64) + "-json.log"));
    Process tail = new ProcessBuilder("tail", "-f").redirectInput(log.toFile()).start();
    try {
      Diagnosis diagnosis =
          Diagnosis.runDoctor("--pod")
              .assertProblems()
              .assertWarnings(
                  "docker-config: *journald receives no output*Fix: */var/log/pods",
                  "registration: Docker has no runtime named dockline*Fix: *dockline setup",
                  "live-restore: *stops every container*Fix: *dockline setup",
                  "nofile: *1024, from default-ulimits*Fix: *default-ulimits",
                  "log-shippers: container k8s_shipper_agent*but not /var/log/pods*Fix: *CRI",
                  "log-shippers: process \"tail\" (PID " + tail.pid() + ")*Fix: *CRI");

      assertThat(String.join("\n", diagnosis.getFindings("ok")))
          .containsSubsequence("sandbox-mode: new pods have a pause container", "dockline setup");
    } finally {
      tail.destroy();
    }
  }

  @Test
  void doctorReportsRuncWithoutTimeNamespacesOnDocker29() throws IOException {
    ObjectNode info = (ObjectNode) Docker.get("/info");
    info.put("ServerVersion", "29.5.0")
        .withObject("/Runtimes/runc/status")
        .put(
            "org.opencontainers.runtime-spec.features", "{\"linux\": {\"namespaces\": [\"pid\"]}}");
    Path socket = directory.resolve("docker.sock");
    try (ServerSocketChannel listener = ServerSocketChannel.open(StandardProtocolFamily.UNIX)) {
      listener.bind(UnixDomainSocketAddress.of(socket));
      runInBackground(() -> callUnchecked(() -> serveInfo(listener, info)));

      assertThat(Diagnosis.runDoctor("--docker-endpoint=" + socket).getFindings("problem"))
          .anyMatch(p -> p.matches("oci-runtime: runc is too old for Docker 29.5.0.*runc 1.2.*"));
    }
  }

  /** Responds to {@code GET /info} with {@code info}, and otherwise with an empty list. */
  private static boolean serveInfo(ServerSocketChannel listener, ObjectNode info)
      throws IOException {
    while (listener.isOpen()) {
      try (SocketChannel client = listener.accept()) {
        ByteBuffer request = ByteBuffer.allocate(4096);
        client.read(request);
        boolean isInfo = UTF_8.decode(request.flip()).toString().contains("/info ");
        String headers = "HTTP/1.1 200 OK\r\nApi-Version: 1.51\r\nConnection: close\r\n\r\n";
        Channels.newOutputStream(client).write((headers + (isInfo ? info : "[]")).getBytes(UTF_8));
      }
    }
    return true;
  }
}

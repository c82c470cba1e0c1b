package io.dockline.test.conformance;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.dockline.test.fixture.Node.await;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.RuntimeHandler;
import io.dockline.api.v1.StatusRequest;
import io.dockline.api.v1.StatusResponse;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Runtime handlers and CDI devices, on an engine that has several runtimes. */
@Tag("latest")
class HandlerIT extends NodeTest {
  private static Path callLog;

  /** {@code traced} is a runc wrapper, like NVIDIA's runtime, that logs each call. */
  @BeforeAll
  static void addRuntimes() throws IOException {
    Path directory = Node.createTempDirectory("runtimes");
    callLog = directory.resolve("calls");
    Path traced = directory.resolve("traced");
    Files.writeString(traced, "#!/bin/sh\necho \"$*\" >>" + callLog + "\nexec runc \"$@\"\n");
    Shell.run("chmod", "+x", traced.toString());
    Docker.stopDaemon();
    Docker.startDaemon("--add-runtime=traced=" + traced, "--add-runtime=gvisor=/usr/bin/runsc");
    Server.getInstance().restart();
  }

  @AfterAll
  static void restoreEngine() {
    Docker.stopDaemon();
    Docker.startDaemon();
  }

  @Test
  void statusListsOnlyRuncCompatibleRuntimes() {
    StatusResponse status = cri.getRuntimeService().status(StatusRequest.getDefaultInstance());

    assertThat(status.getRuntimeHandlersList())
        .extracting(RuntimeHandler::getName)
        .contains("", "runc", "traced")
        .doesNotContain("gvisor", "dockline");
    assertThat(status.getRuntimeHandlersList())
        .allMatch(h -> h.getFeatures().getUserNamespaces() == Node.hasWrapper());
    assertThat(status.getFeatures().getSupplementalGroupsPolicy()).isTrue();
  }

  @Test
  void runtimeHandlerRunsSandboxAndItsContainers() {
    Pod pod = cri.runPod(PodSpec.named("classy").handler("traced"));
    PodContainer app = pod.startContainer(sleeper("app"));
    Pod plain = cri.runPod("plain");
    PodContainer plainApp = plain.startContainer(sleeper("app"));

    assertThat(pod.getStatus().getRuntimeHandler()).isEqualTo("traced");
    assertThat(callLog)
        .content()
        .contains(pod.listDockerIds(app))
        .doesNotContain(plain.listDockerIds(plainApp));
  }

  @ParameterizedTest
  @ValueSource(strings = {"gvisor", "absent", "dockline"})
  void runPodSandboxWithUnsupportedHandlerIsRejected(String handler) {
    assertFailsWith(
        INVALID_ARGUMENT,
        () -> cri.runPod(PodSpec.named("classy").handler(handler)),
        "runtime_handler",
        handler);
    assertThat(Docker.listContainerIds()).isEmpty();
  }

  @Test
  void cdiDeviceAppliesItsContainerEdits() throws IOException {
    Path spec = Files.createDirectories(Path.of("/etc/cdi")).resolve("widgets.json");
    Files.writeString(
        spec,
        """
        {"cdiVersion": "0.5.0", "kind": "example.com/widget", "devices": [{"name": "one",
         "containerEdits": {"env": ["WIDGET=1"],
           "mounts": [{"hostPath": "/run", "containerPath": "/widget", "options": ["bind"]}],
           "deviceNodes": [{"path": "/dev/widget", "hostPath": "/dev/zero"}]}}]}
        """);
    Pod pod = cri.runPod("cdi");
    String script = "test -c /dev/widget && echo $WIDGET";

    await().untilAsserted(() -> assertThat(Docker.get("/info").toString()).contains("widget=one"));
    assertThat(
            pod.runAndGetStdout(
                shell("field", script)
                    .with(c -> c.addCDIDevicesBuilder().setName("example.com/widget=one"))))
        .isEqualTo("1\n");
    assertThat(
            pod.runAndGetStdout(
                shell("note", script)
                    .with(c -> c.putAnnotations("cdi.k8s.io/widgets", "example.com/widget=one"))))
        .isEqualTo("1\n");
    assertThat(
            pod.runAndGetStdout(
                shell(
                        "readonly",
                        "awk '$2 == \"/\" || $2 == \"/widget\" { print substr($4, 1, 2) }' /proc/mounts")
                    .security(s -> s.setReadonlyRootfs(true))
                    .with(c -> c.addCDIDevicesBuilder().setName("example.com/widget=one"))))
        .as("the root, and a CDI mount, which Docker alone makes read-only too")
        .isEqualTo(Node.hasWrapper() ? "ro\nrw\n" : "ro\nro\n");
    ContainerSpec absent =
        sleeper("absent").with(c -> c.addCDIDevicesBuilder().setName("example.com/widget=two"));
    assertThat(catchStatus(() -> pod.startContainer(absent)).getDescription())
        .contains("widget=two");
    Files.delete(spec);
  }
}

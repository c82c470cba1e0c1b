package io.dockline.test.core;

import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.await;
import static io.grpc.Status.Code.DEADLINE_EXCEEDED;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.Shell;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** When, and from where, the server loads jnr's native library. */
@Tag("latest")
class NativeLibraryIT extends NodeTest {
  @Test
  void jffiIsLoadedOnFirstSignalNotOnPodStartWithNoexecTemporaryDirectory() {
    Path temporaryDirectory = Node.createTempDirectory("noexec");
    Shell.run("mount", "-t", "tmpfs", "-o", "noexec", "tmpfs", temporaryDirectory.toString());
    server
        .setEnvironment(Map.of("DOCKLINE_JAVA_OPTS", "-Djava.io.tmpdir=" + temporaryDirectory))
        .restart();
    Path mappings = Path.of("/proc/" + server.getPid() + "/maps");

    PodContainer app = cri.runPod("native").startContainer(sleeper("app"));
    assertThat(mappings).content().doesNotContain("jffi");

    assertFailsWith(DEADLINE_EXCEEDED, () -> app.execSync(1, "tail", "-f", "/dev/null"));
    await().untilAsserted(() -> assertThat(mappings).content().contains("/lib/native/libjffi"));
    await().untilAsserted(() -> assertThat(app.runScript("pgrep -x tail || true")).isEmpty());
  }
}

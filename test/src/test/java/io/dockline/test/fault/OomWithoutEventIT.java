package io.dockline.test.fault;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.Node.await;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.PodContainer;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Needs systemd, which removes a container's cgroup as soon as it is empty, and cgroup v2. */
@Tag("vm")
class OomWithoutEventIT extends NodeTest {
  @Test
  void oomKillThatContainerdShimMissesIsReported() throws IOException {
    Path gate = Node.createTempDirectory("gate");
    String script =
        "until test -e /gate/open; do sleep 0.05; done; exec dd if=/dev/zero of=/dev/null bs=100M";
    PodContainer app =
        cri.runPod("oom")
            .startContainer(
                shell("app", script)
                    .mount(gate, "/gate")
                    .resources(
                        r ->
                            r.setMemoryLimitInBytes(16 << 20).setMemorySwapLimitInBytes(16 << 20)));
    long pid = Docker.getContainerPid(app.id());
    Path cgroup =
        Path.of(
            "/sys/fs/cgroup",
            Files.readString(Path.of("/proc/" + pid + "/cgroup"))
                .strip()
                .substring("0::".length()));

    // The shim then finds no counter to read, as when it loses the race with systemd.
    try (SuspendedProcess _ = SuspendedProcess.ofShim(app.id())) {
      Files.createFile(gate.resolve("open"));
      await().until(() -> !Files.exists(cgroup));
    }

    assertThat(app.awaitExit().getReason()).isEqualTo("OOMKilled");
    assertThat(Docker.inspectContainer(app.id()).requiredAt("/State/OOMKilled").asBoolean())
        .isFalse();
  }
}

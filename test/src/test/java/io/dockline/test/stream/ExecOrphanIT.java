package io.dockline.test.stream;

import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.Node.await;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.NamespaceMode;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import java.time.Duration;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** In the host's PID namespace, the orphans of a command become children of the server. */
@Tag("slow")
class ExecOrphanIT extends NodeTest {
  @Test
  void orphanOfExecInHostPidNamespaceIsReaped() {
    PodContainer app =
        cri.runPod(PodSpec.named("host-pid").namespaces(n -> n.setPid(NamespaceMode.NODE)))
            .startContainer(sleeper("app"));
    String pid = app.runScript("sleep 7000 >/dev/null 2>&1 & echo $!").strip();
    ProcessHandle orphan = ProcessHandle.of(Long.parseLong(pid)).orElseThrow();
    assertThat(orphan.parent().map(ProcessHandle::pid)).contains(server.getPid());

    orphan.destroyForcibly();

    // A zombie counts as alive.
    await().pollInterval(Duration.ofMillis(250)).until(() -> !orphan.isAlive());
  }
}

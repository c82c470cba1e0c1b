package io.dockline.test.adopt;

import static io.dockline.api.v1.PodSandboxState.SANDBOX_READY;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ContainerStatus;
import io.dockline.api.v1.PodSandboxStatus;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The upgrade from the last release in stored format 1, whose own server creates the pods. */
@Tag("upgrade")
class UpgradeIT extends NodeTest {
  private static final String RELEASE_EXECUTABLE =
      System.getenv("DOCKLINE_CACHE") + "/release/target/dockline/bin/dockline";

  @Test
  void runningPodsSurviveUpgradeAndOldServerRejectsNewState() {
    server.kill();
    Shell.runBash("rm -r " + Server.STATE_DIRECTORY + "/*");
    server.setExecutable(RELEASE_EXECUTABLE).start();
    Pod old = cri.runPod(PodSpec.named("old").hostPort(8080, 80));
    PodContainer web = old.startContainer(ContainerSpec.webServer("web", 80));
    PodContainer job = old.startContainer(shell("job", "echo done; exit 9"));
    ContainerStatus jobStatus = job.awaitExit();
    PodSandboxStatus podStatus = old.getStatus();
    long webPid = Docker.getContainerPid(web.id());
    assertThat(Server.STATE_DIRECTORY.resolve("format")).hasContent("1");

    server.terminate();
    server.setExecutable(Server.getExecutable()).start();
    PodContainer joined = old.startContainer(sleeper("joined"));
    Pod pinned = cri.runPod("pinned");
    PodContainer client = pinned.startContainer(sleeper("client"));

    assertThat(old.getStatus()).isEqualTo(podStatus);
    assertThat(job.getStatus()).isEqualTo(jobStatus);
    assertThat(Docker.getContainerPid(web.id())).isEqualTo(webPid);
    assertThat(web.runScript("hostname")).isEqualTo("old\n");
    assertThat(joined.runScript("wget -qO- 127.0.0.1")).isEqualTo(Http.INDEX_PAGE);
    assertThat(client.runScript("wget -qO- " + old.getIp())).isEqualTo(Http.INDEX_PAGE);
    assertThat(Docker.listContainerIds())
        .containsExactlyInAnyOrder(old.id(), web.id(), job.id(), joined.id(), client.id());

    server.terminate();
    String printChecksums = "find /var/lib/dockline /var/lib/cni -type f -exec cksum {} + | sort";
    String checksums = Shell.runBash(printChecksums);
    Shell.Result downgrade = Shell.tryRun(RELEASE_EXECUTABLE);

    assertThat(downgrade.exitCode()).isNotZero();
    assertThat(downgrade.stderr()).contains("format 2", "newer release");
    assertThat(Shell.runBash(printChecksums)).isEqualTo(checksums);
    server.start();
    assertThat(pinned.getState()).isEqualTo(SANDBOX_READY);
    cri.removeAllPods();
    LeakDetector.assertNoLeaks();
  }
}

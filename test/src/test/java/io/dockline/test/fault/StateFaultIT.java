package io.dockline.test.fault;

import static io.dockline.api.v1.ContainerState.CONTAINER_EXITED;
import static io.dockline.api.v1.ContainerState.CONTAINER_RUNNING;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_NOTREADY;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_READY;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.tuple;

import io.dockline.api.v1.Container;
import io.dockline.test.fixture.Cluster;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Fault;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Corrupt state files, a full disk and a wall clock that steps back. */
@Tag("fault")
class StateFaultIT extends FaultTest {
  @ParameterizedTest
  @ValueSource(
      strings = {
        "for f in /var/lib/dockline/*/*/record; do truncate -s $(($(stat -c %s $f) / 2)) $f; done",
        "find /var/lib/dockline/{sandboxes,containers} /var/lib/cni/cache -type f -exec truncate -s 0 {} +",
        "find /var/lib/cni/cache -type f -exec truncate -s 40 {} +",
        "rm -r /var/lib/dockline/*",
        "rm -r /var/lib/dockline/* /var/lib/cni/cache"
      })
  void stopPodSandboxAfterStateCorruptionReleasesAddressAndHostPort(String corruptionCommand) {
    Pod pod = cri.runPod(newHostPortPodSpec("corrupt"));
    PodContainer web = pod.startContainer(ContainerSpec.webServer("web", 80));

    server.kill();
    Shell.runBash(corruptionCommand);
    server.start();

    assertThat(pod.getStatus().getMetadata()).isEqualTo(pod.config().getMetadata());
    assertThat(cri.listContainers())
        .extracting(Container::getId, Container::getPodSandboxId, Container::getState)
        .containsExactly(tuple(web.id(), pod.id(), CONTAINER_RUNNING));
    Http.awaitIndexPage(Cluster.NODE_IP, 8080);
    pod.stop();
    assertThat(web.getState()).isEqualTo(CONTAINER_EXITED);
    assertThat(LeakDetector.listLeasedAddresses()).isEmpty();
    assertThat(LeakDetector.listPodNatRules()).isEmpty();
  }

  @Test
  void startupWithNewerStateFormatFailsWithoutModifyingState() {
    Pod pod = cri.runPod(newHostPortPodSpec("newer"));
    server.kill();
    String printChecksums = "find /var/lib/dockline /var/lib/cni -type f -exec cksum {} + | sort";
    Shell.runBash("echo 3 >/var/lib/dockline/format");
    try {
      String before = Shell.runBash(printChecksums);
      Shell.Result result = Shell.tryRun(Server.getExecutable());

      assertThat(result.exitCode()).isNotZero();
      assertThat(result.stderr()).contains("/var/lib/dockline is in format 3", "newer release");
      assertThat(Shell.runBash(printChecksums)).isEqualTo(before);
    } finally {
      Shell.runBash("echo 2 >/var/lib/dockline/format");
    }
    server.start();
    assertOnlyReadyPodServesHttp(pod);
  }

  @Test
  void fullDiskFailsCreatesButAllowsTeardown() {
    Path disk = Node.createTempDirectory("disk");
    Shell.run("mount", "-t", "tmpfs", "-o", "size=1m,mode=700", "tmpfs", disk.toString());
    runServerWithFlags("--state-dir=" + disk + "/state", "--cni-cache-dir=" + disk + "/cni");
    Pod pod = cri.runPod(newHostPortPodSpec("old").withPauseContainer());
    PodContainer web = pod.startContainer(ContainerSpec.webServer("web", 80));
    Runnable fillDisk = () -> Shell.runBash("! cat /dev/zero >>" + disk + "/filler");

    fillDisk.run();
    assertThat(catchStatus(() -> cri.runPod(PodSpec.named("new"))).getDescription())
        .containsIgnoringCase("no space left");
    assertThat(catchStatus(() -> pod.createContainer(sleeper("new"))).getDescription())
        .containsIgnoringCase("no space left");
    fillDisk.run();
    server.restart();
    assertThat(pod.getState()).isEqualTo(SANDBOX_READY);
    fillDisk.run();
    assertThat(web.stop(0).getState()).isEqualTo(CONTAINER_EXITED);
    fillDisk.run();
    // On cgroup v1 a frozen pause process survives SIGKILL, so NOTREADY must come from the record.
    Docker.post("/containers/" + pod.id() + "/pause");
    try (Fault _ = docker.injectAlways(Fault.Kind.FAIL, "POST /containers/" + pod.id() + "/kill");
        FaultInjectingPlugins.Rule _ = plugins.injectFailure("bridge.DEL.after", "*")) {
      assertThat(catchStatus(pod::stop).getDescription()).contains("injected failure");
    }
    fillDisk.run();
    server.restart();
    assertThat(pod.getState()).as("a sandbox without its network").isEqualTo(SANDBOX_NOTREADY);
    pod.stop();
    cri.removeAllPods();

    LeakDetector.assertNoLeaks();
    Shell.runBash("rm " + disk + "/filler");
    assertOnlyReadyPodServesHttp(cri.runPod(newHostPortPodSpec("later")));
  }

  @Test
  void createdAtIncreasesWithAttemptAfterClockStepsBack() {
    PodSpec spec = PodSpec.named("retried").hostNetwork();
    Pod first = cri.runPod(spec);
    long firstCreatedAt = first.createContainer(sleeper("app")).getStatus().getCreatedAt();
    String library = Shell.run("faketime", "-m", "now", "printenv", "LD_PRELOAD").strip();
    server
        .setEnvironment(
            Map.of(
                "LD_PRELOAD", library,
                "FAKETIME", "-1h",
                "FAKETIME_DONT_FAKE_MONOTONIC", "1",
                "FAKETIME_FORCE_MONOTONIC_FIX", "0"))
        .restart();
    assertThat(server.readLog()).doesNotContain("cannot be preloaded");

    long secondCreatedAt =
        first.createContainer(sleeper("app").attempt(1)).getStatus().getCreatedAt();
    first.stop();
    Pod second = cri.runPod(spec.attempt(1));

    assertThat(secondCreatedAt).isGreaterThan(firstCreatedAt);
    assertThat(second.getStatus().getCreatedAt()).isGreaterThan(first.getStatus().getCreatedAt());
    assertThat(second.createContainer(sleeper("app").attempt(2)).getStatus().getCreatedAt())
        .isGreaterThan(secondCreatedAt);
  }
}

package io.dockline.test.core;

import static io.dockline.api.v1.ContainerState.CONTAINER_CREATED;
import static io.dockline.api.v1.PodSandboxState.SANDBOX_NOTREADY;
import static io.dockline.test.fixture.ContainerSpec.BUSYBOX_IMAGE;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.NamespaceMode;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.CriLog;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Shell;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Pods without a pause container. */
@Tag("socket")
@Tag("pinned")
@Tag("vm")
class PinnedSandboxIT extends NodeTest {
  private static final String PRINT_NAMESPACES =
      "for n in net ipc uts; do readlink /proc/self/ns/$n; done";

  @Test
  void containersShareNamespacesSharedMemoryAndOneShimWithoutPauseContainer() {
    Pod pod = cri.runPod(PodSpec.named("pinned").sysctl("kernel.msgmax", "4242"));
    assertThat(Docker.listContainerIds()).isEmpty();
    PodContainer first = pod.startContainer(sleeper("first"));
    PodContainer second = pod.startContainer(sleeper("second"));
    first.runScript("echo shared >/dev/shm/file");

    assertThat(Docker.listContainerIds()).containsExactlyInAnyOrder(first.id(), second.id());
    assertThat(second.runScript(PRINT_NAMESPACES))
        .isEqualTo(first.runScript(PRINT_NAMESPACES))
        .doesNotContain(Shell.runBash(PRINT_NAMESPACES).split("\n"));
    assertThat(
            second.runScript("cat /dev/shm/file /proc/sys/kernel/msgmax; hostname; echo $HOSTNAME"))
        .isEqualTo("shared\n4242\npinned\npinned\n");
    assertThat(second.runScript("ip -o addr")).contains("127.0.0.1/8", pod.getIp());
    assertThat(
            second.runScript(
                "cd /proc/sys/net/ipv4; cat ip_unprivileged_port_start ping_group_range"))
        .isEqualTo("0\n0\t2147483647\n");
    assertThat(getShimPid(first).equals(getShimPid(second)))
        .as("one shim for both containers")
        .isEqualTo(Node.getEngineMajorVersion() >= 24);
    cri.removeAllPods();
    LeakDetector.assertNoLeaks();
  }

  @Test
  void containerStartsAndExecsCleanlyAfterSharedShimLostItsWorkingDirectory() {
    Pod pod = cri.runPod("shim");
    PodContainer first = pod.startContainer(sleeper("first"));
    PodContainer second = pod.startContainer(sleeper("second"));
    first.remove();
    PodContainer third = pod.startContainer(shell("third", "echo out"));
    third.awaitExit();

    assertThat(third.readLog()).extracting(CriLog.Line::stream).containsExactly("stdout");
    assertThat(Shell.tryRun("docker", "-H", "unix://" + Docker.SOCKET, "exec", second.id(), "true"))
        .isEqualTo(new Shell.Result(0, "", ""));
  }

  @Test
  void startsThatRaceWithTheExitOfTheSharedShimSucceed() {
    Pod pod = cri.runPod("race");
    List<PodContainer> jobs =
        IntStream.range(0, 12)
            .mapToObj(i -> pod.createContainer(sleeper("job" + i).command("true")))
            .toList();

    jobs.forEach(PodContainer::start);

    assertThat(jobs)
        .allSatisfy(job -> assertThat(job.awaitExit().getReason()).isEqualTo("Completed"));
  }

  @Test
  void hostnameThatOneContainerSetsReachesRunningAndLaterContainers() {
    Pod pod = cri.runPod("old");
    PodContainer running = pod.startContainer(sleeper("running"));
    pod.runAndGetStdout(
        shell("setter", "hostname new")
            .security(s -> s.getCapabilitiesBuilder().addAddCapabilities("SYS_ADMIN")));

    assertThat(pod.runAndGetStdout(shell("later", "hostname"))).isEqualTo("new\n");
    assertThat(running.runScript("hostname")).isEqualTo("new\n");
  }

  @Test
  void podThatSharesItsPidNamespaceHasPauseContainerAsInit() {
    Pod pod = cri.runPod(PodSpec.named("shared").namespaces(n -> n.setPid(NamespaceMode.POD)));
    PodContainer app = pod.startContainer(sleeper("app"));

    assertThat(app.runScript("cat /proc/1/cmdline")).contains("pause");
    assertThat(
            Shell.runBash(PRINT_NAMESPACES.replace("self", "" + Docker.getContainerPid(pod.id()))))
        .isEqualTo(app.runScript(PRINT_NAMESPACES));
    Docker.post("/containers/" + pod.id() + "/kill");
    pod.awaitState(SANDBOX_NOTREADY);
    cri.removeAllPods();
    LeakDetector.assertNoLeaks();
  }

  @Test
  void dockerCannotStartContainerWithoutTheServerEditingItsSpec() {
    Pod pod = cri.runPod("guarded");
    PodContainer app = pod.createContainer(shell("app", "hostname"));
    String foreignId =
        Docker.post(
                "/containers/create",
                Json.write(
                    Map.of("Image", BUSYBOX_IMAGE, "HostConfig", Map.of("Runtime", "dockline"))))
            .get("Id")
            .asText();

    for (String id : List.of(app.id(), foreignId)) {
      assertThat(Docker.sendRequest("POST", "/containers/" + id + "/start", "").body())
          .contains("only dockline can start this container");
    }
    Docker.delete("/containers/" + foreignId);
    server.restart();

    assertThat(app.getState()).isEqualTo(CONTAINER_CREATED);
    assertThat(app.start().awaitExit().getExitCode()).isZero();
    assertThat(app.readStdout()).isEqualTo("guarded\n");
    assertThat(Docker.sendRequest("POST", "/containers/" + app.id() + "/start", "").status())
        .isGreaterThanOrEqualTo(400);
    assertThat(app.getStatus().getReason()).isEqualTo("Completed");
    assertThat(Shell.run("stat", "-c", "%a %U", "/run/dockline/oci")).isEqualTo("700 root\n");
  }

  @Test
  void dockerExecsInStopsAndRemovesContainerWhileTheServerIsDown() {
    PodContainer app = cri.runPod("alone").startContainer(sleeper("app"));
    server.kill();

    assertThat(
            Shell.runBash(
                "d='docker -H unix://%s'; $d exec %2$s hostname; $d stop %2$s; $d rm %2$s"
                    .formatted(Docker.SOCKET, app.id())))
        .isEqualTo("alone\n" + app.id() + "\n" + app.id() + "\n");
  }

  @Test
  void bothKindsOfSandboxKeepTheirModeAndRunSideBySide() {
    server.restartWith("--drop-pause-container=false");
    Pod paused = cri.runPod("paused");
    server.restartWith();
    Pod pinned = cri.runPod("pinned");
    PodContainer web = paused.startContainer(ContainerSpec.webServer("web", 80));
    server.restartWith("--drop-pause-container=false");
    PodContainer client = pinned.startContainer(sleeper("client"));
    server.restartWith();

    assertThat(Docker.listContainerIds())
        .containsExactlyInAnyOrder(paused.id(), web.id(), client.id());
    assertThat(Docker.inspectContainer(web.id()).at("/HostConfig/NetworkMode").asText())
        .isEqualTo("container:" + paused.id());
    Http.awaitIndexPage(paused.getIp(), 80);
    assertThat(client.runScript("wget -qO- " + paused.getIp())).isEqualTo(Http.INDEX_PAGE);
  }

  @Test
  void ambientCapabilityIsEffectiveForNonRootUser() {
    String output =
        cri.runPod("ambient")
            .runAndGetStdout(
                shell("app", "grep -E 'Cap(Amb|Eff)' /proc/self/status")
                    .security(
                        s -> {
                          s.getRunAsUserBuilder().setValue(1000);
                          s.getCapabilitiesBuilder()
                              .addDropCapabilities("ALL")
                              .addAddAmbientCapabilities("NET_ADMIN");
                        }));

    assertThat(output).isEqualTo("CapEff:\t0000000000001000\nCapAmb:\t0000000000001000\n");
  }

  @Test
  void mountOptionsApplyAndPrivateMountOfRootReceivesNoHostMount() {
    Path directory = Node.createTempDirectory("options");
    Shell.runBash(
        "mount -t tmpfs x %1$s; mount --make-shared %1$s; mkdir %1$s/in".formatted(directory));
    try {
      PodContainer app =
          cri.runPod("mounts")
              .startContainer(
                  sleeper("app")
                      .mount(directory, "/data")
                      .mount(Path.of("/"), "/host")
                      .with(c -> c.getMountsBuilder(0).addMountOptions("noexec")));
      Shell.runBash("mount -t tmpfs x %1$s/in; touch %1$s/in/file".formatted(directory));

      assertThat(app.runScript("grep ' /data ' /proc/mounts")).contains("noexec");
      assertThat(app.runScript("ls /host" + directory + "/in")).isEmpty();
    } finally {
      cri.removeAllPods();
      Shell.run("umount", "-R", directory.toString());
    }
  }

  private static String getShimPid(PodContainer container) {
    return Shell.run("grep", "PPid", "/proc/" + Docker.getContainerPid(container.id()) + "/status");
  }
}

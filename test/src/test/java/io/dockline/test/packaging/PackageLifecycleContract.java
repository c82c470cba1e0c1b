package io.dockline.test.packaging;

import static io.dockline.api.v1.PodSandboxState.SANDBOX_READY;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Shell.runBash;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** A package's lifecycle under systemd, with one pod running throughout. */
abstract class PackageLifecycleContract {
  private static final Path DEFAULTS_FILE = Path.of("/etc/default/dockline");

  private final CriClient cri = CriClient.connect(Server.SOCKET);
  private InstalledWrapper wrapper;
  private Pod pod;
  private PodContainer web;
  private String address;
  private long webPid;

  abstract Path findPackage();

  /** Returns a package with the same files and a higher version. */
  abstract Path buildNewerPackage();

  /** Installs or upgrades the package, and returns the package manager's stdout. */
  abstract String installPackage(Path file);

  abstract void removePackage();

  /** Removes the package if it is installed, and its settings and state. */
  abstract void purgePackage();

  @BeforeEach
  void prepareMachine() {
    Server.getInstance().kill();
    runBash("mount --bind /tmp /tmp && mount -o remount,bind,noexec /tmp");
    // On an emulated machine, JVM startup exceeds the unit's default timeout.
    runBash(
        """
        install -Dm644 /dev/stdin /run/systemd/system/dockline.service.d/slow.conf <<END
        [Service]
        TimeoutSec=15min
        END
        """);
  }

  @AfterEach
  void restoreMachine() {
    cri.close();
    purgePackage();
    runBash("umount -l /tmp");
    if (wrapper != null) {
      wrapper.close();
    }
  }

  @Test
  void podKeepsRunningAcrossPackageRestartUpgradeAndRemoval() throws Exception {
    assertThat(installPackage(findPackage())).contains("dockline setup");
    wrapper = new InstalledWrapper("/usr/bin/dockline");
    assertThat(runBash("systemctl is-enabled dockline.socket")).isEqualTo("enabled\n");
    assertThat(runBash("stat -c %U:%a " + Server.SOCKET)).isEqualTo("root:600\n");
    assertThat(getServiceProperty("ActiveState")).as("before the first call").isEqualTo("inactive");

    startPod();
    String pid = getServiceProperty("MainPID");
    assertThat(getServiceProperty("ActiveState")).isEqualTo("active");
    assertThat(runBash("readlink /proc/" + pid + "/ns/mnt"))
        .isEqualTo(runBash("readlink /proc/1/ns/mnt"));
    assertThat(Path.of("/proc", pid, "maps")).content().contains("/usr/lib/dockline/cache/");

    runBash("systemctl stop dockline.service");
    assertThat(getServiceProperty("Result")).isEqualTo("success");
    assertPodRuns();
    assertPodIsServed();

    pid = getServiceProperty("MainPID");
    Files.writeString(DEFAULTS_FILE, "DOCKLINE_FLAGS='--log-level debug'\n");
    runBash("systemctl disable dockline.socket");
    installPackage(buildNewerPackage());
    assertThat(Shell.tryRun("systemctl", "is-enabled", "dockline.socket").stdout())
        .isEqualTo("disabled\n");
    runBash("systemctl enable dockline.socket");
    assertThat(getServiceProperty("MainPID")).isNotIn(pid, "0");
    assertThat(runBash("ps -o args= " + getServiceProperty("MainPID")))
        .endsWith("fd:// --log-level debug\n");
    assertPodRuns();
    assertPodIsServed();

    PodContainer sidecar = pod.startContainer(ContainerSpec.sleeper("sidecar"));
    removePackage();
    assertThat(getServiceProperty("ActiveState")).isEqualTo("inactive");
    assertThat(Server.SOCKET).doesNotExist();
    assertThat(Path.of("/usr/lib/dockline")).doesNotExist();
    wrapper.assertDockerExecsStopsAndRemoves(sidecar);
    assertPodRuns();

    installPackage(findPackage());
    assertPodIsServed();
    pod.stop().remove();
    LeakDetector.assertNoLeaks();

    purgePackage();
    assertThat(runBash("find /etc /usr /var/lib -xdev -name '*dockline*'").lines())
        .as("Docker's configuration still names the wrapper")
        .contains(InstalledWrapper.FILE.toString())
        .allMatch(file -> file.startsWith("/etc/docker/") || file.startsWith("/var/lib/cni/"));
  }

  private void startPod() {
    awaitServer();
    pod = cri.runPod("packaged");
    web = pod.startContainer(ContainerSpec.webServer("web", 8080));
    address = pod.getIp();
    webPid = Docker.getContainerPid(web.id());
  }

  private void assertPodRuns() {
    assertThat(Docker.getContainerPid(web.id())).isEqualTo(webPid);
    assertThat(runBash("curl -sf http://" + address + ":8080/")).isNotEmpty();
  }

  private void assertPodIsServed() {
    awaitServer();
    assertThat(pod.getState()).isEqualTo(SANDBOX_READY);
    assertThat(pod.getIp()).isEqualTo(address);
    assertThat(web.runScript("echo alive")).isEqualTo("alive\n");
  }

  private void awaitServer() {
    await()
        .ignoreExceptions()
        .until(() -> cri.isConnected() && cri.getCondition("RuntimeReady").getStatus());
  }

  private static String getServiceProperty(String property) {
    return Shell.run("systemctl", "show", "--value", "-p", property, "dockline.service").strip();
  }
}

package io.dockline.test.arm64;

import static io.dockline.api.v1.PodSandboxState.SANDBOX_READY;
import static io.dockline.test.fixture.ContainerSpec.IDLE_SCRIPT;
import static io.dockline.test.fixture.Node.await;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ContainerStats;
import io.dockline.api.v1.ContainerStatsRequest;
import io.dockline.api.v1.ExecRequest;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.PortForwardRequest;
import io.dockline.streaming.client.SpdyClient;
import io.dockline.streaming.client.WebSocketClient;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.UserNamespaceChecks;
import io.dockline.test.packaging.Packages;
import java.io.IOException;
import java.nio.file.Files;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

/** The arm64 Debian package, installed in an {@link Arm64Machine}. Run it with hack/test-arm64. */
@Tag("arm64")
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class Arm64IT {
  private static final long MIB = 1 << 20;

  private Arm64Machine machine;
  private CriClient cri;
  private Pod pod;
  private PodContainer web;

  @BeforeAll
  void installPackageAndStartPod() throws IOException {
    machine = new Arm64Machine();
    machine.awaitBoot();
    importImages();
    machine.runBash(
        """
        dpkg --install %s
        echo 'DOCKLINE_FLAGS=--streaming-bind-addr=127.0.0.1:%d' >/etc/default/dockline
        dockline setup
        systemctl start dockline
        """
            .formatted(
                Arm64Machine.PACKAGE_DIRECTORY.resolve(Packages.ARM64.findDeb().getFileName()),
                Arm64Machine.STREAMING_PORT));
    cri = CriClient.connect(machine.getCriSocket());
    await().until(() -> cri.isConnected() && cri.getCondition("RuntimeReady").getStatus());
    pod = cri.runPod(createPodSpec("web"));
    String script =
        "head -c %d /dev/zero >/data; httpd -p 127.0.0.1:80 -h /var/www; uname -m; %s"
            .formatted(4 * MIB, IDLE_SCRIPT);
    web =
        pod.startContainer(
                ContainerSpec.shell("web", script)
                    .resources(limits -> limits.setMemoryLimitInBytes(64 * MIB)))
            .awaitOutput("\n");
  }

  @AfterAll
  void stopMachine() throws IOException {
    try (Arm64Machine closing = machine) {
      Files.writeString(Node.getDirectory().resolve("journal.log"), closing.runBash("journalctl"));
    }
  }

  @Test
  void serverMapsAotCacheAndArmLibraries() {
    assertThat(machine.runBash("cat /proc/$(systemctl show --value -p MainPID dockline)/maps"))
        .contains(
            "/usr/lib/dockline/cache/dockline.aot",
            "/usr/lib/dockline/lib/native/libnetty_transport_native_epoll_aarch_64.so",
            "/usr/lib/dockline/lib/native/libjffi");
    // With AOTMode=on, the JVM exits if it cannot use the cache.
    assertThat(machine.runBash("DOCKLINE_JAVA_OPTS=-XX:AOTMode=on dockline --version"))
        .startsWith("dockline ");
  }

  @Test
  void podRunsThroughWrapperWithoutPauseContainer() {
    assertThat(machine.runBash("docker inspect -f '{{.HostConfig.Runtime}}' " + web.id()))
        .isEqualTo("dockline\n");
    assertThat(machine.runBash("docker ps -aq --no-trunc")).doesNotContain(pod.id());
    assertThat(web.runScript("hostname; ip -o address show eth0"))
        .startsWith("web\n")
        .contains(pod.getIp() + "/");
  }

  @Test
  void logHasContainerOutput() {
    assertThat(web.readStdout()).isEqualTo("aarch64\n");
  }

  @Test
  void execRelaysStdinAndStdout() {
    ExecRequest request =
        ExecRequest.newBuilder()
            .setContainerId(web.id())
            .addAllCmd(List.of("sh", "-c", "read line; echo $line $(uname -m); exit 3"))
            .setStdin(true)
            .setStdout(true)
            .build();
    String url = cri.getRuntimeService().exec(request).getUrl();

    try (WebSocketClient client = new WebSocketClient(url, "v5.channel.k8s.io")) {
      client.sendMessage(0, "hello\n".getBytes(UTF_8));

      await().until(client.closeCode::isDone);
      assertThat(client.getText(1)).isEqualTo("hello aarch64\n");
      assertThat(client.getText(3)).contains("NonZeroExitCode", "\"3\"");
    }
  }

  @Test
  void statsHaveCpuMemoryAndWritableLayer() {
    ContainerStatsRequest request =
        ContainerStatsRequest.newBuilder().setContainerId(web.id()).build();

    await()
        .untilAsserted(
            () -> {
              ContainerStats stats = cri.getRuntimeService().containerStats(request).getStats();
              assertThat(stats.getCpu().getUsageCoreNanoSeconds().getValue()).isPositive();
              assertThat(stats.getMemory().getWorkingSetBytes().getValue()).isBetween(1L, 64 * MIB);
              assertThat(stats.getWritableLayer().getUsedBytes().getValue())
                  .isBetween(4 * MIB, 5 * MIB);
            });
  }

  @Test
  void portForwardReachesPodLoopback() throws IOException {
    PortForwardRequest request = PortForwardRequest.newBuilder().setPodSandboxId(pod.id()).build();
    String url = cri.getRuntimeService().portForward(request).getUrl();

    try (SpdyClient client = SpdyClient.connect(url, "portforward.k8s.io")) {
      SpdyClient.StreamPair connection = client.forwardPort(80);
      connection.data().write("GET / HTTP/1.0\r\n\r\n");

      assertThat(connection.data().awaitText()).endsWith(Http.INDEX_PAGE);
    }
  }

  @Test
  void podWithSharedPidNamespaceRunsAndIsRemoved() {
    Pod sharing = cri.runPod(createPodSpec("sharing").namespaces(n -> n.setPid(NamespaceMode.POD)));

    assertThat(sharing.runAndGetStdout(ContainerSpec.shell("init", "cat /proc/1/cmdline")))
        .contains("sleep");
    sharing.stop().remove();
    assertThat(machine.runBash("docker ps -aq --no-trunc; cat /proc/mounts"))
        .doesNotContain(sharing.id());
    assertThat(pod.getState()).isEqualTo(SANDBOX_READY);
  }

  @Test
  void podWithUserNamespaceWritesToIdMappedRoot() {
    Pod mapped =
        cri.runPod(
            UserNamespaceChecks.newPodSpec("mapped")
                .cgroupParent("pods-mapped.slice")
                .handler("crun"));

    String output =
        mapped.runAndGetStdout(
            ContainerSpec.shell(
                "write", "echo >/file; stat -c %u /file /bin; cat /proc/self/uid_map"));

    assertThat(output).matches("0\n0\n +0 +[1-9]\\d* +65536\n");
    mapped.stop().remove();
  }

  private static PodSpec createPodSpec(String name) {
    return PodSpec.named(name).cgroupParent("pods-" + name + ".slice");
  }

  /** The node's registry has only images for the host's architecture. */
  private void importImages() {
    machine.runBash(
        """
        systemctl start docker
        cd "$(mktemp -d)"
        mkdir -p bin var/www
        cp /usr/bin/busybox bin/
        for applet in sh cat head hostname httpd ip sleep stat uname; do ln -s busybox bin/$applet; done
        printf '%s' >var/www/index.html
        tar -c . | docker import - %s
        tar -c . | docker import -c 'ENTRYPOINT ["/bin/sleep", "inf"]' - registry.k8s.io/pause:3.10
        """
            .formatted(Http.INDEX_PAGE, ContainerSpec.BUSYBOX_IMAGE));
  }
}

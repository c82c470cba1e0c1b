package io.dockline.test.doctor;

import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Each doctor run starts a JVM, so a test injects several independent faults at once. */
@Tag("latest")
class DoctorIT extends NodeTest {
  private final Path directory = Node.createTempDirectory("doctor");

  @BeforeEach
  void startServerWithDefaultFlags() {
    server.ensureRunningWith();
  }

  @Test
  void doctorOnHealthyNodeReportsNoProblemAndChangesNothing() {
    cri.runPod("running");
    String before = captureNodeState();

    Diagnosis diagnosis =
        Diagnosis.runDoctor("--pod-infra-container-image=registry.k8s.io/pause:3.2")
            .assertProblems();

    assertThat(String.join("\n", diagnosis.getFindings("ok")))
        .containsSubsequence(
            "server:",
            "socket:",
            "docker:",
            "cgroups:",
            "cni:",
            "addresses: 1 in use",
            "will pull");
    assertThat(captureNodeState()).isEqualTo(before);
  }

  private static String captureNodeState() {
    return Shell.runBash("find /var/lib/cni /var/lib/dockline /etc/cni -printf '%p %T@\\n'")
        + Docker.listContainerIds()
        + Docker.get("/images/json").findValuesAsText("Id").stream().sorted().toList();
  }

  @Test
  void doctorWithPodFlagTimesEachStepAndLeaksNothing() {
    Shell.Result result = Shell.tryRun(Server.getExecutable(), "doctor", "--pod");

    assertThat(result.exitCode()).as("%s", result).isZero();
    assertThat(result.stdout())
        .contains("a pod ran at 10.88.", "No problems found.")
        .containsPattern(
            "(?s)RunPodSandbox +[\\d.]+ ms.*StartContainer.*RemovePodSandbox +[\\d.]+ ms");
    LeakDetector.assertNoLeaks();
  }

  @Test
  void doctorReportsStoppedServerAndUnreachableDocker() {
    server.kill();

    Diagnosis diagnosis =
        Diagnosis.runDoctor("--pod", "--docker-endpoint=" + directory + "/none.sock")
            .assertProblems(
                "server: no server responds on /run/dockline.sock*Connection refused*Fix: *systemctl restart dockline",
                "docker: *none.sock*Fix: *systemctl restart docker");

    assertThat(String.join("\n", diagnosis.getFindings("skipped"))).contains("addresses:", "pod:");
  }

  @Test
  void doctorReportsOldDockerAndInvalidCniConfig() throws IOException {
    Path socket = directory.resolve("old.sock");
    Files.writeString(directory.resolve("10-truncated.conflist"), "{\"name\": ");
    try (ServerSocketChannel listener = ServerSocketChannel.open(StandardProtocolFamily.UNIX)) {
      listener.bind(UnixDomainSocketAddress.of(socket));
      runInBackground(() -> callUnchecked(() -> respondAsDocker19(listener)));

      Diagnosis.runDoctor("--docker-endpoint=" + socket, "--cni-conf-dir=" + directory)
          .assertProblems(
              "docker: *1.40*20.10*Fix: upgrade Docker",
              "cni: *10-truncated.conflist*Fix: *valid CNI config");
    }
  }

  private static int respondAsDocker19(ServerSocketChannel listener) throws IOException {
    String response = "HTTP/1.1 200 OK\r\nApi-Version: 1.40\r\nContent-Length: 2\r\n\r\nOK";
    try (SocketChannel client = listener.accept()) {
      client.read(ByteBuffer.allocate(4096));
      return client.write(UTF_8.encode(response));
    }
  }

  @Test
  void doctorReportsSocketPermissionsAndLeakedAddress() throws IOException {
    cri.runPod("running");
    Path lease = Path.of("/var/lib/cni/networks/lab/10.88.200.7");
    Files.writeString(lease, "e".repeat(64) + "\r\neth0");
    Shell.runBash("chown 4321 /run/dockline.sock; chmod 666 /run/dockline.sock");
    try {
      Diagnosis.runDoctor()
          .assertProblems(
              "socket: *user 4321*Fix: chown root /run/dockline.sock",
              "socket: *mode 0666*Fix: chmod 0600 /run/dockline.sock",
              "addresses: 10.88.200.7 is leaked*Fix: *rm " + lease);
    } finally {
      Shell.runBash("chown 0 /run/dockline.sock; chmod 600 /run/dockline.sock; rm " + lease);
    }
  }

  @Test
  void doctorUsesFlagsOfRunningServer() {
    String relative = Path.of("").toAbsolutePath().relativize(directory).toString();
    server.restartWith(
        "--cni-conf-dir=" + relative, "--pod-infra-container-image=registry.test/no-such:1");

    Diagnosis.runDoctorWithWrapper(List.of("env", "--chdir=/etc"))
        .assertProblems(
            "cni: no CNI config*in " + directory + "*Fix: *add-on",
            "sandbox-image: registry.test/no-such:1*cannot be pulled*Fix: *docker load");
  }

  @Test
  void doctorReportsMissingPluginsControllersAndDiskSpace() {
    Diagnosis.runDoctorWithMounts(
            "umount --lazy /sys/fs/cgroup; mount -t tmpfs -o size=1m full %1$s; head -c 1000k /dev/zero >%1$s/x"
                .formatted(directory),
            "--cni-bin-dir=" + directory,
            "--state-dir=" + directory + "/state")
        .assertProblems(
            "cgroups: *lacks the controllers cpu, cpuset, memory, pids*Fix: *cgroup_enable",
            "cni: *no executable plugin bridge*Fix: install the CNI plugins",
            "disk: only 0.0 GiB*/state*Fix: free space");
  }

  @Test
  void doctorReportsMissingIpamPluginSkippedConfigAndReadOnlyDisk() throws IOException {
    Files.writeString(directory.resolve("05-empty.conf"), "");
    writeConfig("\"type\": \"ptp\", \"ipam\": {\"type\": \"whereabouts\"}");

    Diagnosis diagnosis =
        Diagnosis.runDoctorWithMounts(
                "mount -t tmpfs -o ro stuck /var/log/pods", "--cni-conf-dir=" + directory)
            .assertProblems(
                "cni: no executable plugin whereabouts*Fix: install the CNI plugins",
                "disk: */var/log/pods is read-only*Fix: *mount it writable");

    assertThat(diagnosis.getFindings("warning"))
        .anyMatch(warning -> warning.contains("05-empty.conf"));
  }

  @Test
  void doctorReportsKubeletConfiguredForOtherRuntime() throws IOException {
    writeExecutable("kubelet", "echo Kubernetes v1.30.2");
    String otherDriver =
        Docker.get("/info").get("CgroupDriver").asText().equals("systemd") ? "cgroupfs" : "systemd";
    Files.writeString(directory.resolve("config.yaml"), "cgroupDriver: " + otherDriver + "\n");
    Files.writeString(
        directory.resolve("kubeadm-flags.env"),
        "KUBELET_KUBEADM_ARGS=\"--container-runtime-endpoint=unix:///var/run/cri-dockerd.sock\"\n");

    Diagnosis.runDoctorWithMounts(
            "mount --bind %1$s /var/lib/kubelet; PATH=%1$s:$PATH".formatted(directory))
        .assertProblems(
            "kubelet: *cri-dockerd.sock*Fix: *--container-runtime-endpoint=unix:///run/dockline.sock",
            "kubelet: *cgroup driver " + otherDriver + "*Fix: *cgroupDriver");
  }

  @Test
  void doctorWarnsOfStatsGateKubeadmImageAndLowUnitLimit() throws IOException {
    writeExecutable("kubelet", "echo Kubernetes v1.34.3");
    writeExecutable(
        "kubeadm",
        "case $* in version*) echo v1.34.3 ;; *=v1.34.3) echo registry.k8s.io/pause:3.99 ;; esac");
    writeExecutable("systemctl", "echo ActiveState=active; echo LimitNOFILESoft=1024");
    Files.writeString(
        directory.resolve("config.yaml"),
        """
        containerRuntimeEndpoint: unix:///run/dockline.sock
        featureGates: {PodAndContainerStatsFromCRI: true}
        """);
    String script = "mount --bind %1$s /var/lib/kubelet; PATH=%1$s:$PATH".formatted(directory);

    assertThat(String.join("\n", Diagnosis.runDoctorWithMounts(script).getFindings("warning")))
        .containsPattern("nofile: .*1024, from docker.service.*Fix: .*default-ulimits")
        .containsPattern("kubelet: .*PodAndContainerStatsFromCRI.*Fix: turn the gate off")
        .containsPattern("sandbox-image: .*Fix: .*-image=registry.k8s.io/pause:3.99");

    Files.writeString(
        directory.resolve("kubeadm-flags.env"),
        "KUBELET_KUBEADM_ARGS=\"--pod-infra-container-image=mirror.test/pause:3.9\"\n");
    assertThat(String.join("\n", Diagnosis.runDoctorWithMounts(script).getFindings("warning")))
        .containsPattern("sandbox-image: .*Fix: .*-image=mirror.test/pause:3.9");
  }

  @Test
  void doctorReportsTeardownThatHasBeenFailingForMinutes() throws IOException {
    Path failureMarker = Files.createFile(directory.resolve("fail"));
    writeExecutable(
        "scripted",
        """
        cat >/dev/null
        [ $CNI_COMMAND = DEL ] && [ -e %s ] && { echo '{"code": 999, "msg": "agent is down"}'; exit 1; }
        echo '{"cniVersion": "1.0.0", "ips": [{"address": "10.99.0.2/24"}]}'
        """
            .formatted(failureMarker));
    writeConfig("\"type\": \"scripted\"");
    server.restartWith("--cni-conf-dir=" + directory, "--cni-bin-dir=" + directory);
    Pod pod = cri.runPod("stuck");
    try {
      catchStatus(pod::stop);
      String record = Server.STATE_DIRECTORY + "/sandboxes/" + pod.id() + "/record";

      // The exit of a pause container is recorded asynchronously, which writes the record again.
      await()
          .untilAsserted(
              () -> {
                Shell.run("touch", "-d", "10 minutes ago", record);
                catchStatus(pod::stop);
                Diagnosis.runDoctor()
                    .assertProblems(
                        "teardowns: *default/stuck has been stopping for 1*Fix: `crictl stopp "
                            + pod.id().substring(0, 12));
              });
    } finally {
      Files.delete(failureMarker);
    }
  }

  @Test
  void doctorWithPodFlagReportsFailingPluginAndLeaksNothing() throws IOException {
    restartServerWithPlugin("echo '{\"code\": 999, \"msg\": \"no route to the agent\"}'; exit 1");

    Diagnosis.runDoctor("--pod")
        .assertProblems("pod: RunPodSandbox failed*no route to the agent*Fix: *CNI config");

    LeakDetector.assertNoLeaks();
  }

  @Test
  void doctorWithPodUnknownToApiServerWarnsAndUsesHostNetwork() throws IOException {
    restartServerWithPlugin(
        "echo '{\"code\": 999, \"msg\": \"pods \\\"dockline-doctor\\\" not found\"}'; exit 1");

    Diagnosis diagnosis = Diagnosis.runDoctor("--pod").assertProblems();

    assertThat(diagnosis.getFindings("warning"))
        .anyMatch(warning -> warning.contains("host's network"));
    assertThat(diagnosis.getStepNames()).endsWith("RemovePodSandbox");
    LeakDetector.assertNoLeaks();
  }

  @Test
  void doctorRemovesTrialPodBeforeExitingOnSigterm() throws Exception {
    restartServerWithPlugin(
        "touch %1$s/adding; until [ -e %1$s/resume ]; do sleep 0.05; done; ".formatted(directory)
            + "echo '{\"cniVersion\": \"1.0.0\", \"ips\": [{\"address\": \"10.99.0.2/24\"}]}'");
    Process doctor = new ProcessBuilder(Server.getExecutable(), "doctor", "--pod").start();
    await().until(() -> Files.exists(directory.resolve("adding")));

    doctor.toHandle().destroy();
    Files.createFile(directory.resolve("resume"));

    await().until(() -> !doctor.isAlive());
    assertThat(cri.listSandboxes()).isEmpty();
    LeakDetector.assertNoLeaks();
  }

  private void restartServerWithPlugin(String addScript) throws IOException {
    writeExecutable("scripted", "cat >/dev/null; [ $CNI_COMMAND = ADD ] || exit 0; " + addScript);
    writeConfig("\"type\": \"scripted\"");
    server.restartWith("--cni-conf-dir=" + directory, "--cni-bin-dir=" + directory);
  }

  private void writeConfig(String plugin) throws IOException {
    Files.writeString(
        directory.resolve("10-own.conf"),
        "{\"cniVersion\": \"1.0.0\", \"name\": \"own\", " + plugin + "}");
  }

  private void writeExecutable(String name, String script) throws IOException {
    Files.writeString(directory.resolve(name), "#!/bin/sh\n" + script + "\n")
        .toFile()
        .setExecutable(true);
  }
}

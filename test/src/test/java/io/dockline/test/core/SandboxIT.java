package io.dockline.test.core;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.HugepageLimit;
import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.SecurityProfile;
import io.dockline.api.v1.SupplementalGroupsPolicy;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Shell;
import io.grpc.Status;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Namespaces, the cgroup parent and sysctls. */
@Tag("socket")
class SandboxIT extends NodeTest {
  @ParameterizedTest
  @EnumSource(names = {"POD", "NODE"})
  void namespaceModeSelectsPodOrNodeNamespaces(NamespaceMode mode) {
    Pod pod =
        cri.runPod(
            PodSpec.named("modes")
                .with(c -> c.clearHostname())
                .namespaces(n -> n.setNetwork(mode).setPid(mode).setIpc(mode)));
    long appPid = Docker.getContainerPid(pod.startContainer(sleeper("app")).id());
    long siblingPid = Docker.getContainerPid(pod.startContainer(sleeper("sibling")).id());

    for (String kind : List.of("net", "pid", "ipc")) {
      assertThat(readNamespaceLink(appPid, kind)).isEqualTo(readNamespaceLink(siblingPid, kind));
      assertThat(
              readNamespaceLink(appPid, kind)
                  .equals(readNamespaceLink(ProcessHandle.current().pid(), kind)))
          .as("shares the node's %s namespace", kind)
          .isEqualTo(mode == NamespaceMode.NODE);
    }
    assertThat(pod.getStatus().getLinux().getNamespaces().getOptions())
        .isEqualTo(pod.config().getLinux().getSecurityContext().getNamespaceOptions());
    assertThat(pod.getIp().isEmpty()).isEqualTo(mode == NamespaceMode.NODE);
  }

  @Test
  void containersByDefaultShareShmAndLoopbackButNotPidNamespace() {
    Pod pod = cri.runPod("default");
    pod.startContainer(
            shell("first", "echo shared >/dev/shm/x; httpd -h /var/www; echo up; sleep 1000"))
        .awaitOutput("up");

    assertThat(
            pod.runAndGetStdout(
                shell(
                    "second",
                    "echo $$; cat /dev/shm/x; wget -qO- 127.0.0.1; pgrep -x httpd || true")))
        .isEqualTo("1\nshared\nhello\n");
  }

  @Test
  void pauseAndAppProcessesRunUnderCgroupParent() {
    Pod pod = cri.runPod(PodSpec.named("parented").withPauseContainer());
    PodContainer app = pod.startContainer(sleeper("app"));

    for (String id : List.of(pod.id(), app.id())) {
      assertThat(Path.of("/proc/" + Docker.getContainerPid(id) + "/cgroup"))
          .content()
          .containsPattern(
              Pattern.quote(pod.config().getLinux().getCgroupParent()) + "/(docker-)?" + id);
    }
  }

  @Test
  void runPodSandboxAppliesSysctlsToSandboxOnly() {
    Map<String, String> sysctls =
        Map.of(
            "kernel.shm_rmid_forced", "1",
            "net.core.somaxconn", "777",
            "net/ipv4/tcp_keepalive_time", "555",
            "net.ipv4.conf.eth0.rp_filter", "2");
    String printSysctls =
        "cd /proc/sys; cat kernel/shm_rmid_forced net/core/somaxconn net/ipv4/tcp_keepalive_time net/ipv4/conf/eth0/rp_filter";
    String nodeValues = Shell.runBash(printSysctls);
    Pod pod =
        cri.runPod(PodSpec.named("tuned").with(c -> c.getLinuxBuilder().putAllSysctls(sysctls)));
    PodContainer app = pod.startContainer(sleeper("app"));

    assertThat(app.runScript(printSysctls)).isEqualTo("1\n777\n555\n2\n");
    assertThat(Docker.inspectContainer(app.id()).at("/HostConfig/Sysctls")).isEmpty();
    assertThat(Shell.runBash(printSysctls)).isEqualTo(nodeValues);
  }

  @ParameterizedTest
  @ValueSource(strings = {"net.core.no_such_key", "net.ipv4.conf.eth0.no_such_key"})
  void runPodSandboxWithUnknownSysctlFailsAndLeaksNothing(String key) {
    assertThat(
            catchStatus(() -> cri.runPod(PodSpec.named("mistuned").sysctl(key, "1")))
                .getDescription())
        .contains("no_such_key");

    assertThat(cri.listSandboxes()).isEmpty();
    LeakDetector.assertNoLeaks();
  }

  @Test
  void runPodSandboxWithHostNetworkRejectsNetworkSysctl() {
    String printSysctls = "cat /proc/sys/net/ipv4/conf/eth0/arp_ignore";
    String before = Shell.runBash(printSysctls);

    Status failure =
        catchStatus(
            () ->
                cri.runPod(
                    PodSpec.named("host")
                        .hostNetwork()
                        .sysctl("net.ipv4.conf.eth0.arp_ignore", "2")));

    assertThat(failure.getDescription()).contains("arp_ignore");
    assertThat(Shell.runBash(printSysctls)).isEqualTo(before);
  }

  @Test
  void defaultKubeletRequestFieldsAreAccepted() {
    LinuxContainerResources limits =
        LinuxContainerResources.newBuilder()
            .setCpuPeriod(100_000)
            .setCpuQuota(50_000)
            .setCpuShares(512)
            .setMemoryLimitInBytes(64 << 20)
            .addHugepageLimits(HugepageLimit.newBuilder().setPageSize("2MB"))
            .addHugepageLimits(HugepageLimit.newBuilder().setPageSize("1GB"))
            .putUnified("memory.oom.group", "1")
            .putUnified("memory.swap.max", "0")
            .build();
    Pod pod =
        cri.runPod(
            PodSpec.named("ordinary")
                .with(c -> c.getLinuxBuilder().setResources(limits).getOverheadBuilder())
                .with(c -> c.addPortMappingsBuilder().setContainerPort(80))
                .namespaces(n -> n.getUsernsOptionsBuilder().setMode(NamespaceMode.NODE))
                .security(
                    s ->
                        s.setSeccompProfilePath("runtime/default")
                            .setSupplementalGroupsPolicy(SupplementalGroupsPolicy.Merge)
                            .getSeccompBuilder()
                            .setProfileType(SecurityProfile.ProfileType.RuntimeDefault)));

    String output =
        pod.runAndGetStdout(
            shell("app", "echo ran")
                .image(cri.ensureImage(ContainerSpec.BUSYBOX_IMAGE))
                .with(c -> c.getImageBuilder().setUserSpecifiedImage(ContainerSpec.BUSYBOX_IMAGE))
                .resources(r -> r.mergeFrom(limits).setOomScoreAdj(-997))
                .security(
                    s ->
                        s.getSeccompBuilder()
                            .setProfileType(SecurityProfile.ProfileType.Unconfined)));

    assertThat(output).isEqualTo("ran\n");
  }

  private static Path readNamespaceLink(long pid, String kind) {
    return callUnchecked(() -> Files.readSymbolicLink(Path.of("/proc/" + pid + "/ns/" + kind)));
  }
}

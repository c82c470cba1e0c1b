package io.dockline.test.conformance;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.RuntimeHandlerFeatures;
import io.dockline.api.v1.StatusRequest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.UserNamespaceChecks;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Pods with {@code hostUsers: false}, on the default image store. */
@Tag("latest")
@Tag("pinned")
class UserNamespaceIT extends NodeTest {

  @Test
  void mappedRootOwnsAndWritesItsRootVolumesAndPodFiles() {
    UserNamespaceChecks.assertMappedRootOwnsItsFiles(cri);
    cri.removeAllPods();
    LeakDetector.assertNoLeaks();
  }

  @Test
  void sysctlsApplyInNamespacesThatTheUserNamespaceOwns() {
    Pod pod =
        cri.runPod(
            UserNamespaceChecks.newPodSpec("sysctls")
                .sysctl("kernel.shm_rmid_forced", "1")
                .sysctl("kernel.domainname", "example.test")
                .sysctl("net.ipv4.ping_group_range", "0 100"));
    String script =
        "cd /proc/sys; cat kernel/shm_rmid_forced kernel/domainname net/ipv4/ping_group_range; ip link set lo mtu 1234";

    assertThat(
            pod.runAndGetStdout(
                shell("app", script)
                    .security(s -> s.getCapabilitiesBuilder().addAddCapabilities("NET_ADMIN"))))
        .isEqualTo("1\nexample.test\n0\t100\n");
  }

  @Test
  void sharedPidHostNetworkPrivilegedAndReadOnlyContainersRun() {
    String script = "awk '{print $2}' /proc/self/uid_map; ls /sys/class/net | wc -l";
    Pod shared =
        cri.runPod(
            UserNamespaceChecks.newPodSpec("shared").namespaces(n -> n.setPid(NamespaceMode.POD)));
    Pod host = cri.runPod(UserNamespaceChecks.newPodSpec("host").hostNetwork());

    assertThat(
            List.of(
                shared.runAndGetStdout(shell("init", "grep -q pause /proc/1/cmdline && " + script)),
                shared.runAndGetStdout(
                    shell("privileged", script).security(s -> s.setPrivileged(true))),
                host.runAndGetStdout(
                    shell("readonly", script).security(s -> s.setReadonlyRootfs(true)))))
        .allMatch(output -> output.startsWith(UserNamespaceChecks.HOST_ID + "\n"));
    cri.removeAllPods();
    LeakDetector.assertNoLeaks();
  }

  @Test
  void containerWithOtherUserNamespaceThanItsSandboxIsRejected() {
    Pod pod = cri.runPod(UserNamespaceChecks.newPodSpec("mapped"));
    ContainerSpec unmapped =
        sleeper("app")
            .security(s -> s.getNamespaceOptionsBuilder().setPid(NamespaceMode.CONTAINER));

    assertFailsWith(INVALID_ARGUMENT, () -> pod.createContainer(unmapped), "userns_options");
  }

  @Test
  void statusReportsUserNamespacesOnlyWhileNewPodsUseTheWrapper() {
    assertThat(getHandlerFeatures().getUserNamespaces()).isTrue();
    server.restartWith("--drop-pause-container=false");
    try {
      assertThat(getHandlerFeatures().getUserNamespaces()).isFalse();
      assertFailsWith(
          INVALID_ARGUMENT,
          () -> cri.runPod(UserNamespaceChecks.newPodSpec("mapped")),
          "userns_options",
          "--drop-pause-container=false");
    } finally {
      server.reset();
    }
  }

  private RuntimeHandlerFeatures getHandlerFeatures() {
    return cri.getRuntimeService()
        .status(StatusRequest.getDefaultInstance())
        .getRuntimeHandlers(0)
        .getFeatures();
  }
}

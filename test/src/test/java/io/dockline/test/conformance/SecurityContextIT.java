package io.dockline.test.conformance;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.SecurityProfile.ProfileType;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Capabilities, seccomp, AppArmor, SELinux and PID namespace targets. */
@Tag("socket")
class SecurityContextIT extends NodeTest {
  private static final String PRINT_SECCOMP_MODE =
      "awk '/^Seccomp:/ { print $2 }' /proc/self/status";
  private static final String TRY_CHMOD = "touch /f; chmod 1 /f 2>/dev/null; echo chmod=$?";
  private static final String DENY_CHMOD =
      """
      {"defaultAction": "SCMP_ACT_ALLOW",
       "syscalls": [{"names": ["chmod", "fchmodat"], "action": "SCMP_ACT_ERRNO"%s}]}
      """;

  private Pod pod;

  @BeforeEach
  void runPod() {
    pod = cri.runPod("confined");
  }

  @Test
  void capabilityDropOverridesAddAndUnknownNamesAreIgnored() {
    String effective = "awk '/^CapEff/ { print $2 }' /proc/self/status";
    ContainerSpec spec =
        shell("app", effective)
            .security(
                s ->
                    s.getCapabilitiesBuilder()
                        .addAllDropCapabilities(List.of("ALL", "SYS_TIME", "UNKNOWN"))
                        .addAddAmbientCapabilities("CHOWN")
                        .addAllAddCapabilities(
                            List.of("net_admin", "CAP_CHOWN", "SYS_TIME", "no such")));

    assertThat(pod.runAndGetStdout(spec)).isEqualTo("0000000000001001\n");
  }

  @Test
  void readOnlyRootMaskedPathsAndNoNewPrivsAreApplied() {
    String script =
        """
        awk '/^NoNewPrivs/ { print $2 }' /proc/self/status
        wc -c </etc/passwd
        touch /f 2>/dev/null || echo root is read-only
        grep -c ' /proc/sys proc ro' /proc/mounts
        """;
    ContainerSpec spec =
        shell("app", script)
            .security(
                s ->
                    s.setNoNewPrivs(true)
                        .setReadonlyRootfs(true)
                        .addMaskedPaths("/etc/passwd")
                        .addReadonlyPaths("/proc/sys"));

    assertThat(pod.runAndGetStdout(spec)).isEqualTo("1\n0\nroot is read-only\n1\n");
  }

  @Test
  void seccompDefaultsToUnconfinedAndStructuredFieldOverridesString() {
    assertThat(pod.runAndGetStdout(shell("unset", PRINT_SECCOMP_MODE))).isEqualTo("0\n");
    assertThat(
            pod.runAndGetStdout(
                shell("default", PRINT_SECCOMP_MODE).security(s -> s.getSeccompBuilder())))
        .isEqualTo("2\n");
    assertThat(
            pod.runAndGetStdout(
                shell("string", PRINT_SECCOMP_MODE)
                    .security(s -> s.setSeccompProfilePath("runtime/default"))))
        .isEqualTo("2\n");
    ContainerSpec both =
        shell("both", PRINT_SECCOMP_MODE)
            .security(
                s ->
                    s.setSeccompProfilePath("runtime/default")
                        .getSeccompBuilder()
                        .setProfileType(ProfileType.Unconfined));
    assertThat(pod.runAndGetStdout(both)).isEqualTo("0\n");
  }

  @Test
  void localhostSeccompProfileIsAppliedUnchanged() throws IOException {
    Path withBomAndCrlf = writeProfile("\uFEFF" + DENY_CHMOD.formatted("").replace("\n", "\r\n"));
    Path minimal = writeProfile("{\"defaultAction\": \"SCMP_ACT_LOG\"}");
    Path conditional =
        writeProfile(DENY_CHMOD.formatted(", \"includes\": {\"caps\": [\"CAP_NET_ADMIN\"]}"));

    assertThat(pod.runAndGetStdout(createSeccompSpec("field", TRY_CHMOD, withBomAndCrlf)))
        .isEqualTo("chmod=1\n");
    assertThat(
            pod.runAndGetStdout(
                shell("string", TRY_CHMOD)
                    .security(s -> s.setSeccompProfilePath("localhost/" + withBomAndCrlf))))
        .isEqualTo("chmod=1\n");
    assertThat(pod.runAndGetStdout(createSeccompSpec("bare", PRINT_SECCOMP_MODE, minimal)))
        .isEqualTo("2\n");
    assertThat(pod.runAndGetStdout(createSeccompSpec("without", TRY_CHMOD, conditional)))
        .isEqualTo("chmod=0\n");
    assertThat(
            pod.runAndGetStdout(
                createSeccompSpec("with", TRY_CHMOD, conditional)
                    .security(s -> s.getCapabilitiesBuilder().addAddCapabilities("NET_ADMIN"))))
        .isEqualTo("chmod=1\n");
  }

  @Test
  void createContainerWithInvalidSeccompProfileFailsWithItsPath() throws IOException {
    for (Path file :
        List.of(Path.of("/absent.json"), writeProfile("{}"), writeProfile("defaultAction"))) {
      assertFailsWith(
          INVALID_ARGUMENT,
          () -> pod.createContainer(createSeccompSpec("app", PRINT_SECCOMP_MODE, file)),
          "seccomp",
          file.toString());
    }
    assertThat(cri.listContainers()).isEmpty();
  }

  @Test
  void createContainerWithUnavailableAppArmorProfileIsRejected() {
    ContainerSpec field =
        sleeper("app")
            .security(
                s ->
                    s.getApparmorBuilder()
                        .setProfileType(ProfileType.Localhost)
                        .setLocalhostRef("never-loaded"));
    ContainerSpec string = sleeper("app").security(s -> s.setApparmorProfile("localhost/absent"));

    assertFailsWith(INVALID_ARGUMENT, () -> pod.createContainer(field), "apparmor");
    assertFailsWith(INVALID_ARGUMENT, () -> pod.createContainer(string), "apparmor_profile");
  }

  @Test
  void selinuxOptionsOnHostWithoutSelinuxAreIgnored() {
    Pod labeled =
        cri.runPod(
            PodSpec.named("labeled")
                .security(s -> s.getSelinuxOptionsBuilder().setLevel("s0:c12,c34")));
    ContainerSpec spec =
        shell("app", "echo started")
            .security(s -> s.getSelinuxOptionsBuilder().setLevel("s0:c12,c34"));

    assertThat(labeled.runAndGetStdout(spec)).isEqualTo("started\n");
  }

  @Test
  void targetPidModeJoinsOnlyContainerOfSamePod() {
    PodContainer target = pod.startContainer(shell("target", "exec sleep 4242"));
    PodContainer otherPodContainer = cri.runPod("other").startContainer(sleeper("other"));

    assertThat(pod.runAndGetStdout(createTargetingSpec("debug", target))).isEqualTo("sleep 4242 ");
    assertFailsWith(
        INVALID_ARGUMENT,
        () -> pod.createContainer(createTargetingSpec("outside", otherPodContainer)),
        "target_id");
  }

  private static ContainerSpec createTargetingSpec(String name, PodContainer target) {
    return shell(name, "tr '\\0' ' ' </proc/1/cmdline")
        .security(
            s ->
                s.getNamespaceOptionsBuilder()
                    .setPid(NamespaceMode.TARGET)
                    .setTargetId(target.id()));
  }

  private static ContainerSpec createSeccompSpec(String name, String script, Path profile) {
    return shell(name, script)
        .security(
            s ->
                s.getSeccompBuilder()
                    .setProfileType(ProfileType.Localhost)
                    .setLocalhostRef(profile.toString()));
  }

  private static Path writeProfile(String text) throws IOException {
    return Files.writeString(Node.createTempDirectory("seccomp").resolve("profile.json"), text);
  }
}

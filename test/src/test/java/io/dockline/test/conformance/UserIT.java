package io.dockline.test.conformance;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.LinuxContainerUser;
import io.dockline.api.v1.SupplementalGroupsPolicy;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The user and groups of a container's processes. */
@Tag("socket")
class UserIT extends NodeTest {
  /** Runs as user 1000, whom its /etc/group also puts in group 50000. */
  private static final String WITH_GROUP =
      "gcr.io/k8s-staging-cri-tools/test-image-predefined-group";

  private static final String PRINT_IDS = "echo $(id -u) $(id -g) $(id -G | xargs -n1 | sort -n)";

  @ParameterizedTest
  @CsvSource({"Merge, 1000 1000 1000 1234 50000", "Strict, 1000 1000 1000 1234"})
  void supplementalGroupsPolicyControlsImageGroups(
      SupplementalGroupsPolicy policy, String expectedIds) {
    PodContainer app =
        cri.runPod("groups")
            .startContainer(
                shell("app", PRINT_IDS + "; " + ContainerSpec.IDLE_SCRIPT)
                    .image(WITH_GROUP)
                    .security(
                        s -> s.addSupplementalGroups(1234).setSupplementalGroupsPolicy(policy)));

    assertThat(app.awaitOutput("\n").readStdout()).isEqualTo(expectedIds + "\n");
    assertThat(app.runScript(PRINT_IDS)).as("an exec").isEqualTo(expectedIds + "\n");
    LinuxContainerUser user = app.getStatus().getUser().getLinux();
    assertThat(user.getUid() + " " + user.getGid() + " " + formatSortedGroups(user))
        .isEqualTo(expectedIds);
  }

  @Test
  void runAsUserResolvesByIdOrName() {
    Pod pod = cri.runPod("users");

    assertThat(
            pod.runAndGetStdout(
                shell("id", PRINT_IDS).security(s -> s.getRunAsUserBuilder().setValue(4321))))
        .isEqualTo("4321 0 0\n");
    assertThat(
            pod.runAndGetStdout(
                shell("name", PRINT_IDS + " $HOME").security(s -> s.setRunAsUsername("www-data"))))
        .isEqualTo("33 33 33 /var/www\n");
    ContainerSpec both =
        shell("group", PRINT_IDS)
            .image(WITH_GROUP)
            .security(
                s -> {
                  s.getRunAsUserBuilder().setValue(1000);
                  s.getRunAsGroupBuilder().setValue(7);
                });
    assertThat(pod.runAndGetStdout(both)).isEqualTo("1000 7 7 50000\n");
    assertFailsWith(
        INVALID_ARGUMENT,
        () -> pod.createContainer(sleeper("ghost").security(s -> s.setRunAsUsername("ghost"))),
        "run_as_username",
        "ghost");
  }

  @Test
  void pauseProcessUsesSandboxUserAndSeccompProfile() throws IOException {
    Pod pod =
        cri.runPod(
            PodSpec.named("pause")
                .withPauseContainer()
                .security(
                    s -> {
                      s.getRunAsUserBuilder().setValue(1001);
                      s.getRunAsGroupBuilder().setValue(1002);
                      s.addSupplementalGroups(1003).setReadonlyRootfs(true).getSeccompBuilder();
                    }));

    Path process = Path.of("/proc/" + Docker.getContainerPid(pod.id()));
    assertThat(Files.readAllLines(process.resolve("status")))
        .contains("Uid:\t1001\t1001\t1001\t1001", "Gid:\t1002\t1002\t1002\t1002", "Seccomp:\t2")
        .anyMatch(line -> line.matches("Groups:.*\\b1003\\b.*"));
    assertThat(Files.readAllLines(process.resolve("mounts")).getFirst()).contains(" / overlay ro,");
  }

  private static String formatSortedGroups(LinuxContainerUser user) {
    return user.getSupplementalGroupsList().stream()
        .sorted()
        .map(String::valueOf)
        .collect(Collectors.joining(" "));
  }
}

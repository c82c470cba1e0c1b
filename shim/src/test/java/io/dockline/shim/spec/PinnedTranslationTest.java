package io.dockline.shim.spec;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.LinuxContainerSecurityContext;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.persistence.format.SandboxRecord;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The mode of a sandbox, and the translation for a container behind the wrapper. */
class PinnedTranslationTest {
  private static final HostInfo HOST = new FakeHost(48, "28.5.2", List.of("seccomp", "selinux"));
  private static final String ID_MAPPING_FEATURES =
      "{\"linux\":{\"mountExtensions\":{\"idmap\":{\"enabled\":true}}}}";

  @ParameterizedTest
  @CsvSource({
    "true, false, true, '', CONTAINER, PINNED",
    "true, false, true, '', NODE, PINNED",
    "true, false, true, '', POD, PINNED_WITH_INIT",
    "true, false, true, shim, CONTAINER, PAUSE",
    "true, false, false, '', CONTAINER, PAUSE",
    "true, true, true, '', CONTAINER, PAUSE",
    "false, false, true, '', CONTAINER, PAUSE"
  })
  void selectModeNeedsFlagCniWrapperAndRuntimePath(
      boolean drop,
      boolean bridge,
      boolean registered,
      String handler,
      NamespaceMode pid,
      SandboxRecord.Mode expected) {
    PodSandboxConfig.Builder config = PodSandboxConfig.newBuilder();
    config.getLinuxBuilder().getSecurityContextBuilder().getNamespaceOptionsBuilder().setPid(pid);

    assertThat(
            new SandboxModes(drop, bridge)
                .selectMode(
                    buildEngine(registered, "6.1", "overlay2", ""), handler, config.build()))
        .isEqualTo(expected);
  }

  @ParameterizedTest
  @CsvSource({
    "5.19.0, overlay2, true, ''",
    "7.0, overlayfs, true, ''",
    "5.15.0, overlay2, true, Linux 5.19",
    "6.1, btrfs, true, btrfs",
    "6.1, overlay2, false, runc 1.2"
  })
  void userNamespacesNeedKernelDriverAndRuntime(
      String kernel, String driver, boolean idMapping, String expectedProblem) {
    EngineInfo engine = buildEngine(true, kernel, driver, idMapping ? ID_MAPPING_FEATURES : "{}");

    Optional<String> problem = new SandboxModes(true, false).findUserNamespaceProblem(engine, "");

    assertThat(problem.isEmpty()).isEqualTo(expectedProblem.isEmpty());
    assertThat(problem.orElse("")).contains(expectedProblem);
  }

  @Test
  void containersShareThePodSelinuxLevelUnlessTheyHaveOneOrArePrivileged() {
    LinuxContainerSecurityContext.Builder own = LinuxContainerSecurityContext.newBuilder();
    own.getSelinuxOptionsBuilder().setLevel("s0:c7,c8");

    assertThat(listLabels(LinuxContainerSecurityContext.newBuilder()))
        .containsExactly("label=level:s0:c1,c2");
    assertThat(listLabels(own)).containsExactly("label=level:s0:c7,c8");
    assertThat(listLabels(LinuxContainerSecurityContext.newBuilder().setPrivileged(true)))
        .isEmpty();
  }

  private static List<String> listLabels(LinuxContainerSecurityContext.Builder security) {
    SandboxRecord sandbox =
        SandboxRecord.newBuilder()
            .setMode(SandboxRecord.Mode.PINNED)
            .setSelinuxLevel("s0:c1,c2")
            .build();
    ContainerConfig.Builder config = ContainerConfig.newBuilder();
    config.getLinuxBuilder().setSecurityContext(security);
    ContainerTranslator.Pod pod =
        new ContainerTranslator.Pod("a".repeat(64), sandbox, List.of(), "");
    return ContainerTranslator.toSpec(config.build(), pod, HOST, id -> id)
        .hostConfig
        .securityOpt
        .stream()
        .filter(option -> option.startsWith("label="))
        .toList();
  }

  private static EngineInfo buildEngine(
      boolean registered, String kernel, String driver, String features) {
    Map<String, Object> runtimes =
        Map.of(
            "runc",
            Map.of(
                "path",
                "runc",
                "status",
                Map.of("org.opencontainers.runtime-spec.features", features)),
            "shim",
            Map.of("runtimeType", "io.containerd.runc.v2"),
            registered ? "dockline" : "other",
            Map.of("path", "/wrapper"));
    return DockerJson.MAPPER.convertValue(
        Map.of(
            "DefaultRuntime",
            "runc",
            "KernelVersion",
            kernel,
            "Driver",
            driver,
            "Runtimes",
            runtimes),
        EngineInfo.class);
  }
}

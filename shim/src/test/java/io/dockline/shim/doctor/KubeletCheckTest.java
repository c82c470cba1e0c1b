package io.dockline.shim.doctor;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class KubeletCheckTest {
  private static final String ENDPOINT_FLAG =
      "--container-runtime-endpoint=unix:///run/dockline.sock";

  @TempDir Path directory;

  @ParameterizedTest
  @ValueSource(
      strings = {
        "containerRuntimeEndpoint: unix:///run/dockline.sock\ncgroupDriver: systemd\n",
        "\uFEFF---\r\ncontainerRuntimeEndpoint: '/var/run/dockline.sock' # new\r\ncgroupDriver:   systemd\r\n",
        "cgroupDriver:\n  systemd\n# cgroupDriver: cgroupfs\ncontainerRuntimeEndpoint: /run/dockline.sock",
        "{\n\t\"cgroupDriver\": \"systemd\",\n\t\"containerRuntimeEndpoint\": \"/run/dockline.sock\"\n}"
      })
  void findProblemsAcceptsEquivalentConfigEncodings(String config) throws IOException {
    assertThat(findProblems(30, config, "")).isEmpty();
  }

  @Test
  void findProblemsPrefersFlagsThenDropInsThenConfig() throws IOException {
    Files.createDirectory(directory.resolve("more"));
    Files.writeString(directory.resolve("more/1.conf"), "cgroupDriver: cgroupfs");
    Files.writeString(directory.resolve("more/2.conf"), "cgroupDriver: systemd");
    Files.writeString(directory.resolve("more/3.bak"), "cgroupDriver: cgroupfs");
    String config = "cgroupDriver: cgroupfs\ncontainerRuntimeEndpoint: /run/other.sock";

    assertThat(findProblems(30, config, "--config-dir more " + ENDPOINT_FLAG)).isEmpty();
    assertThat(findProblems(30, config, "--config-dir=more --cgroup-driver cgroupfs"))
        .satisfiesExactly(
            problem -> assertThat(problem).contains("uses /run/other.sock"),
            problem -> assertThat(problem).contains("cgroup driver cgroupfs"));
  }

  @Test
  void findProblemsAllowsOtherCgroupDriverOnlyWithFeatureGate() throws IOException {
    assertThat(findProblems(31, "", ENDPOINT_FLAG)).isEmpty();
    assertThat(
            findProblems(
                28, "", ENDPOINT_FLAG + " --feature-gates=A=false,KubeletCgroupDriverFromCRI=true"))
        .isEmpty();
    assertThat(findProblems(30, "", ENDPOINT_FLAG)).hasSize(1);
    assertThat(findProblems(31, "featureGates: {KubeletCgroupDriverFromCRI: false}", ENDPOINT_FLAG))
        .hasSize(1);
  }

  @Test
  void findProblemsBeforeKubelet124RequiresRemoteRuntimeFlag() throws IOException {
    String config = "cgroupDriver: systemd";

    assertThat(findProblems(22, config, ENDPOINT_FLAG))
        .singleElement()
        .asString()
        .contains("built-in dockershim");
    assertThat(findProblems(22, config, ENDPOINT_FLAG + " --container-runtime=remote")).isEmpty();
  }

  @Test
  void findProblemsReportsOtherImageServiceEndpoint() throws IOException {
    assertThat(findProblems(34, "imageServiceEndpoint: unix:///run/old.sock", ENDPOINT_FLAG))
        .singleElement()
        .asString()
        .contains("pulls images through unix:///run/old.sock");
  }

  @Test
  void findProblemsReportsStatsGateOnlyBeforeKubelet136() throws IOException {
    String config = "featureGates: {PodAndContainerStatsFromCRI: true}";
    String override = " --feature-gates=PodAndContainerStatsFromCRI=false";

    assertThat(findProblems(35, config, ENDPOINT_FLAG))
        .singleElement()
        .asString()
        .contains("kubectl top pod");
    assertThat(findProblems(36, config, ENDPOINT_FLAG)).isEmpty();
    assertThat(findProblems(35, config, ENDPOINT_FLAG + override)).isEmpty();
  }

  @Test
  void readWithInvalidYamlNamesFileAndLineWithoutContent() {
    assertThatIOException()
        .isThrownBy(() -> findProblems(34, "a: b\ntoken: secret: [", ENDPOINT_FLAG))
        .withMessageContainingAll("config.yaml", "line 2")
        .withMessageNotContaining("secret");
  }

  private List<String> findProblems(int minorVersion, String config, String flags)
      throws IOException {
    Files.writeString(directory.resolve("config.yaml"), config);
    List<String> arguments = List.of(("--config=config.yaml " + flags).split(" "));
    KubeletSettings kubelet =
        KubeletSettings.read(
            "kubelet", arguments, directory::resolve, OptionalInt.of(minorVersion));
    return KubeletCheck.findProblems(kubelet, Path.of("/run/dockline.sock"), Optional.of("systemd"))
        .stream()
        .map(Finding::message)
        .toList();
  }
}

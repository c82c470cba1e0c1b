package io.dockline.shim.spec;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.dockline.api.v1.ContainerConfig;
import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.persistence.format.SandboxRecord;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Translations that depend on an engine or kernel that the test nodes do not have. */
class EngineSupportTest {
  private final ContainerConfig.Builder config = ContainerConfig.newBuilder();

  @ParameterizedTest
  @ValueSource(strings = {"29.0.0", "29.0.4", "29.1.0-rc.1", "29.1.3", "29.1.3+dfsg1"})
  void imageVolumeOnBrokenEngineIsRejectedWithFixedVersion(String version) {
    config.addMountsBuilder().setContainerPath("/data").getImageBuilder().setImage("data");

    assertThatThrownBy(() -> translate(version))
        .hasMessageContainingAll("config.mounts.image", version, "29.1.4");
  }

  @ParameterizedTest
  @ValueSource(strings = {"28.5.2", "29.1.4", "29.1.10", "29.10.0"})
  void imageVolumeOnOtherEnginesIsMounted(String version) {
    config.addMountsBuilder().setContainerPath("/data").getImageBuilder().setImage("data");

    assertThat(translate(version).hostConfig.mounts)
        .extracting(ContainerSpec.Mount::type)
        .containsExactly("image");
  }

  @Test
  void selinuxOptionsAreRejectedWhenKernelEnforcesAndDockerDoesNot() {
    config.getLinuxBuilder().getSecurityContextBuilder().getSelinuxOptionsBuilder().setLevel("s0");

    assertThatThrownBy(() -> translate("28.5.2"))
        .hasMessageContainingAll("selinux_options", "selinux-enabled");
  }

  @Test
  void capabilitiesThatKernelLacksAreOmitted() {
    config
        .getLinuxBuilder()
        .getSecurityContextBuilder()
        .getCapabilitiesBuilder()
        .addAllAddCapabilities(List.of("AUDIT_READ", "PERFMON", "BPF"));

    assertThat(translate("28.5.2").hostConfig.capAdd).containsExactly("CAP_AUDIT_READ");
  }

  @Test
  void incompleteEngineInfoIsAnErrorAndNoDefault() throws IOException {
    EngineInfo engine = DockerJson.MAPPER.readValue("{}", EngineInfo.class);

    assertThatThrownBy(engine::usesSystemd).hasMessageContaining("CgroupDriver");
    assertThatThrownBy(engine::getLogDriverOrThrow).hasMessageContaining("LoggingDriver");
  }

  private ContainerSpec translate(String version) {
    return ContainerTranslator.toSpec(
        config.build(),
        new ContainerTranslator.Pod("pod", SandboxRecord.getDefaultInstance(), List.of(), ""),
        new FakeHost(51, version, List.of()),
        id -> id);
  }
}

package io.dockline.shim.doctor;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.docker.EngineInfo;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class DaemonConfigCheckTest {
  @ParameterizedTest
  @CsvSource({
    "json-file, name=no-new-privileges, OK, json-file",
    "syslog, name=cgroupns, OK, syslog",
    "journald, name=cgroupns, WARNING, journald",
    "loki:latest, name=cgroupns, WARNING, loki:latest",
    "local, name=userns, WARNING, userns-remap",
    "local, name=rootless, PROBLEM, rootless"
  })
  void runReportsOptionsThatPodsCannotFollow(
      String logDriver, String securityOption, Finding.Status expectedStatus, String expectedText) {
    EngineInfo engine =
        DockerJson.MAPPER.convertValue(
            Map.of("LoggingDriver", logDriver, "SecurityOptions", List.of(securityOption)),
            EngineInfo.class);

    List<Finding> findings = DaemonConfigCheck.run(engine);

    assertThat(findings).extracting(Finding::status).containsExactly(expectedStatus);
    assertThat(findings.getFirst().message()).contains(expectedText);
  }
}

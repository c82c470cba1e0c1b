package io.dockline.test.network;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.network.CniConfigs.formatPtpFields;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.NamespaceMode;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** CNI ADD overlaps Docker's start request, but follows the OCI runtime's network setup. */
@Tag("latest")
class EarlyAddIT extends NodeTest {
  /** runc runs this hook after it creates the namespace, and before it writes the sysctls. */
  private static final String SLOW_RUNC =
      """
      #!/bin/sh
      hooks='"hooks":{"createRuntime":[{"path":"/bin/sleep","args":["sleep","0.5"]}]}'
      for argument; do
        [ "$previous" != --bundle ] || sed -i "1s|^{|{$hooks,|" "$argument/config.json"
        previous=$argument
      done
      exec runc "$@"
      """;

  @BeforeAll
  static void addRuntime() throws IOException {
    Path runtime =
        Files.writeString(Node.createTempDirectory("runtimes").resolve("slow"), SLOW_RUNC);
    Shell.run("chmod", "+x", runtime.toString());
    Docker.stopDaemon();
    Docker.startDaemon("--add-runtime=slow=" + runtime);
  }

  @AfterAll
  static void restoreEngine() {
    Docker.stopDaemon();
    Docker.startDaemon();
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void runPodSandboxAppliesPluginSysctlAfterRuntimeSysctl(boolean hostPidNamespace)
      throws IOException {
    String tuning = "{'type': 'tuning', 'sysctl': {'net.ipv4.ip_unprivileged_port_start': '777'}}";
    new CniConfigs(server)
        .writeConfigList("1.0.0", "{" + formatPtpFields("10.91.9.0/24") + "}, " + tuning);
    PodSpec spec =
        PodSpec.named("tuned")
            .handler("slow")
            .sysctl("net.ipv4.ip_unprivileged_port_start", "5")
            .namespaces(
                modes -> modes.setPid(hostPidNamespace ? NamespaceMode.NODE : NamespaceMode.POD));

    Pod pod = cri.runPod(spec);

    assertThat(
            pod.runAndGetStdout(shell("read", "cat /proc/sys/net/ipv4/ip_unprivileged_port_start")))
        .isEqualTo("777\n");
  }
}

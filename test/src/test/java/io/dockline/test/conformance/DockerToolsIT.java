package io.dockline.test.conformance;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Shell;
import java.nio.file.Path;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Docker's own commands on pod containers, and the network namespace that they require. */
@Tag("socket")
class DockerToolsIT extends NodeTest {
  @Test
  void dockerStatsOnAppContainerReportsCpuMemoryAndPids() {
    PodContainer app = cri.runPod("stats").startContainer(sleeper("app"));

    Docker.Response reply =
        Docker.sendRequest("GET", "/containers/" + app.id() + "/stats?stream=0&one-shot=1", "");

    JsonNode stats = Json.parse(reply.body());
    assertThat(stats.at("/cpu_stats/cpu_usage/total_usage").asLong()).isPositive();
    assertThat(stats.at("/memory_stats/usage").asLong()).isPositive();
    assertThat(stats.at("/pids_stats/current").asLong()).isPositive();
    cri.removeAllPods();
    LeakDetector.assertNoLeaks();
    assertThat(Shell.runBash("grep -c ' /run/docker/netns/[0-9a-f]\\{12\\} ' /proc/mounts || true"))
        .as("network namespaces that Docker pins")
        .isEqualTo("0\n");
  }

  @Test
  void dockerPsLogsTopExecCpAndInspectWorkOnAppContainer() {
    PodContainer app =
        cri.runPod("tools")
            .startContainer(shell("app", "echo started; exec sleep 4242"))
            .awaitOutput("started");
    String id = app.id();
    Path copy = Node.createTempDirectory("copy").resolve("hostname");

    assertThat(runDocker("ps --no-trunc")).contains(id, "k8s_app_tools");
    assertThat(runDocker("logs " + id)).isEqualTo("started\n");
    assertThat(runDocker("top " + id)).contains("sleep 4242");
    assertThat(runDocker("exec " + id + " hostname")).isEqualTo("tools\n");
    runDocker("cp " + id + ":/etc/hostname " + copy);
    assertThat(copy).hasContent("tools");
    assertThat(runDocker("inspect -f {{.State.Status}} " + id)).isEqualTo("running\n");
  }

  @Test
  void runPodSandboxKeepsIpv6EnabledAndAppliesSysctls() {
    Pod pod =
        cri.runPod(
            PodSpec.named("sysctls")
                .sysctl("net.ipv4.ip_unprivileged_port_start", "5")
                .sysctl("kernel.domainname", "example.test"));
    String script =
        """
        cd /proc/sys
        cat net/ipv6/conf/all/disable_ipv6 net/ipv6/conf/lo/disable_ipv6
        cat net/ipv6/conf/eth0/disable_ipv6 net/ipv4/ip_unprivileged_port_start kernel/domainname
        """;

    assertThat(pod.runAndGetStdout(shell("app", script))).isEqualTo("0\n0\n0\n5\nexample.test\n");
  }

  private static String runDocker(String arguments) {
    return Shell.runBash("docker -H unix://" + Docker.SOCKET + " " + arguments);
  }
}

package io.dockline.test.doctor;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Pod traffic and doctor on a node where dockerd has set the iptables FORWARD policy to DROP. */
@Tag("iptables")
class ForwardPolicyIT extends NodeTest {
  private static final Pattern JSON_BLOCK = Pattern.compile("(?s)```json\n(.*?)```");

  @BeforeEach
  void assertForwardPolicyIsDrop() {
    assertThat(Shell.run("iptables", "-w", "-S", "FORWARD")).contains("-P FORWARD DROP");
  }

  @Test
  void runPodSandboxWithDocumentedConfigAllowsPodToPodTraffic() throws IOException {
    Matcher example = JSON_BLOCK.matcher(Files.readString(Path.of("docs/networking.md")));
    assertThat(example.find()).as("docs/networking.md has a JSON example").isTrue();
    Path configDirectory = Node.createTempDirectory("net.d");
    Files.writeString(configDirectory.resolve("10-pods.conflist"), example.group(1));
    server.restartWith("--cni-conf-dir=" + configDirectory);

    Pod web = runWebServerPod();
    String webAddress = web.getIp();

    assertThat(fetchFromNewPod(webAddress)).isEqualTo(Http.INDEX_PAGE);
    Http.awaitIndexPage("127.0.0.1", 18084);
    Diagnosis.runDoctor().assertProblems();
    cri.removeAllPods();
    LeakDetector.assertNoLeaks();
    assertThat(Shell.run("iptables", "-w", "-S")).doesNotContain(webAddress + "/32");
  }

  @Test
  void doctorWithoutFirewallPluginReportsForwardPolicyUntilItsFixIsApplied() {
    server.ensureRunningWith();
    Pod web = runWebServerPod();
    assertThat(fetchFromNewPod(web.getIp())).isEmpty();

    Diagnosis diagnosis =
        Diagnosis.runDoctor()
            .assertProblems("cni: *iptables*FORWARD*DROP*Fix: *firewall*`iptables -I");

    Shell.runBash(diagnosis.getFindings("problem").getFirst().split("`")[1]);
    try {
      assertThat(fetchFromNewPod(web.getIp())).isEqualTo(Http.INDEX_PAGE);
      Diagnosis.runDoctor().assertProblems();
    } finally {
      Shell.runBash(
          "iptables -w -D FORWARD -i cni0 -j ACCEPT; iptables -w -D FORWARD -o cni0 -j ACCEPT");
    }
  }

  private Pod runWebServerPod() {
    Pod pod = cri.runPod(PodSpec.named("web").hostPort(18084, 80));
    pod.startContainer(ContainerSpec.webServer("web", 80));
    Http.awaitIndexPage(pod.getIp(), 80);
    return pod;
  }

  /** Returns the response body, or an empty string if the request times out. */
  private String fetchFromNewPod(String address) {
    return cri.runPod("client")
        .runAndGetStdout(
            ContainerSpec.shell("get", "timeout 4 wget -qO- http://" + address + " || true"));
  }
}

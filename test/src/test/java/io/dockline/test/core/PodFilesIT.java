package io.dockline.test.core;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.DNSConfig;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A pod's {@code /etc/resolv.conf}, {@code /etc/hostname} and {@code /etc/hosts}. */
@Tag("socket")
class PodFilesIT extends NodeTest {
  private static final DNSConfig DNS =
      DNSConfig.newBuilder()
          .addAllServers(List.of("10.96.0.10", "fd00::a"))
          .addAllSearches(List.of("default.svc.cluster.local", "cluster.local"))
          .addAllOptions(List.of("ndots:5", "edns0"))
          .build();
  private static final List<String> RESOLV_CONF =
      List.of(
          "nameserver 10.96.0.10",
          "nameserver fd00::a",
          "search default.svc.cluster.local cluster.local",
          "options ndots:5 edns0");

  @Test
  void podFilesContainSandboxConfigAndAreWorldReadable() {
    Pod pod =
        cri.runPod(PodSpec.named("files").with(c -> c.setHostname("web-0").setDnsConfig(DNS)));
    PodContainer app =
        pod.startContainer(sleeper("app").security(s -> s.getRunAsUserBuilder().setValue(1234)));

    assertThat(app.runScript("cat /etc/resolv.conf").lines())
        .containsExactlyInAnyOrderElementsOf(RESOLV_CONF);
    assertThat(app.runScript("cat /etc/hostname; hostname; echo $HOSTNAME"))
        .isEqualTo("web-0\n".repeat(3));
    assertThat(app.runScript("cat /etc/hosts"))
        .containsPattern("(?m)^127\\.0\\.0\\.1\\s+localhost")
        .containsPattern("(?m)^" + Pattern.quote(pod.getIp()) + "\\s+web-0$");
  }

  @Test
  void hostNetworkPodGetsOwnResolvConfAndNodeHostname() {
    Pod pod = cri.runPod(PodSpec.named("host").hostNetwork().with(c -> c.setDnsConfig(DNS)));
    PodContainer app = pod.startContainer(sleeper("app"));

    assertThat(app.runScript("cat /etc/resolv.conf").lines())
        .containsExactlyInAnyOrderElementsOf(RESOLV_CONF);
    assertThat(app.runScript("cat /etc/hostname; hostname"))
        .isEqualTo(Shell.run("hostname").repeat(2));
    assertThat(app.runScript("cat /etc/hosts")).contains("localhost");
  }

  @Test
  void mountAtPodFilePathOverridesPodFile() throws IOException {
    Path directory = Node.createTempDirectory("etc");
    ContainerSpec spec = shell("app", "cd /etc; cat hosts hostname resolv.conf");
    for (String name : List.of("hosts", "hostname", "resolv.conf")) {
      spec.mount(Files.writeString(directory.resolve(name), "my " + name + "\n"), "/etc/" + name);
    }

    assertThat(cri.runPod("mounted").runAndGetStdout(spec))
        .isEqualTo("my hosts\nmy hostname\nmy resolv.conf\n");
  }

  @Test
  void readonlyRootfsMakesPodFilesReadOnly() {
    ContainerSpec spec =
        shell(
                "app",
                "for f in /x /etc/hosts /etc/hostname /etc/resolv.conf; do touch $f 2>/dev/null && echo $f; done; true")
            .security(s -> s.setReadonlyRootfs(true));

    assertThat(cri.runPod("read-only").runAndGetStdout(spec)).as("writable files").isEmpty();
  }
}

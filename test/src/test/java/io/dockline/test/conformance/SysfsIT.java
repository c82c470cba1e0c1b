package io.dockline.test.conformance;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Not on Docker 20.10, which starts no privileged container on a host that lacks a capability. */
@Tag("latest")
class SysfsIT extends NodeTest {
  @Test
  void sysfsIsWritableOnlyInPrivilegedContainer() {
    Pod pod =
        cri.runPod(
            PodSpec.named("sysfs").withPauseContainer().security(s -> s.setPrivileged(true)));
    PodContainer unprivileged = pod.startContainer(sleeper("unprivileged"));
    String script = "f=/sys/class/net/eth0/tx_queue_len; (echo %d >$f) 2>/dev/null; cat $f";

    assertThat(
            pod.runAndGetStdout(
                shell("privileged", script.formatted(777)).security(s -> s.setPrivileged(true))))
        .isEqualTo("777\n");
    assertThat(unprivileged.runScript(script.formatted(888))).isEqualTo("777\n");
    assertThat(unprivileged.runScript("grep ' /sys sysfs' /proc/mounts")).contains(" sysfs ro,");
    assertThat(Docker.inspectContainer(pod.id()).at("/HostConfig/Privileged").toString())
        .isEqualTo("false");
  }
}

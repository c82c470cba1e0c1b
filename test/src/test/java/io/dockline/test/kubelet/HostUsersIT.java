package io.dockline.test.kubelet;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.ClusterTest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Shell;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A pod with {@code hostUsers: false}. */
@Tag("kubelet-latest")
@Tag("pinned")
class HostUsersIT extends ClusterTest {
  @Test
  void podWithoutHostUsersWritesToRootAndVolumeAsMappedRoot() {
    applyPod(
        "mapped",
        """
        hostUsers: false
        containers:
        - name: app
          image: IMAGE
          command: [sh, -c, "%s"]
          volumeMounts: [{name: data, mountPath: /data}]
        volumes: [{name: data, emptyDir: {}}]
        """
            .formatted(ContainerSpec.IDLE_SCRIPT));
    String uid = cluster.awaitReady("mapped").at("/metadata/uid").asText();

    assertThat(
            cluster.execInPod(
                "mapped", "touch /file /data/file && stat -c %u /file /data/file /bin/sh && id -u"))
        .isEqualTo("0\n0\n0\n0\n");
    long pid = Docker.getContainerPid(cluster.getContainerId("mapped"));
    assertThat(Long.parseLong(Shell.run("stat", "-c", "%u", "/proc/" + pid).strip()))
        .isGreaterThanOrEqualTo(65536);
    assertThat(Shell.runBash("stat -c %u /var/lib/kubelet/pods/" + uid + "/volumes/*/data/file"))
        .isEqualTo("0\n");
    assertThat(Docker.get("/containers/json").findValuesAsText("io.kubernetes.docker.type"))
        .containsOnly("container");
  }
}

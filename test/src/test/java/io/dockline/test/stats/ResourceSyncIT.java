package io.dockline.test.stats;

import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.stats.CgroupFiles.MIB;
import static io.dockline.test.stats.LimitsIT.getReportedResources;
import static io.grpc.Status.Code.FAILED_PRECONDITION;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.Shell;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Updates that write the cgroup, and their later sync to Docker. */
class ResourceSyncIT extends NodeTest {
  @Test
  @Tag("socket")
  void updatesApplyWhileDockerdHangsAndReachDockerAfterCrash() {
    PodContainer container =
        cri.runPod("hang")
            .startContainer(
                sleeper("app")
                    .resources(r -> r.setCpuQuota(10_000).setMemoryLimitInBytes(64 * MIB)));
    CgroupFiles cgroup = new CgroupFiles(container.id());

    runWhileDockerdHangs(
        () -> {
          for (long step = 2; step <= 4; step++) {
            long quota = step * 10_000;
            long memory = step * 64 * MIB;
            container.updateResources(r -> r.setCpuQuota(quota).setMemoryLimitInBytes(memory));
            assertThat(List.of(cgroup.getCpuQuota(), cgroup.getMemoryLimit()))
                .containsExactly(quota, memory);
          }
          server.kill();
        });
    assertThat(getDockerLimit(container, "CpuQuota")).isEqualTo("10000");
    server.start();

    await()
        .until(
            () -> {
              assertThat(getReportedResources(container).getCpuQuota()).isEqualTo(40_000);
              assertThat(List.of(cgroup.getCpuQuota(), cgroup.getMemoryLimit()))
                  .containsExactly(40_000L, 256 * MIB);
              return getDockerLimit(container, "CpuQuota").equals("40000");
            });
    assertThat(getDockerLimit(container, "Memory")).isEqualTo("" + 256 * MIB);
  }

  @Test
  @Tag("latest")
  @Tag("vm")
  void updateThatKernelRejectsChangesNothing() {
    PodContainer container =
        cri.runPod("partial")
            .startContainer(
                sleeper("app").resources(r -> r.setCpusetCpus("0-1").setCpuQuota(10_000)));
    LinuxContainerResources before = getReportedResources(container);
    CgroupFiles cgroup = new CgroupFiles(container.id());

    assertFailsWith(
        INVALID_ARGUMENT,
        () ->
            container.updateResources(
                r -> r.setCpusetCpus("0").setCpusetMems("4000").setCpuQuota(20_000)),
        "cpuset.mems",
        "4000");

    assertThat(cgroup.read("cpuset.cpus")).isEqualTo("0-1");
    assertThat(cgroup.getCpuQuota()).isEqualTo(10_000);
    assertThat(getReportedResources(container)).isEqualTo(before);
  }

  /** As on containerd, whose OCI runtime writes the limit without comparing it with the usage. */
  @Test
  @Tag("latest")
  @Tag("vm")
  void memoryLimitBelowUsageIsRejectedOnV1AndKillsOnV2() {
    String script = "head -c 24m /dev/zero >/dev/shm/data; echo filled; ";
    PodContainer container =
        cri.runPod("usage")
            .startContainer(
                ContainerSpec.shell("app", script + ContainerSpec.IDLE_SCRIPT)
                    .resources(r -> r.setCpuQuota(50_000).setMemoryLimitInBytes(64 * MIB)))
            .awaitOutput("filled");
    CgroupFiles cgroup = new CgroupFiles(container.id());
    Runnable lowerLimit =
        () -> container.updateResources(r -> r.setCpuQuota(60_000).setMemoryLimitInBytes(8 * MIB));

    if (CgroupFiles.V2) {
      lowerLimit.run();
      assertThat(container.awaitExit().getExitCode()).isEqualTo(137);
      await()
          .untilAsserted(
              () -> assertThat(container.getStatus().getReason()).isEqualTo("OOMKilled"));
    } else {
      assertFailsWith(FAILED_PRECONDITION, lowerLimit::run, "memory.", "current usage");
      assertThat(List.of(cgroup.getCpuQuota(), cgroup.getMemoryLimit(), cgroup.getSwapLimit()))
          .containsExactly(50_000L, 64 * MIB, 0L);
      assertThat(getReportedResources(container).getMemoryLimitInBytes()).isEqualTo(64 * MIB);
      assertThat(container.runScript("echo alive")).isEqualTo("alive\n");
    }
  }

  static void runWhileDockerdHangs(Runnable action) {
    String pid = Long.toString(Docker.getDaemonPid());
    Shell.run("kill", "-STOP", pid);
    try {
      action.run();
    } finally {
      Shell.run("kill", "-CONT", pid);
    }
  }

  static void awaitDockerLimit(PodContainer container, String field, String expected) {
    await().untilAsserted(() -> assertThat(getDockerLimit(container, field)).isEqualTo(expected));
  }

  private static String getDockerLimit(PodContainer container, String field) {
    return Docker.inspectContainer(container.id()).path("HostConfig").path(field).asText();
  }
}

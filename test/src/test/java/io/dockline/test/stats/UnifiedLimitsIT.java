package io.dockline.test.stats;

import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.stats.CgroupFiles.MIB;
import static io.dockline.test.stats.LimitsIT.getReportedResources;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.GrpcAssertions;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Shell;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The limits that only cgroup v2 has, under the systemd driver. */
@Tag("vm")
class UnifiedLimitsIT extends NodeTest {
  @Test
  void unifiedKeysAndHugepagesApplyBeforeStartAndAreRestored() {
    String report = "cd /sys/fs/cgroup; echo $(cat memory.high memory.swap.max hugetlb.2MB.max); ";
    PodContainer container =
        cri.runPod("unified")
            .startContainer(
                ContainerSpec.shell("app", report + ContainerSpec.IDLE_SCRIPT)
                    .resources(
                        r -> {
                          r.putUnified("memory.high", "100M")
                              .putUnified("memory.oom.group", "1")
                              .putUnified("memory.swap.max", "0");
                          r.addHugepageLimitsBuilder().setPageSize("2MB").setLimit(4 * MIB);
                        }));
    CgroupFiles cgroup = new CgroupFiles(container.id());
    assertThat(cgroup.read("memory.oom.group")).isEqualTo("1");
    assertThat(container.awaitOutput("\n").readStdout())
        .isEqualTo(100 * MIB + " 0 " + 4 * MIB + "\n");

    container.updateResources(
        r ->
            r.setCpuShares(512)
                .putUnified("memory.high", "200M")
                .addHugepageLimitsBuilder()
                .setPageSize("2MB")
                .setLimit(8 * MIB));
    Runnable assertAllApplied =
        () ->
            assertThat(
                    List.of(
                        "memory.high", "memory.oom.group", "memory.swap.max", "hugetlb.2MB.max"))
                .map(cgroup::read)
                .containsExactly("" + 200 * MIB, "1", "0", "" + 8 * MIB);
    assertAllApplied.run();

    assertThat(
            GrpcAssertions.catchStatus(
                    () ->
                        container.updateResources(
                            r ->
                                r.putUnified("memory.high", "300M")
                                    .putUnified("memory.low", "nonsense")))
                .getDescription())
        .contains("memory.low");
    assertAllApplied.run();

    Docker.post("/containers/" + container.id() + "/update", "{\"CpuShares\":600}");
    await().untilAsserted(assertAllApplied::run);

    server.restart();
    assertThat(getReportedResources(container).getUnifiedMap())
        .containsEntry("memory.high", "200M");
    reloadSystemd();
    await().untilAsserted(assertAllApplied::run);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void oomGroupAppliesBeforeStartAndSurvivesReloadWithoutServer(boolean dropPauseContainer) {
    server.ensureRunningWith("--drop-pause-container=" + dropPauseContainer);
    PodContainer container =
        cri.runPod("group")
            .startContainer(
                ContainerSpec.shell(
                        "app", "cat /sys/fs/cgroup/memory.oom.group; " + ContainerSpec.IDLE_SCRIPT)
                    .resources(r -> r.putUnified("memory.oom.group", "1")));
    CgroupFiles cgroup = new CgroupFiles(container.id());
    String atStart = container.awaitOutput("\n").readStdout().strip();

    server.kill();
    reloadSystemd();
    String afterReload = cgroup.read("memory.oom.group");
    server.start();

    assertThat(List.of(atStart, afterReload)).containsExactly("1", "1");
    assertFailsWith(
        INVALID_ARGUMENT,
        () -> container.updateResources(r -> r.putUnified("memory.oom.group", "0")),
        "memory.oom.group");
  }

  @Test
  void updateSurvivesReloadBeforeAndAfterItsSync() {
    PodContainer container =
        cri.runPod("reload")
            .startContainer(
                sleeper("app")
                    .resources(
                        r ->
                            r.setCpusetCpus("0-1")
                                .setCpuQuota(50_000)
                                .setMemoryLimitInBytes(64 * MIB)
                                .setMemorySwapLimitInBytes(96 * MIB)
                                .putUnified("memory.high", "50M")));
    CgroupFiles cgroup = new CgroupFiles(container.id());
    Runnable assertUpdated =
        () ->
            assertThat(
                    List.of(
                        "cpuset.cpus", "cpu.max", "memory.max", "memory.swap.max", "memory.high"))
                .map(cgroup::read)
                .containsExactly("1", "160000 200000", "" + 128 * MIB, "0", "" + 100 * MIB);

    ResourceSyncIT.runWhileDockerdHangs(
        () -> {
          container.updateResources(
              r ->
                  r.setCpusetCpus("1")
                      .setCpuQuota(160_000)
                      .setCpuPeriod(200_000)
                      .setMemoryLimitInBytes(128 * MIB)
                      .setMemorySwapLimitInBytes(128 * MIB)
                      .putUnified("memory.high", "100M"));
          server.kill();
          reloadSystemd();
          assertUpdated.run();
        });
    server.start();

    ResourceSyncIT.awaitDockerLimit(container, "CpusetCpus", "1");
    reloadSystemd();
    assertUpdated.run();
  }

  @Test
  void updateRaisesLimitsOfCrunSubgroup() {
    Docker.stopDaemon();
    Docker.startDaemon("--add-runtime=crun=/usr/bin/crun");
    try {
      server.restart();
      PodContainer container =
          cri.runPod(PodSpec.named("crun").handler("crun"))
              .startContainer(
                  sleeper("app")
                      .resources(
                          r ->
                              r.setMemoryLimitInBytes(64 * MIB)
                                  .putUnified("memory.high", "50M")
                                  .putUnified("memory.oom.group", "1")));
      CgroupFiles cgroup = new CgroupFiles(container.id());
      assertThat(cgroup.getPath()).endsWith(".scope/container");

      container.updateResources(
          r -> r.setMemoryLimitInBytes(128 * MIB).putUnified("memory.high", "100M"));
      reloadSystemd();

      assertThat(List.of("memory.max", "../memory.max", "memory.high", "../memory.high"))
          .map(cgroup::read)
          .containsExactly("" + 128 * MIB, "" + 128 * MIB, "" + 100 * MIB, "" + 100 * MIB);
      assertThat(cgroup.read("memory.oom.group")).isEqualTo("1");
    } finally {
      cri.removeAllPods();
      Docker.stopDaemon();
    }
  }

  @Test
  void startContainerWithInvalidUnifiedValueFailsAndLeaksNoCgroup() {
    Pod pod = cri.runPod("nonsense");
    PodContainer container =
        pod.createContainer(sleeper("app").resources(r -> r.putUnified("memory.low", "nonsense")));
    Path scope =
        new CgroupFiles(pod.startContainer(sleeper("sibling")).id())
            .getFile("cgroup.procs")
            .getParent()
            .resolveSibling("docker-" + container.id() + ".scope");

    assertThat(GrpcAssertions.catchStatus(container::start).getDescription())
        .contains("memory.low");

    assertThat(Docker.getContainerPid(container.id())).isZero();
    assertThat(scope).exists();
    container.remove();
    await().untilAsserted(() -> assertThat(scope).doesNotExist());
  }

  /** systemd rewrites the cgroups after it responds to the reload, and before the next request. */
  private static void reloadSystemd() {
    Shell.run("systemctl", "daemon-reload");
    Shell.run("systemctl", "show", "--property=Version");
  }
}

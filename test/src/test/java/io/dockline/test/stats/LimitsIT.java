package io.dockline.test.stats;

import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.stats.CgroupFiles.MIB;
import static io.dockline.test.stats.CgroupFiles.NO_LIMIT;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.api.v1.PodSandboxStatusRequest;
import io.dockline.api.v1.UpdatePodSandboxResourcesRequest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.GrpcAssertions;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.grpc.Status;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class LimitsIT extends NodeTest {
  @Test
  @Tag("socket")
  @Tag("vm")
  void updateContainerResourcesChangesOnlySetFieldsAndSurvivesRestart() {
    PodContainer container =
        cri.runPod("update")
            .startContainer(
                sleeper("app")
                    .resources(
                        r ->
                            r.setCpuShares(256)
                                .setCpuPeriod(100_000)
                                .setCpuQuota(20_000)
                                .setMemoryLimitInBytes(64 * MIB))
                    .with(
                        c ->
                            c.addDevicesBuilder()
                                .setHostPath("/dev/loop-control")
                                .setContainerPath("/dev/given")
                                .setPermissions("rw")));
    CgroupFiles cgroup = new CgroupFiles(container.id());
    long weight = cgroup.getCpuWeight();

    container.updateResources(r -> r.setCpusetCpus("0").setCpusetMems("0"));
    assertThat(List.of(cgroup.read("cpuset.cpus"), cgroup.read("cpuset.mems"))).containsOnly("0");
    assertThat(
            List.of(
                cgroup.getCpuQuota(),
                cgroup.getMemoryLimit(),
                cgroup.getSwapLimit(),
                cgroup.getCpuWeight()))
        .containsExactly(20_000L, 64 * MIB, 0L, weight);
    container.runScript("exec 3</dev/given");

    container.updateResources(
        r ->
            r.setCpuQuota(80_000)
                .setCpuPeriod(200_000)
                .setCpuShares(2048)
                .setMemoryLimitInBytes(128 * MIB));
    server.restart();

    assertThat(
            List.of(
                cgroup.getCpuQuota(),
                cgroup.getCpuPeriod(),
                cgroup.getMemoryLimit(),
                cgroup.getSwapLimit()))
        .containsExactly(80_000L, 200_000L, 128 * MIB, 0L);
    assertThat(cgroup.getCpuWeight()).isGreaterThan(weight);
    LinuxContainerResources status = getReportedResources(container);
    assertThat(
            List.of(
                status.getCpuQuota(),
                status.getCpuPeriod(),
                status.getCpuShares(),
                status.getMemoryLimitInBytes()))
        .containsExactly(80_000L, 200_000L, 2048L, 128 * MIB);
    assertThat(status.getCpusetCpus()).isEqualTo("0");

    container.updateResources(r -> r.setCpuQuota(-1).setMemoryLimitInBytes(-1));
    assertThat(List.of(cgroup.getCpuQuota(), cgroup.getMemoryLimit())).containsOnly(NO_LIMIT);
  }

  @Test
  @Tag("socket")
  void updateBeforeStartAppliesAndRepeatedUpdateSkipsDocker() {
    PodContainer container = cri.runPod("early").createContainer(sleeper("app"));

    container.updateResources(r -> r.setCpusetCpus("0").setMemoryLimitInBytes(64 * MIB)).start();
    container.updateResources(r -> r.setCpusetCpus("0").setMemoryLimitInBytes(64 * MIB));

    CgroupFiles cgroup = new CgroupFiles(container.id());
    assertThat(cgroup.read("cpuset.cpus")).isEqualTo("0");
    assertThat(List.of(cgroup.getMemoryLimit(), cgroup.getSwapLimit()))
        .containsExactly(64 * MIB, 0L);
    long now = System.currentTimeMillis();
    String until = "%d.%03d".formatted(now / 1000, now % 1000);
    assertThat(Docker.sendRequest("GET", "/events?since=1&until=" + until, "").body().lines())
        .filteredOn(
            event -> event.contains(container.id()) && event.contains("\"Action\":\"update\""))
        .hasSize(1);
  }

  @Test
  @Tag("socket")
  @Tag("vm")
  void swapLimitIsAppliedAndFollowsMemoryLimit() {
    Pod pod = cri.runPod("swap");
    PodContainer limitedSwap =
        pod.startContainer(
            sleeper("twice")
                .resources(
                    r -> r.setMemoryLimitInBytes(64 * MIB).setMemorySwapLimitInBytes(128 * MIB)));
    PodContainer unlimitedSwap =
        pod.startContainer(
            sleeper("free")
                .resources(r -> r.setMemoryLimitInBytes(64 * MIB).setMemorySwapLimitInBytes(-1)));
    CgroupFiles cgroup = new CgroupFiles(limitedSwap.id());
    assertThat(cgroup.getSwapLimit()).isEqualTo(64 * MIB);
    assertThat(new CgroupFiles(unlimitedSwap.id()).getSwapLimit()).isEqualTo(NO_LIMIT);

    limitedSwap.updateResources(r -> r.setMemoryLimitInBytes(256 * MIB));
    assertThat(List.of(cgroup.getMemoryLimit(), cgroup.getSwapLimit()))
        .containsExactly(256 * MIB, 64 * MIB);
    assertThat(getReportedResources(limitedSwap).getMemorySwapLimitInBytes()).isEqualTo(320 * MIB);

    limitedSwap.updateResources(
        r -> r.setMemoryLimitInBytes(512 * MIB).setMemorySwapLimitInBytes(-1));
    assertThat(List.of(cgroup.getMemoryLimit(), cgroup.getSwapLimit()))
        .containsExactly(512 * MIB, NO_LIMIT);

    limitedSwap.updateResources(
        r -> r.setMemoryLimitInBytes(32 * MIB).putUnified("memory.swap.max", "0"));
    assertThat(List.of(cgroup.getMemoryLimit(), cgroup.getSwapLimit()))
        .containsExactly(32 * MIB, 0L);
  }

  /** Not in the virtual machine, whose runc 1.1.15 copies its binary into memory at the start. */
  @Test
  @Tag("socket")
  void memoryLimitBelowDockerMinimumAppliesOnlyWithWrapper() {
    Pod pod = cri.runPod("small");
    String limitFile = CgroupFiles.V2 ? "memory.max" : "memory/memory.limit_in_bytes";
    ContainerSpec spec =
        ContainerSpec.shell(
                "app", "cat /sys/fs/cgroup/" + limitFile + "; " + ContainerSpec.IDLE_SCRIPT)
            .resources(r -> r.setMemoryLimitInBytes(5 * MIB));
    if (!Node.hasWrapper()) {
      assertFailsWith(INVALID_ARGUMENT, () -> pod.createContainer(spec), "memory_limit_in_bytes");
      return;
    }

    PodContainer container = pod.startContainer(spec);
    assertThat(container.awaitOutput("\n").readStdout()).isEqualTo(5 * MIB + "\n");
    assertThat(getReportedResources(container).getMemoryLimitInBytes()).isEqualTo(5 * MIB);

    container.updateResources(r -> r.setMemoryLimitInBytes(4 * MIB).setCpuQuota(90_000));
    ResourceSyncIT.awaitDockerLimit(container, "CpuQuota", "90000");
    // At this update, runc writes the memory limit of its own record.
    Docker.post("/containers/" + container.id() + "/update", "{\"CpuQuota\":90000}");
    CgroupFiles cgroup = new CgroupFiles(container.id());
    assertThat(List.of(cgroup.getMemoryLimit(), cgroup.getSwapLimit()))
        .containsExactly(4 * MIB, 0L);
    assertThat(getReportedResources(container).getMemoryLimitInBytes()).isEqualTo(4 * MIB);
  }

  @Test
  @Tag("latest")
  void invalidLimitsAreRejectedByFieldAndChangeNothing() {
    Pod pod = cri.runPod("rejected");
    PodContainer container =
        pod.startContainer(
            sleeper("ordinary")
                .resources(
                    r -> {
                      r.setMemoryLimitInBytes(64 * MIB)
                          .putUnified("memory.oom.group", "1")
                          .putUnified("memory.swap.max", "0");
                      r.addHugepageLimitsBuilder().setPageSize("2MB");
                      r.addHugepageLimitsBuilder().setPageSize("1GB");
                    }));
    LinuxContainerResources before = getReportedResources(container);

    for (String key :
        List.of("../memory.max", "cgroup.procs", "cpuset.cpus.partition", "nothing.max")) {
      assertFailsWith(
          INVALID_ARGUMENT,
          () -> pod.createContainer(sleeper("bad").resources(r -> r.putUnified(key, "max"))),
          "unified",
          key);
      assertFailsWith(
          INVALID_ARGUMENT, () -> container.updateResources(r -> r.putUnified(key, "max")), key);
    }
    assertFailsWith(
        INVALID_ARGUMENT,
        () -> container.updateResources(r -> r.addHugepageLimitsBuilder().setPageSize("../2MB")),
        "hugepage_limits");
    assertFailsWith(
        INVALID_ARGUMENT,
        () -> container.updateResources(r -> r.setMemorySwapLimitInBytes(MIB)),
        "memory_swap_limit_in_bytes");
    assertFailsWith(
        INVALID_ARGUMENT,
        () -> container.updateResources(r -> r.setMemoryLimitInBytes(-2)),
        "memory_limit_in_bytes");
    assertThat(
            GrpcAssertions.catchStatus(
                    () -> container.updateResources(r -> r.setCpusetCpus("4000")))
                .getDescription())
        .contains("4000");
    assertFailsWith(
        Status.Code.NOT_FOUND,
        () -> cri.getContainer("0123456789abcdef").updateResources(r -> r.setCpuShares(2)));

    assertThat(getReportedResources(container)).isEqualTo(before);
    assertThat(new CgroupFiles(container.id()).getMemoryLimit()).isEqualTo(64 * MIB);
  }

  @Test
  @Tag("socket")
  @Tag("vm")
  void cgroupParentIsAppliedOrRejectedWithBothDriverNames() {
    String parent = Node.getCgroupParent("podplaced");
    Pod pod = cri.runPod(PodSpec.named("placed").cgroupParent(parent));
    CgroupFiles cgroup = new CgroupFiles(pod.startContainer(sleeper("app")).id());
    assertThat(Path.of(cgroup.getPath()).getParent().toString()).endsWith(parent);

    String foreign = parent.endsWith(".slice") ? "/kubepods/pod1" : "kubepods-pod1.slice";
    assertFailsWith(
        INVALID_ARGUMENT,
        () -> cri.runPod(PodSpec.named("foreign").cgroupParent(foreign)),
        "cgroup_parent",
        "cgroupfs",
        "systemd");
  }

  @Test
  @Tag("latest")
  void podOverheadAndResourcesSurviveRestart() {
    Pod pod =
        cri.runPod(
            PodSpec.named("overhead")
                .with(c -> c.getLinuxBuilder().getOverheadBuilder().setCpuShares(12_345)));
    UpdatePodSandboxResourcesRequest.Builder request =
        UpdatePodSandboxResourcesRequest.newBuilder().setPodSandboxId(pod.id());
    request.getResourcesBuilder().setMemoryLimitInBytes(987_654_321);

    cri.getRuntimeService().updatePodSandboxResources(request.build());
    server.restart();

    assertThat(
            cri.getRuntimeService()
                .podSandboxStatus(
                    PodSandboxStatusRequest.newBuilder()
                        .setPodSandboxId(pod.id())
                        .setVerbose(true)
                        .build())
                .getInfoMap()
                .toString())
        .contains("12345", "987654321");
    assertFailsWith(
        Status.Code.NOT_FOUND,
        () ->
            cri.getRuntimeService()
                .updatePodSandboxResources(request.setPodSandboxId("0123456789abcdef").build()));
  }

  @Test
  @Tag("latest")
  void oomScoreUpdateAppliesAndStatusReflectsDockerUpdate() {
    Pod pod = cri.runPod("score");
    PodContainer container =
        pod.createContainer(sleeper("app").resources(r -> r.setOomScoreAdj(500)));
    assertFailsWith(
        INVALID_ARGUMENT,
        () -> container.updateResources(r -> r.setOomScoreAdj(900)),
        "oom_score_adj");

    container.start().updateResources(r -> r.setOomScoreAdj(900));
    Docker.post("/containers/" + container.id() + "/update", "{\"CpuShares\":600}");

    assertThat(container.runScript("cat /proc/1/oom_score_adj")).isEqualTo("900\n");
    await()
        .untilAsserted(
            () -> assertThat(getReportedResources(container).getCpuShares()).isEqualTo(600));
    assertThat(getReportedResources(container).getOomScoreAdj()).isEqualTo(900);
  }

  @Test
  @Tag("latest")
  void runtimeCgroupsFlagMovesDockerd() throws Exception {
    String group = Node.getCgroupParent("runtime");
    Path membership = Path.of("/proc/" + Docker.getDaemonPid() + "/cgroup");
    try {
      server.restartWith("--runtime-cgroups=" + group);

      await()
          .untilAsserted(
              () -> assertThat(Files.readString(membership)).contains(":" + group + "\n"));
    } finally {
      server.reset();
      Docker.stopDaemon();
    }
  }

  static LinuxContainerResources getReportedResources(PodContainer container) {
    return container.getStatus().getResources().getLinux();
  }
}

package io.dockline.shim.resources;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.api.v1.UpdateContainerResourcesRequest;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.docker.Resources;
import io.dockline.shim.lifecycle.LifecycleLocks;
import io.dockline.shim.lifecycle.LifecycleTestBase;
import io.dockline.shim.linux.SystemdManager;
import io.dockline.shim.linux.SystemdManager.Amount;
import io.dockline.shim.linux.SystemdManager.Property;
import io.dockline.shim.state.LifecycleEvent;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Consumer;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Updates of a container in a systemd scope, whose cgroup v2 files are regular files. */
class ResourceServiceTest extends LifecycleTestBase {
  private final Queue<Runnable> tasks = new ConcurrentLinkedQueue<>();
  private final FakeSystemd systemd = new FakeSystemd();
  private String id;
  private Path cgroup;

  @BeforeEach
  void startContainerInScope() throws IOException {
    id = startContainer("app");
    String scope = "/pod.slice/docker-" + id + ".scope";
    writeFile("proc/42/cgroup", "0::" + scope + "\n");
    cgroup = root.resolve("sys/fs/cgroup" + scope);
    Files.createDirectories(cgroup);
    Files.writeString(cgroup.resolve("cgroup.procs"), "42\n");
    Files.writeString(cgroup.resolve("cpu.max"), "max 100000\n");
    for (String file : List.of("cpuset.cpus", "memory.high", "memory.max", "memory.oom.group")) {
      Files.writeString(cgroup.resolve(file), "0\n");
    }
    restartService();
    runDueTasks();
  }

  @Test
  void updatesReachCgroupAndSystemdAtOnceAndDockerInOneRequest() throws IOException {
    updateQuota(10_000);
    update(r -> r.setCpusetCpus("1"));
    updateQuota(25_500);

    assertThat(readFile("cpu.max")).isEqualTo("25500 100000");
    assertThat(systemd.properties.values()).contains(new Amount("CPUQuotaPerSecUSec", 260_000));
    assertThat(docker.updateRequests).isEmpty();
    runDueTasks();
    assertThat(docker.updateRequests).containsExactly(new Resources(0, 0, 25_500, 0, 0, "1", ""));
    assertThat(tasks).isEmpty();
  }

  @Test
  void inspectBeforeSyncKeepsUpdatedLimits() {
    updateQuota(10_000);

    statusUpdater.refresh(id);

    assertThat(getRecordedQuota()).isEqualTo(10_000);
  }

  @Test
  void updateWaitsForRequestWithOlderLimits() throws IOException {
    updateQuota(10_000);
    CompletableFuture<Void> sync;
    CompletableFuture<Void> update;
    try (var request = breakpoints.suspendOnce("update.request")) {
      sync = runUntil(request, this::runDueTasks);
      update = runUntilBlocked(() -> updateQuota(20_000));
      assertThat(readFile("cpu.max")).startsWith("10000");
    }
    CompletableFuture.allOf(sync, update).join();

    runDueTasks();
    assertThat(getSentQuotas()).containsExactly(10_000L, 20_000L);
  }

  @Test
  void updateDoesNotWaitForHungInspectAndIsSentInstead() {
    updateQuota(10_000);
    CompletableFuture<Void> sync;
    try (var request = breakpoints.suspendOnce("inspect.request")) {
      sync = runUntil(request, this::runDueTasks);
      updateQuota(20_000);
    }
    sync.join();

    assertThat(getSentQuotas()).containsExactly(20_000L);
  }

  @Test
  void failedSyncRestoresCgroupAndIsRetried() throws IOException {
    updateQuota(10_000);
    breakpoints.runOnce(
        "update.request",
        () -> {
          resetFile("cpu.max", "max 100000");
          throw new CriException(Code.INTERNAL, "the OCI runtime rolled back");
        });

    runDueTasks();
    assertThat(readFile("cpu.max")).startsWith("10000");
    runDueTasks();

    assertThat(getSentQuotas()).containsExactly(10_000L, 10_000L);
    assertThat(tasks).isEmpty();
  }

  @Test
  void updateAfterTimedOutSyncIsRejectedUntilDockerResponds() throws IOException {
    updateQuota(10_000);
    timeOutOnce("update.request");
    runDueTasks();

    timeOutOnce("update.request");
    assertThatThrownBy(() -> updateQuota(20_000)).hasMessageContaining("earlier update");
    assertThat(readFile("cpu.max")).startsWith("10000");
    updateQuota(20_000);

    runDueTasks();
    assertThat(getSentQuotas()).containsExactly(10_000L, 10_000L, 10_000L, 20_000L);
  }

  @Test
  void restartResumesSyncAndUndoesUnfinishedUpdate() throws IOException {
    updateQuota(10_000);
    runDueTasks();
    store.transition(id, StateStore.ANY_VERSION, new LifecycleEvent.ResourceUpdateRequested());
    resetFile("cpu.max", "20000 100000");

    restartService();
    runDueTasks();

    assertThat(readFile("cpu.max")).startsWith("10000");
    assertThat(getSentQuotas()).containsExactly(10_000L, 10_000L);
  }

  @Test
  void sharesAreSentSynchronouslyAfterPendingLimits() {
    updateQuota(10_000);

    update(r -> r.setCpuShares(512));

    assertThat(docker.updateRequests).map(Resources::cpuShares).containsExactly(0L, 512L);
    runDueTasks();
    assertThat(docker.updateRequests).hasSize(2);
  }

  @Test
  void updateThatSystemdOrDockerRejectsChangesNothing() throws IOException {
    update(r -> r.setCpuQuota(10_000).putUnified("memory.high", "4096"));
    runDueTasks();
    LinuxContainerResources before = store.getContainerOrThrow(id).resources();
    Map<String, Property> propertiesBefore = Map.copyOf(systemd.properties);

    systemd.failNextCall = true;
    assertThatThrownBy(() -> updateQuota(20_000)).hasMessageContaining("injected");
    runDueTasks();
    breakpoints.failOnce("update.request");
    assertThatThrownBy(() -> update(r -> r.setCpuShares(512).putUnified("memory.high", "8192")))
        .hasMessageContaining("injected");

    assertThat(List.of(readFile("cpu.max"), readFile("memory.high")))
        .containsExactly("10000 100000", "4096");
    assertThat(systemd.properties).isEqualTo(propertiesBefore);
    assertThat(store.getContainerOrThrow(id).resources()).isEqualTo(before);
  }

  @Test
  void oomGroupIsPolledOnlyWithoutKillPolicy() throws IOException {
    update(r -> r.putUnified("memory.oom.group", "1").putUnified("memory.high", "4096"));
    runDueTasks();
    resetFile("memory.oom.group", "0");
    runDueTasks();
    assertThat(readFile("memory.oom.group")).isEqualTo("1");

    systemd.oomPolicy = "kill";
    restartService();
    runDueTasks();

    assertThat(tasks).isEmpty();
    assertThat(docker.updateRequests).isEmpty();
  }

  @Test
  void syncEndsOnceContainerIsRemoved() {
    updateQuota(10_000);
    containers.removeContainer(id);

    runDueTasks();

    assertThat(docker.updateRequests).isEmpty();
    assertThat(tasks).isEmpty();
  }

  private void restartService() throws IOException {
    tasks.clear();
    resources =
        new ResourceService(
            store,
            new LifecycleLocks(),
            docker,
            statusUpdater,
            null,
            Cgroups.detect(root),
            systemd,
            (_, task) -> tasks.add(task));
    resources.startEnforcement();
  }

  /** Runs the tasks that are scheduled now, and not those that they schedule. */
  private void runDueTasks() {
    for (int count = tasks.size(); count > 0; count--) {
      tasks.remove().run();
    }
  }

  private void updateQuota(long quota) {
    update(r -> r.setCpuQuota(quota));
  }

  private void update(Consumer<LinuxContainerResources.Builder> change) {
    var request = UpdateContainerResourcesRequest.newBuilder().setContainerId(id);
    change.accept(request.getLinuxBuilder());
    resources.updateContainerResources(request.build());
  }

  private void timeOutOnce(String point) {
    breakpoints.runOnce(
        point,
        () -> {
          throw new CriException(Code.DEADLINE_EXCEEDED, "timed out");
        });
  }

  private long getRecordedQuota() {
    return store.getContainerOrThrow(id).resources().getCpuQuota();
  }

  private List<Long> getSentQuotas() {
    return docker.updateRequests.stream().map(Resources::cpuQuota).toList();
  }

  private String readFile(String name) throws IOException {
    return Files.readString(cgroup.resolve(name)).strip();
  }

  private void resetFile(String name, String content) {
    try {
      Files.writeString(cgroup.resolve(name), content);
    } catch (IOException e) {
      throw new AssertionError(e);
    }
  }

  private static final class FakeSystemd implements SystemdManager {
    final Map<String, Property> properties = new ConcurrentHashMap<>();
    String oomPolicy = "continue";
    boolean failNextCall;

    @Override
    public int getVersion() {
      return 257;
    }

    @Override
    public String getOomPolicy(String scope) {
      return oomPolicy;
    }

    @Override
    public void setProperties(String unit, List<Property> changes) throws IOException {
      if (failNextCall) {
        failNextCall = false;
        throw new IOException("injected failure");
      }
      changes.forEach(property -> properties.put(property.name(), property));
    }
  }
}

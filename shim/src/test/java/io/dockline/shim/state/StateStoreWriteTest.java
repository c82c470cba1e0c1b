package io.dockline.shim.state;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.dockline.api.v1.ContainerState;
import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.shim.persistence.StateDirectory;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.persistence.format.SandboxRecord.Phase;
import io.dockline.shim.util.Parallel;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class StateStoreWriteTest {
  private static final String ID = "a".repeat(64);

  @TempDir Path root;
  private StateDirectory directory;
  private StateStore store;

  @BeforeEach
  void openStore() throws IOException {
    directory = StateDirectory.open(root);
    store = new StateStore(directory);
  }

  @AfterEach
  void closeDirectory() throws IOException {
    directory.close();
  }

  @Test
  void persistIntentIsListedOnlyAfterRestart() throws IOException {
    store.persistIntent(buildReadySandbox());
    assertThat(store.listSandboxes()).isEmpty();
    assertThat(new StateStore(directory).getSandboxOrThrow(ID).record())
        .isEqualTo(buildReadySandbox().record());
  }

  @Test
  void createWithFailingDiskListsNothing() throws IOException {
    blockWrites();
    assertThatThrownBy(() -> store.create(buildReadySandbox()))
        .hasMessageContaining("write the state file");
    assertThat(store.listSandboxes()).isEmpty();
  }

  @Test
  void transitionWithFailingDiskIsVisibleAndWrittenLater() throws IOException {
    store.create(buildReadySandbox());
    Path blocker = blockWrites();

    store.transition(ID, 0, new LifecycleEvent.StopRequested());
    assertThat(store.getSandboxOrThrow(ID).isReady()).isFalse();
    assertThat(new StateStore(directory).listSandboxes()).noneMatch(Sandbox::isReady);

    Files.delete(blocker);
    Files.delete(blocker.getParent());
    store.rewriteDirtyRecords();
    assertThat(new StateStore(directory).getSandboxOrThrow(ID).phase()).isEqualTo(Phase.STOPPING);
  }

  @Test
  void rewriteLostRecordsRestoresDeletedFile() throws IOException {
    store.create(buildReadySandbox());
    directory.delete(ID);
    store.rewriteLostRecords();
    assertThat(new StateStore(directory).getSandboxOrThrow(ID).isReady()).isTrue();
  }

  @Test
  void transitionAfterDeleteDoesNotRecreateEntry() throws IOException {
    store.create(buildReadySandbox());
    store.delete(ID);
    assertThat(store.transition(ID, StateStore.ANY_VERSION, new LifecycleEvent.StopRequested()))
        .isEmpty();
    assertThat(store.listSandboxes()).isEmpty();
    assertThat(directory.listIds()).isEmpty();
  }

  @Test
  void concurrentTransitionsOfOneVersionApplyOnce() {
    store.create(new Container(ID, ContainerRecord.getDefaultInstance()));
    AtomicInteger appliedCount = new AtomicInteger();
    Parallel.forEach(
        IntStream.rangeClosed(2, 65).boxed().toList(),
        shares ->
            store
                .transition(
                    ID,
                    0,
                    new LifecycleEvent.ResourcesUpdated(
                        LinuxContainerResources.newBuilder().setCpuShares(shares).build()))
                .ifPresent(_ -> appliedCount.incrementAndGet()));
    assertThat(appliedCount).hasValue(1);
    assertThat(store.getEntry(ID).version()).isEqualTo(1);
  }

  /** A non-empty directory at the temporary file's path fails each write, even root's. */
  private Path blockWrites() throws IOException {
    return Files.createDirectories(directory.getSandboxDirectory(ID).resolve("record.new/blocker"));
  }

  private static Sandbox buildReadySandbox() {
    SandboxRecord.Builder record = SandboxRecord.newBuilder().setPhase(Phase.READY);
    record.getProcessBuilder().setState(ContainerState.CONTAINER_RUNNING);
    return new Sandbox(ID, record.build());
  }
}

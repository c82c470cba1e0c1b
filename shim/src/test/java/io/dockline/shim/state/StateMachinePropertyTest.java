package io.dockline.shim.state;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.ByteString;
import io.dockline.api.v1.ContainerState;
import io.dockline.shim.persistence.StateDirectory;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.persistence.format.Process;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.persistence.format.SandboxRecord.Phase;
import java.io.IOException;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.Optional;
import java.util.Random;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Invariants that hold for every sequence of events. */
class StateMachinePropertyTest {
  private static final int SEQUENCE_COUNT = 1500;
  private static final int SEQUENCE_LENGTH = 12;

  private final Random random = new Random(13);
  private final RandomEvents events = new RandomEvents(random);

  @Test
  void containerStateNeverGoesBackwardsAndKnownExitIsFinal() {
    Set<Container.Phase> reachedPhases = new HashSet<>();
    for (int sequence = 0; sequence < SEQUENCE_COUNT; sequence++) {
      var record =
          ContainerRecord.newBuilder()
              .setRequestDigest(ByteString.copyFromUtf8(random.nextBoolean() ? "digest" : ""));
      Container current = Container.ofCreated("id", record.build());
      for (int step = 0; step < SEQUENCE_LENGTH; step++) {
        Container next = ContainerStateMachine.apply(current, events.next());
        assertValidSuccessor(current, next);
        if (current.phase() != Container.Phase.CREATED) {
          assertThat(next.phase()).isNotEqualTo(Container.Phase.CREATED);
        }
        reachedPhases.add(next.phase());
        current = next;
      }
    }
    assertThat(reachedPhases).containsExactlyInAnyOrder(Container.Phase.values());
  }

  @Test
  void sandboxPhaseNeverGoesBackwardsAndReadyNeverReturns() {
    Set<Phase> reachedPhases = new HashSet<>();
    for (int sequence = 0; sequence < SEQUENCE_COUNT; sequence++) {
      Sandbox current =
          new Sandbox(
              "id",
              SandboxRecord.newBuilder()
                  .setPhaseValue(random.nextInt(2))
                  .setAdopted(random.nextBoolean())
                  .build());
      boolean wasReady = false;
      for (int step = 0; step < SEQUENCE_LENGTH; step++) {
        Sandbox next = SandboxStateMachine.apply(current, events.next());
        assertValidSuccessor(current, next);
        assertThat(next.phase().getNumber()).isGreaterThanOrEqualTo(current.phase().getNumber());
        if (wasReady && !current.isReady()) {
          assertThat(next.isReady()).isFalse();
        }
        if (next.phase() == Phase.STOPPED) {
          assertThat(next.record().getIpsList()).isEmpty();
        }
        wasReady |= next.isReady();
        reachedPhases.add(next.phase());
        current = next;
      }
    }
    assertThat(reachedPhases).hasSize(5);
  }

  @Test
  void transitionWithStaleVersionNeverApplies(@TempDir Path root) throws IOException {
    try (StateDirectory directory = StateDirectory.open(root)) {
      StateStore store = new StateStore(directory);
      int staleCount = 0;
      for (int sequence = 0; sequence < 100; sequence++) {
        String id = "%064d".formatted(sequence);
        store.create(
            sequence % 2 == 0
                ? new Container(id, ContainerRecord.getDefaultInstance())
                : new Sandbox(id, SandboxRecord.getDefaultInstance()));
        for (int step = 0; step < SEQUENCE_LENGTH; step++) {
          Entry before = store.getEntry(id);
          long version =
              random.nextBoolean() ? before.version() : random.nextLong(before.version() + 1);
          LifecycleEvent event = events.next();
          Optional<Entry> result = store.transition(id, version, event);
          if (version == before.version()) {
            assertThat(result.orElseThrow().toStored()).isEqualTo(before.apply(event).toStored());
          } else {
            staleCount++;
            assertThat(result).isEmpty();
            assertThat(store.getEntry(id)).isSameAs(before);
          }
        }
      }
      assertThat(staleCount).isGreaterThan(100);
      for (Entry reloaded : new StateStore(directory).listEntries()) {
        assertThat(reloaded.toStored()).isEqualTo(store.getEntry(reloaded.id()).toStored());
      }
    }
  }

  private static void assertValidSuccessor(Entry current, Entry next) {
    assertThat(next.version()).isEqualTo(current.version() + (next == current ? 0 : 1));
    Process before = current.process();
    Process after = next.process();
    assertThat(after.getStateValue())
        .isBetween(before.getStateValue(), ContainerState.CONTAINER_EXITED_VALUE);
    if (current.isRunning() && next.isRunning()) {
      assertThat(after).isEqualTo(before);
    }
    if (next.hasExited()) {
      assertThat(after.getStartedAt()).isBetween(1L, after.getFinishedAt());
      assertThat(after.getPid()).isZero();
    }
    if (current.hasExited() && before.getExitKind() != Process.ExitKind.CODE_UNKNOWN) {
      assertThat(after)
          .isEqualTo(
              before.toBuilder()
                  .setOomKilled(before.getOomKilled() || after.getOomKilled())
                  .build());
    }
  }
}

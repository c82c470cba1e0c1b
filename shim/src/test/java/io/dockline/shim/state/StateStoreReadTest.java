package io.dockline.shim.state;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.dockline.api.v1.ContainerFilter;
import io.dockline.api.v1.ListContainersResponse;
import io.dockline.api.v1.PodSandboxFilter;
import io.dockline.api.v1.PodSandboxState;
import io.dockline.shim.persistence.StateDirectory;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Compares reads with a plain map. IDs are short, so prefixes are often ambiguous. */
class StateStoreReadTest {
  private final Random random = new Random(1);
  private StateDirectory directory;
  private StateStore store;
  private final Map<String, Container> model = new TreeMap<>();

  @BeforeEach
  void openStore(@TempDir Path root) throws IOException {
    directory = StateDirectory.open(root);
    store = new StateStore(directory);
  }

  @AfterEach
  void closeDirectory() throws IOException {
    directory.close();
  }

  @Test
  void readsMatchModelAfterEachRandomChange() throws IOException {
    Map<String, Entry> notified = new HashMap<>();
    store.addListener(
        (before, after) -> {
          Entry old =
              after == null ? notified.remove(before.id()) : notified.put(after.id(), after);
          assertThat(old).isSameAs(before);
        });
    for (int i = 0; i < 1000; i++) {
      String id = randomLetters(3);
      if (random.nextBoolean()) {
        model.remove(id);
        store.delete(id);
      } else {
        model.put(id, randomContainer(id));
        store.create(model.get(id));
      }
      assertThat(notified).isEqualTo(model);
      assertThat(store.findContainerByName(randomContainer(id).name()).orElse(null))
          .isSameAs(model.get(id));
      assertListMatchesModel(ContainerFilter.getDefaultInstance());
      assertListMatchesModel(randomFilter());
      assertLookupMatchesModel(randomLetters(1 + random.nextInt(3)));
    }
  }

  @Test
  void listEncodedWithoutChangeReturnsCachedBytes() {
    store.create(randomContainer("abc"));
    ContainerFilter all = ContainerFilter.getDefaultInstance();
    assertThat(store.listEncoded(all).getBytes()).isSameAs(store.listEncoded(all).getBytes());
  }

  @Test
  void sandboxIsReadyOnlyWithNetworkAndRunningPauseProcess() {
    for (int phase = 0; phase <= 4; phase++) {
      for (int state = 0; state <= 3; state++) {
        SandboxRecord.Builder record = SandboxRecord.newBuilder().setPhaseValue(phase);
        record.getProcessBuilder().setStateValue(state);
        store.create(new Sandbox("phase" + phase + "state" + state, record.build()));
      }
    }
    PodSandboxFilter.Builder ready = PodSandboxFilter.newBuilder();
    ready.getStateBuilder().setState(PodSandboxState.SANDBOX_READY);
    assertThat(store.listSandboxes(ready.build()))
        .extracting(Sandbox::id)
        .containsExactly("phase2state1");
  }

  private void assertListMatchesModel(ContainerFilter filter) throws IOException {
    List<String> expected =
        model.values().stream()
            .filter(c -> c.id().startsWith(filter.getId()))
            .filter(c -> c.sandboxId().startsWith(filter.getPodSandboxId()))
            .filter(c -> !filter.hasState() || c.state() == filter.getState().getState())
            .filter(
                c ->
                    filter.getLabelSelectorMap().entrySet().stream()
                        .allMatch(label -> label.getValue().equals(c.labels().get(label.getKey()))))
            .map(c -> c.id() + c.state())
            .toList();
    assertThat(
            ListContainersResponse.parseFrom(store.listEncoded(filter).getBytes())
                .getContainersList())
        .as("%s", filter)
        .map(c -> c.getId() + c.getState())
        .isEqualTo(expected);
  }

  private void assertLookupMatchesModel(String prefix) {
    List<Container> matches =
        model.values().stream().filter(c -> c.id().startsWith(prefix)).toList();
    if (matches.size() == 1) {
      assertThat(store.getContainerOrThrow(prefix)).isSameAs(matches.getFirst());
    } else {
      assertThatThrownBy(() -> store.getContainerOrThrow(prefix))
          .isInstanceOf(CriException.class)
          .hasMessageContaining(matches.isEmpty() ? "not found" : "several IDs");
    }
  }

  private Container randomContainer(String id) {
    ContainerRecord.Builder record = ContainerRecord.newBuilder().setSandboxId(randomLetters(2));
    record.getProcessBuilder().setStateValue(random.nextInt(3));
    record
        .getConfigBuilder()
        .putLabels(randomLetters(1), randomLetters(1))
        .putLabels(randomLetters(1), "");
    record.getConfigBuilder().getMetadataBuilder().setName(id);
    return new Container(id, record.build());
  }

  private ContainerFilter randomFilter() {
    ContainerFilter.Builder filter =
        ContainerFilter.newBuilder()
            .setId(randomLetters(random.nextInt(3)))
            .setPodSandboxId(randomLetters(random.nextInt(2)));
    if (random.nextBoolean()) {
      filter.getStateBuilder().setStateValue(random.nextInt(3));
    }
    if (random.nextBoolean()) {
      filter.putLabelSelector(randomLetters(1), randomLetters(random.nextInt(2)));
    }
    return filter.build();
  }

  private String randomLetters(int count) {
    return new String(random.ints(count, 'a', 'd').toArray(), 0, count);
  }
}

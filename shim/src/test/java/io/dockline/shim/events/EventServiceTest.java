package io.dockline.shim.events;

import static io.dockline.api.v1.ContainerEventType.CONTAINER_STARTED_EVENT;
import static io.dockline.api.v1.ContainerEventType.CONTAINER_STOPPED_EVENT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.dockline.api.v1.ContainerEventResponse;
import io.dockline.api.v1.ContainerState;
import io.dockline.shim.persistence.StateDirectory;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.Path;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

class EventServiceTest {
  // The store is read only for the statuses of an event's pod.
  private EventService events;
  private final Container created = buildContainer("first", ContainerState.CONTAINER_CREATED, "");

  @BeforeEach
  void createService(@TempDir Path root) throws IOException {
    try (StateDirectory directory = StateDirectory.open(root)) {
      events = new EventService(new StateStore(directory));
    }
  }

  @Test
  @Timeout(60)
  void stalledSubscriberFailsAndDelaysNoOther() throws Exception {
    ExecutorService clients = Executors.newCachedThreadPool();
    BlockingQueue<ContainerEventResponse> received = new LinkedBlockingQueue<>();
    CountDownLatch stalled = new CountDownLatch(1);
    try {
      clients.execute(() -> events.getContainerEvents(received::add));
      Future<?> slow =
          clients.submit(
              () ->
                  events.getContainerEvents(
                      _ -> {
                        stalled.countDown();
                        while (!Thread.currentThread().isInterrupted()) {
                          LockSupport.park();
                        }
                      }));
      await()
          .until(
              () -> {
                events.onChange(null, created);
                return stalled.getCount() == 0 && !received.isEmpty();
              });

      for (int i = 0; i <= EventService.MAX_QUEUED_EVENTS; i++) {
        events.onChange(null, buildContainer("c" + i, ContainerState.CONTAINER_CREATED, ""));
        String id = received.take().getContainerId();
        while (id.equals(created.id())) {
          id = received.take().getContainerId();
        }
        assertThat(id).isEqualTo("c" + i);
      }

      assertThatThrownBy(slow::get)
          .cause()
          .isInstanceOfSatisfying(
              CriException.class,
              e -> assertThat(e.code()).isEqualTo(CriException.Code.RESOURCE_EXHAUSTED));
    } finally {
      clients.shutdownNow();
    }
  }

  @Test
  void shortRunEmitsStartedAndStoppedAndFailedStartOnlyStopped() {
    assertThat(
            EventService.getEventTypes(
                created, buildContainer("first", ContainerState.CONTAINER_EXITED, "")))
        .containsExactly(CONTAINER_STARTED_EVENT, CONTAINER_STOPPED_EVENT);
    assertThat(
            EventService.getEventTypes(
                created, buildContainer("first", ContainerState.CONTAINER_EXITED, "no sh")))
        .containsExactly(CONTAINER_STOPPED_EVENT);
    assertThat(EventService.getEventTypes(created, created)).isEmpty();
  }

  private static Container buildContainer(String id, ContainerState state, String error) {
    ContainerRecord.Builder record = ContainerRecord.newBuilder();
    record.getProcessBuilder().setState(state).setError(error);
    return new Container(id, record.build());
  }
}

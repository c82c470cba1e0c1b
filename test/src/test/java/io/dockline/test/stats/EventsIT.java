package io.dockline.test.stats;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.Node.await;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ContainerEventResponse;
import io.dockline.api.v1.ContainerEventType;
import io.dockline.api.v1.ContainerState;
import io.dockline.api.v1.ContainerStatus;
import io.dockline.api.v1.GetEventsRequest;
import io.dockline.api.v1.PodSandboxState;
import io.dockline.test.fixture.BackgroundTasks;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.grpc.Context;
import java.util.Iterator;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("socket")
class EventsIT extends NodeTest {
  private static final List<ContainerEventType> LIFECYCLE_EVENTS =
      List.of(
          ContainerEventType.CONTAINER_CREATED_EVENT,
          ContainerEventType.CONTAINER_STARTED_EVENT,
          ContainerEventType.CONTAINER_STOPPED_EVENT,
          ContainerEventType.CONTAINER_DELETED_EVENT);

  @Test
  void getContainerEventsDeliversEachTransitionOnceInOrder() throws Exception {
    try (Context.CancellableContext calls = Context.current().withCancellation()) {
      List<ContainerEventResponse> first = calls.call(this::subscribe);
      List<ContainerEventResponse> second = calls.call(this::subscribe);
      // A stream sends no message on subscription, so generate events until both have received one.
      Pod warmUpPod = cri.runPod("warm-up");
      AtomicInteger containerCount = new AtomicInteger();
      await()
          .until(
              () -> {
                warmUpPod.createContainer(sleeper("c" + containerCount.incrementAndGet()));
                return !first.isEmpty() && !second.isEmpty();
              });

      Pod pod = cri.runPod("eventful");
      PodContainer stopped = pod.startContainer(sleeper("stopped")).stop(0).remove();
      PodContainer shortLived = pod.startContainer(shell("brief", "exit 3"));
      shortLived.awaitExit();
      PodContainer killed = pod.startContainer(sleeper("killed"));
      pod.remove();

      for (List<ContainerEventResponse> events : List.of(first, second)) {
        await()
            .untilAsserted(
                () -> {
                  for (String id : List.of(pod.id(), stopped.id(), shortLived.id(), killed.id())) {
                    assertThat(filterById(events, id))
                        .extracting(ContainerEventResponse::getContainerEventType)
                        .isEqualTo(LIFECYCLE_EVENTS);
                  }
                });
        assertThat(events)
            .extracting(ContainerEventResponse::getCreatedAt)
            .isSorted()
            .doesNotHaveDuplicates();
        assertThat(events).allMatch(event -> event.getPodSandboxStatus().hasMetadata());
      }
      assertThat(filterById(first, pod.id()).get(1).getPodSandboxStatus().getNetwork().getIp())
          .isNotEmpty();
      assertThat(filterById(first, pod.id()).get(2).getPodSandboxStatus().getState())
          .isEqualTo(PodSandboxState.SANDBOX_NOTREADY);
      assertThat(filterById(first, stopped.id()).get(1).getContainersStatusesList())
          .extracting(ContainerStatus::getState)
          .containsExactly(ContainerState.CONTAINER_RUNNING);
      assertThat(filterById(first, stopped.id()).get(3).getContainersStatusesList()).isEmpty();
      assertThat(filterById(first, shortLived.id()).get(2).getContainersStatusesList())
          .extracting(ContainerStatus::getExitCode)
          .containsExactly(3);
    }
  }

  private List<ContainerEventResponse> subscribe() {
    List<ContainerEventResponse> events = new CopyOnWriteArrayList<>();
    Iterator<ContainerEventResponse> stream =
        cri.getRuntimeService().getContainerEvents(GetEventsRequest.getDefaultInstance());
    BackgroundTasks.runInBackground(() -> stream.forEachRemaining(events::add));
    return events;
  }

  private static List<ContainerEventResponse> filterById(
      List<ContainerEventResponse> events, String id) {
    return events.stream().filter(event -> event.getContainerId().equals(id)).toList();
  }
}

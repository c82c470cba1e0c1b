package io.dockline.shim.state;

import com.google.protobuf.ByteString;
import io.dockline.api.v1.ContainerState;
import io.dockline.shim.persistence.format.Process;
import io.dockline.shim.persistence.format.Stored;
import java.util.Map;

/** An immutable snapshot of a sandbox or a container. */
public sealed interface Entry permits Sandbox, Container {
  /** Returns the first version of the entry for a stored record. */
  static Entry of(String id, Stored stored) {
    return stored.hasSandbox()
        ? new Sandbox(id, stored.getSandbox())
        : new Container(id, stored.getContainer());
  }

  /** The CRI ID, which is also the Docker ID, except for a sandbox without a pause container. */
  String id();

  /** Increases by one with each transition that changes the entry. Not persisted. */
  long version();

  /** The Docker name. */
  String name();

  Stored toStored();

  Process process();

  String podUid();

  /** The creation time, in nanoseconds since the epoch. */
  long createdAt();

  Map<String, String> labels();

  /** Returns the entry's encoded item in a list response. */
  ByteString getEncodedListItem();

  /** Returns what {@code event} would make of this entry. The store is not changed. */
  default Entry apply(LifecycleEvent event) {
    return switch (this) {
      case Sandbox sandbox -> SandboxStateMachine.apply(sandbox, event);
      case Container container -> ContainerStateMachine.apply(container, event);
    };
  }

  /** Whether the first process is running, as far as the entry knows. */
  default boolean isRunning() {
    return process().getState() == ContainerState.CONTAINER_RUNNING;
  }

  default boolean hasExited() {
    return process().getState() == ContainerState.CONTAINER_EXITED;
  }

  /** Whether the entry has every label of {@code selector}. */
  default boolean hasLabels(Map<String, String> selector) {
    return selector.isEmpty() || labels().entrySet().containsAll(selector.entrySet());
  }
}

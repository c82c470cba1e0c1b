package io.dockline.shim.docker;

import com.google.errorprone.annotations.CanIgnoreReturnValue;
import io.dockline.shim.util.CriException;
import java.util.List;
import java.util.Optional;

/**
 * Docker's container operations. An operation that ends or removes a container succeeds if that has
 * already happened. Failures are {@link CriException}s.
 */
public interface ContainerClient {
  /** An item of Docker's container list. Each name has a leading slash. */
  record Summary(String id, List<String> names, String state) {}

  List<Summary> list();

  /** Returns empty if Docker has no such container. */
  Optional<ContainerInspectResponse> inspect(String idOrName);

  /**
   * Returns the new container's ID.
   *
   * @throws ContainerApi.CreateRejectedException if the name is in use or the image is missing
   */
  String create(String name, ContainerSpec spec);

  void start(String id);

  /** Returns false if Docker warns, as it does when it discards a limit that the kernel lacks. */
  boolean update(String id, Resources resources);

  /** Sends the stop signal, and SIGKILL after {@code timeoutSeconds}. Returns after the exit. */
  void stop(String id, long timeoutSeconds);

  /** Sends SIGKILL, and returns after the exit. */
  void kill(String id);

  /** Waits until Docker has recorded the exit. Returns the exit code, if Docker reports one. */
  @CanIgnoreReturnValue
  Optional<Integer> awaitExit(String id);

  /** Kills the container, and removes it with its anonymous volumes. */
  void remove(String id);
}

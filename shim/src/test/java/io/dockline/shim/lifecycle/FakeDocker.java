package io.dockline.shim.lifecycle;

import static io.dockline.shim.state.InspectResponses.buildResponse;
import static io.dockline.shim.state.InspectResponses.created;
import static io.dockline.shim.state.InspectResponses.exited;
import static io.dockline.shim.state.InspectResponses.running;

import io.dockline.shim.docker.ContainerClient;
import io.dockline.shim.docker.ContainerClient.Summary;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.docker.ContainerInspectResponse.State;
import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.docker.Resources;
import io.dockline.shim.state.Entry;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Docker and the kernel, in memory. Each operation has the breakpoints {@code NAME.request} before
 * its effect and {@code NAME.response} after it.
 */
public final class FakeDocker implements ContainerClient, ProcessTable {
  public final Map<String, State> states = new ConcurrentHashMap<>();
  public final Set<String> aliveIds = ConcurrentHashMap.newKeySet();
  public final AtomicInteger runCount = new AtomicInteger();
  public final List<Resources> updateRequests = new CopyOnWriteArrayList<>();
  private final Map<String, Long> cpuShares = new ConcurrentHashMap<>();
  private final AtomicInteger createCount = new AtomicInteger();
  private final Breakpoints breakpoints;

  FakeDocker(Breakpoints breakpoints) {
    this.breakpoints = breakpoints;
  }

  /** Ends the process, and records that in Docker. */
  public void exit(String id, int exitCode, boolean oomKilled) {
    aliveIds.remove(id);
    states.computeIfPresent(
        id,
        (_, state) ->
            state.isRunning()
                ? exited(state.getStartedAtNanos() / 1_000_000_000, exitCode, oomKilled)
                : state);
  }

  @Override
  public List<Summary> list() {
    return states.entrySet().stream()
        .map(entry -> new Summary(entry.getKey(), List.of(), entry.getValue().status()))
        .toList();
  }

  @Override
  public Optional<ContainerInspectResponse> inspect(String id) {
    breakpoints.pass("inspect.request");
    var response =
        Optional.ofNullable(states.get(id))
            .map(state -> buildResponse(id, state, "none", cpuShares.getOrDefault(id, 0L)));
    breakpoints.pass("inspect.response");
    return response;
  }

  @Override
  public String create(String name, ContainerSpec spec) {
    String id = "%064d".formatted(createCount.incrementAndGet());
    execute("create", () -> states.put(id, created()));
    return id;
  }

  @Override
  public void start(String id) {
    execute(
        "start",
        () -> {
          aliveIds.add(id);
          states.put(id, running(runCount.incrementAndGet()));
        });
  }

  @Override
  public boolean update(String id, Resources resources) {
    updateRequests.add(resources);
    execute("update", () -> cpuShares.put(id, resources.cpuShares()));
    return true;
  }

  @Override
  public void stop(String id, long timeoutSeconds) {
    execute("stop", () -> exitIfTracked(id, 0));
  }

  @Override
  public void kill(String id) {
    execute("kill", () -> exitIfTracked(id, 137));
  }

  @Override
  public Optional<Integer> awaitExit(String id) {
    return Optional.ofNullable(states.get(id)).map(State::exitCode);
  }

  @Override
  public void remove(String id) {
    execute(
        "remove",
        () -> {
          exitIfTracked(id, 137);
          states.remove(id);
        });
  }

  @Override
  public boolean exists(Entry entry) {
    return isAlive(entry);
  }

  @Override
  public boolean isAlive(Entry entry) {
    return aliveIds.contains(entry.id());
  }

  @Override
  public boolean kill(Entry entry, Duration timeout) {
    boolean alive = isAlive(entry);
    exit(entry.id(), 137, false);
    return alive;
  }

  private void exitIfTracked(String id, int exitCode) {
    if (states.containsKey(id)) {
      exit(id, exitCode, false);
    }
  }

  private void execute(String operation, Runnable effect) {
    breakpoints.pass(operation + ".request");
    effect.run();
    breakpoints.pass(operation + ".response");
  }
}

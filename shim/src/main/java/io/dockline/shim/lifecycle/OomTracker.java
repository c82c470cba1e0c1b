package io.dockline.shim.lifecycle;

import io.dockline.cgroups.Cgroup;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.spec.CgroupParents;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Entry;
import io.dockline.shim.state.StateStore;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Detects a container's OOM kills from Docker's {@code oom} events and from the cgroup's counter.
 * Thread-safe.
 *
 * <p>systemd removes a container's cgroup as soon as it is empty, so containerd's shim may find no
 * counter and send no event. On cgroup v2 the pod cgroup's counter includes removed children: its
 * excess over the remaining children's counters is the kill count of the containers that have
 * exited. On cgroup v1 the counter is not hierarchical, and the events are the only source.
 */
public final class OomTracker implements StateStore.Listener {
  private static final Pattern OOM_KILL_COUNTER = Pattern.compile("(?m)^oom_kill (\\d+)$");

  private final Map<String, Long> lastEventTimes = new ConcurrentHashMap<>();

  /** For each container, the last {@link #countKillsInRemovedCgroups} that excludes its own. */
  private final Map<String, Long> baselines = new ConcurrentHashMap<>();

  private final StateStore store;
  private final Cgroups cgroups;

  public OomTracker(StateStore store, Cgroups cgroups) {
    this.store = store;
    this.cgroups = cgroups;
  }

  public void recordOomEvent(String id, long time) {
    if (store.getEntry(id) instanceof Container) {
      lastEventTimes.put(id, time);
    }
  }

  /** Starts counting for a container that is about to start, or was running at our start. */
  public void startTracking(Container container) {
    countKillsInRemovedCgroups(container).ifPresent(count -> baselines.put(container.id(), count));
  }

  /** Returns the time of the container's last {@code oom} event, or 0. */
  long getLastEventTime(String id) {
    return lastEventTimes.getOrDefault(id, 0L);
  }

  /** Returns whether the counter shows an OOM kill in a container whose process has exited. */
  boolean hasCgroupOomKill(Container exited) {
    Long baseline = baselines.get(exited.id());
    if (baseline == null) {
      return false;
    }
    long count = countKillsInRemovedCgroups(exited).orElse(baseline);
    for (Container sibling : listSiblings(exited)) {
      // The count was read first, so it holds no kill of a sibling whose cgroup still exists.
      if (count > baseline && findCgroup(sibling).flatMap(OomTracker::readKillCount).isPresent()) {
        baselines.replace(sibling.id(), count);
      }
    }
    return count > baseline;
  }

  /** Returns the pod's kill count, less that of the existing cgroups of other containers. */
  private Optional<Long> countKillsInRemovedCgroups(Container container) {
    if (cgroups.getLayout() != Cgroups.Layout.V2) {
      return Optional.empty();
    }
    Optional<Long> podCount =
        findCgroup(container).map(Cgroup::getParent).flatMap(OomTracker::readKillCount);
    if (podCount.orElse(0L) == 0) {
      // A pod cgroup that does not exist yet will start at zero.
      return Optional.of(0L);
    }
    long siblingCount =
        listSiblings(container).stream()
            .mapToLong(sibling -> findCgroup(sibling).flatMap(OomTracker::readKillCount).orElse(0L))
            .sum();
    return podCount.map(count -> count - siblingCount);
  }

  private List<Container> listSiblings(Container container) {
    return store
        .findSandbox(container.sandboxId())
        .map(store::listContainersOf)
        .orElse(List.of())
        .stream()
        .filter(other -> !other.id().equals(container.id()))
        .toList();
  }

  private Optional<Cgroup> findCgroup(Container container) {
    return CgroupParents.getContainerCgroupPath(
            container.record().getCgroupParent(), container.id())
        .map(cgroups::getCgroup);
  }

  private static Optional<Long> readKillCount(Cgroup cgroup) {
    return cgroup
        .readFile("memory.events")
        .map(OOM_KILL_COUNTER::matcher)
        .filter(Matcher::find)
        .map(match -> Long.parseLong(match.group(1)));
  }

  @Override
  public void onChange(@Nullable Entry before, @Nullable Entry after) {
    if (before != null && (after == null || after.hasExited())) {
      baselines.remove(before.id());
    }
    if (before != null && after == null) {
      lastEventTimes.remove(before.id());
    }
  }
}

package io.dockline.shim.stats;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.dockline.cgroups.Cgroup;
import io.dockline.cgroups.CgroupReader;
import io.dockline.cgroups.CgroupStats.Usage;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Samples the cgroup of one running container or pod, which it opens on first use. Thread-safe. */
final class CgroupSampler {
  private final Supplier<Optional<Cgroup>> findCgroup;
  private final LongSupplier wallClock;
  private final AtomicBoolean isReopenRequested = new AtomicBoolean();

  @GuardedBy("this")
  private final CpuRateCalculator cpuRate = new CpuRateCalculator();

  @GuardedBy("this")
  private @Nullable CgroupReader reader;

  @GuardedBy("this")
  private boolean closed;

  CgroupSampler(Supplier<Optional<Cgroup>> findCgroup, LongSupplier wallClock) {
    this.findCgroup = findCgroup;
    this.wallClock = wallClock;
  }

  /** Records zero CPU time at {@code ageNanos} ago, so that the first sample has a rate. */
  synchronized void setCgroupAge(long ageNanos) {
    cpuRate.addSample(System.nanoTime() - ageNanos, 0);
  }

  /** Makes the next sample look again for files that were missing. Does not block. */
  void requestReopen() {
    isReopenRequested.set(true);
  }

  synchronized Optional<CgroupReader> getReader() {
    if (isReopenRequested.getAndSet(false) && reader != null) {
      reader.close();
      reader = null;
    }
    if (reader == null && !closed) {
      reader = findCgroup.get().map(Cgroup::openReader).orElse(null);
    }
    return Optional.ofNullable(reader);
  }

  synchronized CgroupSample takeSample() {
    Usage usage = getReader().map(CgroupReader::readUsage).orElse(CgroupSample.NO_USAGE);
    // Kubelet divides by timestamp differences, so they follow the clock even if it steps back.
    return new CgroupSample(
        wallClock.getAsLong(), usage, cpuRate.addSample(System.nanoTime(), usage.cpuNanos()));
  }

  /** Empty if there is no cgroup. */
  String getCgroupPath() {
    return getReader().map(open -> open.getCgroup().getPath()).orElse("");
  }

  List<Integer> listProcesses() {
    return getReader().map(open -> open.getCgroup().listProcesses()).orElse(List.of());
  }

  synchronized void close() {
    closed = true;
    if (reader != null) {
      reader.close();
    }
  }
}

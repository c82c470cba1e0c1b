package io.dockline.shim.stats;

import io.dockline.api.v1.MetricDescriptor;
import io.dockline.api.v1.MetricType;
import java.util.List;
import java.util.Locale;

/** The metrics, under cAdvisor's names and labels. A name that ends in "total" is a counter. */
enum ContainerMetric {
  CPU_USAGE_SECONDS_TOTAL("CPU time used.", "cpu"),
  CPU_USER_SECONDS_TOTAL("CPU time used in user mode."),
  CPU_SYSTEM_SECONDS_TOTAL("CPU time used in the kernel."),
  CPU_CFS_PERIODS_TOTAL("Quota periods in which the container ran."),
  CPU_CFS_THROTTLED_PERIODS_TOTAL("Quota periods in which it was throttled."),
  CPU_CFS_THROTTLED_SECONDS_TOTAL("Time for which it was throttled."),
  CPU_CFS_BURST_PERIODS_TOTAL("Quota periods in which it used its burst allowance."),
  CPU_CFS_BURST_SECONDS_TOTAL("CPU time used above the quota."),
  MEMORY_USAGE_BYTES("Memory in use, with all page cache."),
  MEMORY_WORKING_SET_BYTES("Memory in use, without inactive page cache."),
  MEMORY_MAX_USAGE_BYTES("Peak memory usage."),
  MEMORY_RSS("Anonymous memory in bytes."),
  MEMORY_CACHE("Page cache in bytes."),
  MEMORY_MAPPED_FILE("Mapped files in bytes."),
  MEMORY_SWAP("Swap in use in bytes."),
  MEMORY_KERNEL_USAGE("Kernel memory in bytes."),
  MEMORY_TOTAL_ACTIVE_FILE_BYTES("Active page cache."),
  MEMORY_TOTAL_INACTIVE_FILE_BYTES("Inactive page cache."),
  MEMORY_FAILCNT("Times that memory use reached the limit."),
  MEMORY_FAILURES_TOTAL("Page faults.", "failure_type", "scope"),
  OOM_EVENTS_TOTAL("Processes killed by the OOM killer."),
  PRESSURE_CPU_WAITING_SECONDS_TOTAL("Time in which some tasks waited for a CPU."),
  PRESSURE_CPU_STALLED_SECONDS_TOTAL("Time in which all tasks waited for a CPU."),
  PRESSURE_MEMORY_WAITING_SECONDS_TOTAL("Time in which some tasks waited for memory."),
  PRESSURE_MEMORY_STALLED_SECONDS_TOTAL("Time in which all tasks waited for memory."),
  PRESSURE_IO_WAITING_SECONDS_TOTAL("Time in which some tasks waited for I/O."),
  PRESSURE_IO_STALLED_SECONDS_TOTAL("Time in which all tasks waited for I/O."),
  NETWORK_RECEIVE_BYTES_TOTAL("Bytes received.", "interface"),
  NETWORK_RECEIVE_PACKETS_TOTAL("Packets received.", "interface"),
  NETWORK_RECEIVE_ERRORS_TOTAL("Receive errors.", "interface"),
  NETWORK_RECEIVE_PACKETS_DROPPED_TOTAL("Received packets dropped.", "interface"),
  NETWORK_TRANSMIT_BYTES_TOTAL("Bytes sent.", "interface"),
  NETWORK_TRANSMIT_PACKETS_TOTAL("Packets sent.", "interface"),
  NETWORK_TRANSMIT_ERRORS_TOTAL("Transmit errors.", "interface"),
  NETWORK_TRANSMIT_PACKETS_DROPPED_TOTAL("Transmitted packets dropped.", "interface"),
  FS_USAGE_BYTES("Disk space of the writable layer and the image's volumes.", "device"),
  FS_LIMIT_BYTES("Size of the disk that holds the writable layer.", "device"),
  FS_READS_BYTES_TOTAL("Bytes read from a block device.", "device"),
  FS_WRITES_BYTES_TOTAL("Bytes written to a block device.", "device"),
  FS_READS_TOTAL("Reads from a block device.", "device"),
  FS_WRITES_TOTAL("Writes to a block device.", "device"),
  FS_IO_COST_USAGE_SECONDS_TOTAL("Device time used, in the io.cost model.", "device"),
  FS_IO_COST_WAIT_SECONDS_TOTAL("Time in which I/O waited for io.cost budget.", "device"),
  FS_IO_COST_INDEBT_SECONDS_TOTAL("Time in which the io.cost budget was overdrawn.", "device"),
  FS_IO_COST_INDELAY_SECONDS_TOTAL("Time in which io.cost delayed tasks.", "device"),
  BLKIO_DEVICE_USAGE_TOTAL(
      "Bytes transferred to or from a block device.", "device", "major", "minor", "operation"),
  PROCESSES("Processes."),
  FILE_DESCRIPTORS("Open file descriptors."),
  SOCKETS("Open sockets."),
  ULIMITS_SOFT("A soft resource limit of the first process.", "ulimit"),
  THREADS("Threads."),
  THREADS_MAX("The limit on threads, or 0 for none."),
  SPEC_CPU_SHARES("CPU shares."),
  SPEC_CPU_QUOTA("CPU time allowed in each period, in microseconds."),
  SPEC_CPU_PERIOD("The quota's period in microseconds."),
  SPEC_MEMORY_LIMIT_BYTES("The memory limit, or 0 for none."),
  SPEC_MEMORY_SWAP_LIMIT_BYTES("The swap limit, or 0 for none. On cgroup v1 it includes memory."),
  SPEC_MEMORY_RESERVATION_LIMIT_BYTES("Memory that is protected from reclaim, or 0 for none."),
  START_TIME_SECONDS("Start time, in seconds since the epoch."),
  LAST_SEEN("Time of the last sample, in seconds since the epoch.");

  static final long NANOS_PER_SECOND = 1_000_000_000;

  /** The labels of every series, which precede its own labels. */
  static final List<String> COMMON_LABELS =
      List.of("container", "id", "image", "name", "namespace", "pod");

  private final String metricName = "container_" + name().toLowerCase(Locale.ROOT);
  private final boolean isDuration = metricName.endsWith("_seconds_total");
  private final String help;

  @SuppressWarnings("ImmutableEnumChecker") // List.of is immutable.
  private final List<String> labels;

  ContainerMetric(String help, String... labels) {
    this.help = help;
    this.labels = List.of(labels);
  }

  String getMetricName() {
    return metricName;
  }

  String getHelp() {
    return help;
  }

  /** The metric's own labels. */
  List<String> getLabels() {
    return labels;
  }

  /** Whether the metric is measured in nanoseconds and exposed in seconds. */
  boolean isDuration() {
    return isDuration;
  }

  MetricType getType() {
    return metricName.endsWith("_total") || this == MEMORY_FAILCNT
        ? MetricType.COUNTER
        : MetricType.GAUGE;
  }

  MetricDescriptor toDescriptor() {
    return MetricDescriptor.newBuilder()
        .setName(metricName)
        .setHelp(help)
        .addAllLabelKeys(COMMON_LABELS)
        .addAllLabelKeys(labels)
        .build();
  }
}

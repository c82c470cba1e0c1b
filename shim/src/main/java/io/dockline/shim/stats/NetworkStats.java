package io.dockline.shim.stats;

import io.dockline.api.v1.NetworkInterfaceUsage;
import io.dockline.api.v1.NetworkUsage;
import io.dockline.shim.linux.InterfaceCounters;
import io.dockline.shim.state.Sandbox;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.StringTokenizer;

/** The counters of a pod's network interfaces, without the loopback. */
record NetworkStats(List<InterfaceStats> interfaces) {
  private static final NetworkStats EMPTY = new NetworkStats(List.of());
  private static final String DEFAULT_INTERFACE = "eth0";
  private static final int HEADER_LINES = 2;
  private static final int COLUMNS_PER_DIRECTION = 8;

  record InterfaceStats(String name, Counters received, Counters transmitted) {}

  record Counters(long bytes, long packets, long errors, long dropped) {}

  /**
   * Returns the stats in the order of {@code sandboxes}. A host-network pod has no interfaces,
   * since its traffic is not separable from the node's.
   */
  static List<NetworkStats> readAll(List<Sandbox> sandboxes) {
    List<Optional<Path>> namespaces =
        sandboxes.stream().map(Sandbox::findNetworkNamespace).toList();
    try {
      Map<Path, String> contents =
          InterfaceCounters.readAll(namespaces.stream().flatMap(Optional::stream).toList());
      return namespaces.stream()
          .map(namespace -> namespace.map(contents::get).map(NetworkStats::parse).orElse(EMPTY))
          .toList();
    } catch (IOException _) {
      return Collections.nCopies(sandboxes.size(), EMPTY);
    }
  }

  static NetworkStats parse(String netDev) {
    List<InterfaceStats> interfaces = new ArrayList<>();
    for (String line : netDev.lines().skip(HEADER_LINES).toList()) {
      StringTokenizer tokens = new StringTokenizer(line, " :");
      InterfaceStats stats =
          new InterfaceStats(tokens.nextToken(), parseCounters(tokens), parseCounters(tokens));
      if (!stats.name.equals("lo")) {
        interfaces.add(stats);
      }
    }
    return new NetworkStats(interfaces);
  }

  private static Counters parseCounters(StringTokenizer tokens) {
    long[] columns = new long[COLUMNS_PER_DIRECTION];
    for (int i = 0; i < columns.length; i++) {
      columns[i] = Long.parseUnsignedLong(tokens.nextToken());
    }
    return new Counters(columns[0], columns[1], columns[2], columns[3]);
  }

  Optional<NetworkUsage> toCri(long timestamp) {
    if (interfaces.isEmpty()) {
      return Optional.empty();
    }
    InterfaceStats defaultInterface =
        interfaces.stream()
            .filter(stats -> stats.name.equals(DEFAULT_INTERFACE))
            .findAny()
            .orElse(interfaces.getFirst());
    NetworkUsage.Builder usage =
        NetworkUsage.newBuilder()
            .setTimestamp(timestamp)
            .setDefaultInterface(toCri(defaultInterface));
    // Kubelet copies this list to its summary, whose readers expect the default interface in it
    // too.
    interfaces.forEach(stats -> usage.addInterfaces(toCri(stats)));
    return Optional.of(usage.build());
  }

  private static NetworkInterfaceUsage toCri(InterfaceStats stats) {
    return NetworkInterfaceUsage.newBuilder()
        .setName(stats.name)
        .setRxBytes(CgroupSample.toUInt64(stats.received.bytes))
        .setRxErrors(CgroupSample.toUInt64(stats.received.errors))
        .setTxBytes(CgroupSample.toUInt64(stats.transmitted.bytes))
        .setTxErrors(CgroupSample.toUInt64(stats.transmitted.errors))
        .build();
  }
}

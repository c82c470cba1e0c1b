package io.dockline.shim.linux;

import java.io.IOException;
import java.util.BitSet;
import java.util.List;

/** The properties of systemd's units, which it writes to their cgroups. Thread-safe. */
public interface SystemdManager {
  /** A property of a unit, named as in org.freedesktop.systemd1(5). */
  sealed interface Property {
    String name();
  }

  /** An unsigned 64-bit property, in which -1 is infinity. */
  record Amount(String name, long value) implements Property {}

  /** A set of CPUs or memory nodes. */
  record Mask(String name, BitSet bits) implements Property {}

  /** The host's systemd. Nothing is loaded or connected until the first call. */
  SystemdManager HOST = new SystemdBusClient();

  /** Returns the major version, such as 257. */
  int getVersion() throws IOException;

  /** Returns the {@code OOMPolicy} of {@code scope}. Requires version 253. */
  String getOomPolicy(String scope) throws IOException;

  /**
   * Sets all of {@code properties} or none, until {@code unit} stops. Before it responds, systemd
   * rewrites every cgroup file that it manages for the unit.
   */
  void setProperties(String unit, List<Property> properties) throws IOException;
}

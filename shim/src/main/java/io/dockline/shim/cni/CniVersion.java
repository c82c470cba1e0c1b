package io.dockline.shim.cni;

/** The supported versions of the CNI specification, oldest first. */
enum CniVersion {
  V0_1_0,
  V0_2_0,
  /** Results have {@code ips} instead of {@code ip4} and {@code ip6}. */
  V0_3_0,
  V0_3_1,
  /** DEL receives {@code prevResult}. */
  V0_4_0,
  /** Entries of {@code ips} no longer have a {@code version}. */
  V1_0_0,
  /** Adds STATUS and GC. */
  V1_1_0;

  boolean isAtLeast(CniVersion other) {
    return compareTo(other) >= 0;
  }

  /** Returns the value of {@code cniVersion}, such as {@code 1.1.0}. */
  @Override
  public String toString() {
    return name().substring(1).replace('_', '.');
  }
}

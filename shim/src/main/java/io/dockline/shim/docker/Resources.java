package io.dockline.shim.docker;

/** Docker's limits on a container. Zero and empty mean unset at create, and unchanged at update. */
public record Resources(
    long cpuShares,
    long cpuPeriod,
    long cpuQuota,
    long memory,
    long memorySwap,
    String cpusetCpus,
    String cpusetMems) {

  public static final Resources NONE = new Resources(0, 0, 0, 0, 0, "", "");
}

package io.dockline.shim.cni;

import java.nio.file.Path;
import java.time.Duration;
import java.util.List;

/**
 * The values of the CNI flags.
 *
 * @param enabled false to connect pods to Docker's default bridge instead
 * @param podCidr comma-separated pod CIDRs that apply until kubelet sends its own; may be empty
 * @param timeout the limit for one ADD or DEL of the whole plugin chain
 */
public record CniSettings(
    boolean enabled,
    Path confDir,
    List<Path> binDirs,
    Path cacheDir,
    String podCidr,
    Duration timeout) {}

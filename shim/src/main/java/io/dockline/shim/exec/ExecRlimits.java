package io.dockline.shim.exec;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.google.common.primitives.UnsignedLong;
import com.google.common.primitives.UnsignedLongs;
import io.dockline.shim.linux.Rlimit;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * Gives an exec the resource limits of its container. A container inherits the limits that its spec
 * omits from its shim, while an exec would inherit the server's. Each map has the current limits of
 * one process, by name.
 *
 * @param canRaise whether a child of the server may get a hard limit above the server's
 */
record ExecRlimits(
    Map<String, Rlimit> server,
    Map<String, Rlimit> shim,
    Map<String, Rlimit> firstProcess,
    boolean canRaise) {
  private static final String NOFILE = "RLIMIT_NOFILE";

  /** The kernel's default. A first process that went below it does not restrict its probes. */
  private static final long MIN_SOFT_NOFILE = 1024;

  /** Completes the {@code rlimits} of the container's OCI {@code process}. */
  void applyTo(ObjectNode process) {
    Map<String, Rlimit> limits = getInheritedLimits();
    for (JsonNode limit : process.path("rlimits")) {
      limits.put(
          limit.path("type").asText(),
          new Rlimit(limit.path("soft").longValue(), limit.path("hard").longValue()));
    }
    ArrayNode rlimits = process.putArray("rlimits");
    limits.forEach((name, limit) -> addLimit(rlimits, name, limit));
  }

  /** Returns the limits from the shim that an exec would not get by itself. */
  private Map<String, Rlimit> getInheritedLimits() {
    Map<String, Rlimit> limits = new LinkedHashMap<>(shim);
    limits.entrySet().removeAll(server.entrySet());
    Rlimit shimFiles = shim.get(NOFILE);
    if (shimFiles != null) {
      // Go raises the shim's soft limit, and restores it only for children, where it can be read:
      // https://github.com/golang/go/issues/46279
      long soft = firstProcess.getOrDefault(NOFILE, shimFiles).soft();
      limits.put(NOFILE, new Rlimit(UnsignedLongs.max(soft, MIN_SOFT_NOFILE), shimFiles.hard()));
    }
    return limits;
  }

  private void addLimit(ArrayNode rlimits, String name, Rlimit limit) {
    long hard =
        canRaise
            ? limit.hard()
            : UnsignedLongs.min(limit.hard(), server.getOrDefault(name, limit).hard());
    long soft = UnsignedLongs.min(limit.soft(), hard);
    rlimits
        .addObject()
        .put("type", name)
        .put("soft", UnsignedLong.fromLongBits(soft).bigIntegerValue())
        .put("hard", UnsignedLong.fromLongBits(hard).bigIntegerValue());
  }
}

package io.dockline.shim.util;

import java.util.function.LongSupplier;

/** Receives the server's own metrics. Every label value comes from a small fixed set. */
public interface Telemetry {
  /** Discards everything, for a server whose metrics are off. */
  Telemetry NONE = new Telemetry() {};

  default void recordRpc(String method, String code, long nanos) {}

  default void recordDockerRequest(String operation, long nanos) {}

  default void recordCniCall(String command, long nanos) {}

  /** Registers the source of the number of open exec, attach and port-forward sessions. */
  default void registerOpenStreamCount(LongSupplier count) {}

  /** Docker dropped log lines before they were copied. */
  default void recordLogGap() {}

  /** A resync found a change for which no Docker event had arrived. */
  default void recordResyncChange(String change) {}
}

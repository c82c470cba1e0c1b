package io.dockline.shim.stats;

import java.io.IOException;
import java.io.OutputStream;

/** The result of one read of the container metrics, which several clients may write at once. */
public interface MetricsPage {
  /** Writes Prometheus's text format in many small pieces, so {@code out} should be buffered. */
  void writeText(OutputStream out) throws IOException;
}

/** The server's own Prometheus metrics. */
@NullMarked
package io.dockline.shim.metrics;

import org.jspecify.annotations.NullMarked;

/** Copies each container's output from Docker's log to a CRI log file, every line exactly once. */
@NullMarked
package io.dockline.shim.logs;

import org.jspecify.annotations.NullMarked;

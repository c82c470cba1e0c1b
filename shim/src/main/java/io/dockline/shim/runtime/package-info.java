/** The RPCs about the runtime itself: its version, status and configuration. */
@NullMarked
package io.dockline.shim.runtime;

import org.jspecify.annotations.NullMarked;

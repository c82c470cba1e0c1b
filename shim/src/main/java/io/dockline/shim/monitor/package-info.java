/** Background work that keeps the store consistent with Docker and the kernel. */
@NullMarked
package io.dockline.shim.monitor;

import org.jspecify.annotations.NullMarked;

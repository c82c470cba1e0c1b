/** Resource limits of containers, and the cgroup of the runtime's own processes. */
@NullMarked
package io.dockline.shim.resources;

import org.jspecify.annotations.NullMarked;

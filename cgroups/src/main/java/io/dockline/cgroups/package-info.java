/** Finds, reads and writes cgroups on v1, hybrid and v2. Start at {@link Cgroups}. */
@NullMarked
package io.dockline.cgroups;

import org.jspecify.annotations.NullMarked;

/** The checks of {@code dockline doctor}, which reports each problem of the node with its fix. */
@NullMarked
package io.dockline.shim.doctor;

import org.jspecify.annotations.NullMarked;

/** The lifecycle of containers, and keeping their state true to Docker's. */
@NullMarked
package io.dockline.shim.container;

import org.jspecify.annotations.NullMarked;

/** The lifecycle of pod sandboxes. */
@NullMarked
package io.dockline.shim.sandbox;

import org.jspecify.annotations.NullMarked;

/** Persistent state: the state directory and the identity label on Docker containers. */
@NullMarked
package io.dockline.shim.persistence;

import org.jspecify.annotations.NullMarked;

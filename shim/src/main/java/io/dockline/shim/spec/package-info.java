/** Translates between CRI messages and Docker requests, without I/O. */
@NullMarked
package io.dockline.shim.spec;

import org.jspecify.annotations.NullMarked;

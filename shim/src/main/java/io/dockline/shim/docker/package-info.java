/** The adapter for Docker Engine's API. */
@NullMarked
package io.dockline.shim.docker;

import org.jspecify.annotations.NullMarked;

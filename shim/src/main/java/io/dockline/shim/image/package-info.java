/** The image service: references, pulls, removals, pinning, and the cache that serves reads. */
@NullMarked
package io.dockline.shim.image;

import org.jspecify.annotations.NullMarked;

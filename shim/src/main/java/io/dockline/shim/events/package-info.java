/** GetContainerEvents: the stream of lifecycle events. */
@NullMarked
package io.dockline.shim.events;

import org.jspecify.annotations.NullMarked;

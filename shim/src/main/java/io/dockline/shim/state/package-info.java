/** The state of sandboxes and containers: snapshots, pure state machines, and the store. */
@NullMarked
package io.dockline.shim.state;

import org.jspecify.annotations.NullMarked;

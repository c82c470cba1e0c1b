/** The CNI client: attaches sandboxes to the pod network, and detaches them. */
@NullMarked
package io.dockline.shim.cni;

import org.jspecify.annotations.NullMarked;

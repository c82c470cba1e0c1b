/** What the sandbox and container services share: locks, status updates, discovery and logs. */
@NullMarked
package io.dockline.shim.lifecycle;

import org.jspecify.annotations.NullMarked;

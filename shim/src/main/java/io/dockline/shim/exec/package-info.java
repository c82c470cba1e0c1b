/** The ExecSync, Exec, Attach and PortForward RPCs, and the relays behind the streaming server. */
@NullMarked
package io.dockline.shim.exec;

import org.jspecify.annotations.NullMarked;

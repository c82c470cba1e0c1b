/** The OCI runtime wrapper: its script, its channel to the server, and the edit of a bundle. */
@NullMarked
package io.dockline.shim.oci;

import org.jspecify.annotations.NullMarked;

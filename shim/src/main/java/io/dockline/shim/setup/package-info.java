/** {@code dockline setup}: registers the OCI runtime wrapper in dockerd's config file. */
@NullMarked
package io.dockline.shim.setup;

import org.jspecify.annotations.NullMarked;

/** System calls and procfs. All native code is called from this package. */
@NullMarked
package io.dockline.shim.linux;

import org.jspecify.annotations.NullMarked;

/** Command-line flags and their parsers. */
@NullMarked
package io.dockline.shim.config;

import org.jspecify.annotations.NullMarked;

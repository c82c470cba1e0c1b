/** The entry point, the subcommands and the dependency wiring. */
@NullMarked
package io.dockline.shim.app;

import org.jspecify.annotations.NullMarked;

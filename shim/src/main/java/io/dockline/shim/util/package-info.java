/** Errors, locks, deadlines, executors and other utilities that know nothing of CRI or Docker. */
@NullMarked
package io.dockline.shim.util;

import org.jspecify.annotations.NullMarked;

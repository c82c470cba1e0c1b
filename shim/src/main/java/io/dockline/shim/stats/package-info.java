/** The resource usage of pods, containers and images: stats, metrics and disk usage. */
@NullMarked
package io.dockline.shim.stats;

import org.jspecify.annotations.NullMarked;

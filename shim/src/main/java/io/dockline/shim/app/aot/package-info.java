/** The training run from which {@code hack/build} records the JVM's AOT cache. */
@NullMarked
package io.dockline.shim.app.aot;

import org.jspecify.annotations.NullMarked;

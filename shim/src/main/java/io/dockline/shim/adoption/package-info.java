/** Adoption of cri-dockerd's pods. Only this package depends on cri-dockerd's formats. */
@NullMarked
package io.dockline.shim.adoption;

import org.jspecify.annotations.NullMarked;

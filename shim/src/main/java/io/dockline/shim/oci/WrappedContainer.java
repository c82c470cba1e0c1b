package io.dockline.shim.oci;

import io.dockline.api.v1.ContainerConfig;
import io.dockline.shim.persistence.format.SandboxRecord;

/**
 * A Docker container that starts behind the wrapper.
 *
 * @param config the stored config, which is empty for a sandbox's pause container
 */
public record WrappedContainer(
    String id, ContainerConfig config, String sandboxId, SandboxRecord sandbox) {}

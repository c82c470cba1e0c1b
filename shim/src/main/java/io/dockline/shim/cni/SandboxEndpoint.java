package io.dockline.shim.cni;

import io.dockline.api.v1.PodSandboxConfig;

/**
 * The properties of a sandbox that are passed to CNI plugins.
 *
 * @param netns the path of its network namespace, or empty if that no longer exists
 */
public record SandboxEndpoint(
    String sandboxId, PodSandboxConfig config, String cgroupParent, String netns) {}

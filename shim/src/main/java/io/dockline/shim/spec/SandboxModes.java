package io.dockline.shim.spec;

import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.persistence.format.SandboxRecord.Mode;
import io.dockline.shim.util.CriException;
import java.util.Optional;

/**
 * Selects the mode of a new sandbox.
 *
 * @param dropPauseContainer the value of {@code --drop-pause-container}
 * @param usesDockerBridge whether Docker, and not CNI, connects the pods
 */
public record SandboxModes(boolean dropPauseContainer, boolean usesDockerBridge) {
  /**
   * Returns why a pod of {@code handler} cannot use the OCI runtime wrapper, or empty if it can.
   */
  public Optional<String> findWrapperProblem(EngineInfo engine, String handler) {
    if (!dropPauseContainer) {
      return Optional.of("dockline runs with --drop-pause-container=false");
    }
    if (usesDockerBridge) {
      return Optional.of("pods use Docker's bridge, since --network-plugin is empty");
    }
    if (!RuntimeHandlers.isWrapperRegistered(engine)) {
      return Optional.of(
          "Docker has no runtime named " + RuntimeHandlers.WRAPPER + "; run dockline setup");
    }
    return RuntimeHandlers.hasBinary(engine, handler)
        ? Optional.empty()
        : Optional.of("Docker's runtime has a runtimeType, and no path for the wrapper to run");
  }

  /** Returns why a pod of {@code handler} cannot have a user namespace, or empty if it can. */
  public Optional<String> findUserNamespaceProblem(EngineInfo engine, String handler) {
    return findWrapperProblem(engine, handler)
        .or(() -> RuntimeHandlers.findIdMappingProblem(engine, handler));
  }

  /** Rejects a user namespace that the selected mode cannot provide. */
  public Mode selectMode(EngineInfo engine, String handler, PodSandboxConfig config) {
    if (UserNamespaces.find(config).isPresent()) {
      Optional<String> problem = findUserNamespaceProblem(engine, handler);
      if (problem.isPresent()) {
        throw CriException.invalidArgument(
            UserNamespaces.FIELD, "user namespaces are unavailable: " + problem.get());
      }
    }
    if (findWrapperProblem(engine, handler).isPresent()) {
      return Mode.PAUSE;
    }
    NamespaceMode pid = config.getLinux().getSecurityContext().getNamespaceOptions().getPid();
    return pid == NamespaceMode.POD ? Mode.PINNED_WITH_INIT : Mode.PINNED;
  }
}

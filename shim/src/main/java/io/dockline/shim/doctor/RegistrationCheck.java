package io.dockline.shim.doctor;

import static io.dockline.shim.spec.RuntimeHandlers.WRAPPER;

import io.dockline.shim.setup.DockerdProcess;
import io.dockline.shim.setup.EngineSettings;
import io.dockline.shim.setup.SetupFiles;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;

/**
 * Checks that what {@code dockline setup} configured is in force, and survives Docker's restart.
 */
record RegistrationCheck(EngineSettings engine, Optional<DockerdProcess> dockerd) {

  /** {@code isWrapperRequired} is false if the server's flags select pause containers. */
  List<Finding> checkWrapper(boolean isWrapperRequired) throws IOException {
    Path wrapper = engine.findWrapperPath().map(Path::of).orElse(null);
    if (wrapper == null) {
      String message = "Docker has no runtime named " + WRAPPER;
      return List.of(
          isWrapperRequired
              ? Finding.warning(
                  message
                      + ", so pods start more slowly, use more memory, and lack user namespaces",
                  describeSetup())
              : Finding.ok(message + ", which the server's flags do not use"));
    }
    if (dockerd.isEmpty()) {
      return List.of(DockerChecks.NO_DOCKERD);
    }
    try {
      dockerd.get().runCommand(wrapper + " --version", List.of(wrapper.toString(), "--version"));
    } catch (IOException e) {
      return List.of(
          Finding.problem(
              "Docker cannot run the runtime " + WRAPPER + ": " + e.getMessage(), describeSetup()));
    }
    Optional<Finding> configFinding = checkConfigFile(dockerd.get());
    if (configFinding.isPresent()) {
      return List.of(configFinding.get());
    }
    return List.of(
        SetupFiles.isWrapperCurrent(wrapper)
            ? Finding.ok("Docker's runtime " + WRAPPER + " is " + wrapper)
            : Finding.warning(
                wrapper + " differs from this release's in its content, owner or mode",
                describeSetup()));
  }

  /** Configuration management, or another installer, may have replaced the file. */
  private Optional<Finding> checkConfigFile(DockerdProcess process) throws IOException {
    try {
      if (process.readConfig().findRuntime(WRAPPER).isPresent()
          || process.listFlagRuntimes().contains(WRAPPER)) {
        return Optional.empty();
      }
    } catch (CriException | IOException e) {
      return Optional.of(
          Finding.warning(
              "cannot read " + process.getConfigFile() + ": " + e.getMessage(),
              "correct the file before Docker restarts"));
    }
    return Optional.of(
        Finding.problem(
            "%s no longer has the runtime %s, so Docker loses it at its next restart"
                .formatted(process.getConfigFile(), WRAPPER),
            describeSetup() + ", and add the runtime to whatever generates that file"));
  }

  Finding checkLiveRestore() throws IOException {
    if (engine.liveRestoreEnabled()) {
      return Finding.ok("containers keep running while Docker restarts");
    }
    return Finding.warning(
        "live restore is off, so a restart or upgrade of Docker stops every container",
        engine.isSwarmMember()
            ? "swarm mode excludes it: drain the node before Docker restarts"
            : "remove any \"live-restore\": false from daemon.json, and " + describeSetup());
  }

  private String describeSetup() throws IOException {
    Path file =
        dockerd.isPresent() ? dockerd.get().getConfigFile() : DockerdProcess.DEFAULT_CONFIG_FILE;
    return file.equals(DockerdProcess.DEFAULT_CONFIG_FILE)
        ? "run `dockline setup`"
        : "run `dockline setup --docker-config-file=" + file + "`";
  }
}

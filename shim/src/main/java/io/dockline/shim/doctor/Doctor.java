package io.dockline.shim.doctor;

import io.dockline.shim.config.Options;
import io.dockline.shim.doctor.Finding.Status;
import io.dockline.shim.spec.SandboxModes;
import io.dockline.shim.util.CriException;
import io.grpc.StatusRuntimeException;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/** Runs every check in order. A flag that was not given has the running server's value. */
public final class Doctor {
  static final Path POD_LOG_DIRECTORY = Path.of("/var/log/pods");

  private interface Check {
    List<Finding> run() throws IOException;
  }

  private final Report report = new Report();
  private final Path socket;
  private final ServerClient server;
  private final Options options;
  private final DockerChecks docker;

  private Doctor(Options commandLine) {
    socket = commandLine.getCriSocket().orElse(Options.DEFAULT_SOCKET);
    server = new ServerClient(socket);
    options = commandLine.withDefaults(server.getFlags());
    docker = new DockerChecks(options);
  }

  /** Changes nothing on the node, except that {@code withPod} runs and removes one pod. */
  public static Report runChecks(Options commandLine, boolean withPod) {
    Doctor doctor = new Doctor(commandLine);
    doctor.checkNode();
    if (withPod) {
      doctor.runCheck("pod", doctor::runTrialPod);
    }
    return doctor.report;
  }

  private void checkNode() {
    NetworkChecks network = new NetworkChecks(options.getCniSettings());
    runCheck("server", () -> List.of(server.getConnectionFinding()));
    runCheck("socket", () -> HostChecks.checkSocket(socket));
    runCheck(
        "docker", () -> applyServerCondition("RuntimeReady", List.of(docker.checkConnection())));
    runCheck("docker-config", requireDocker(docker::checkDaemonConfig));
    runCheck("oci-runtime", requireDocker(() -> List.of(docker.checkOciRuntime())));
    runCheck(
        "registration",
        requireDocker(() -> docker.createRegistrationCheck().checkWrapper(isWrapperRequired())));
    runCheck("sandbox-mode", () -> List.of(server.describeSandboxMode()));
    runCheck(
        "live-restore",
        requireDocker(() -> List.of(docker.createRegistrationCheck().checkLiveRestore())));
    runCheck("nofile", requireDocker(() -> List.of(docker.checkFileLimit())));
    runCheck("log-shippers", requireDocker(docker::checkLogShippers));
    runCheck("cgroups", () -> HostChecks.checkCgroups(Path.of("/"), docker.getEngineInfo()));
    runCheck("kubelet", () -> KubeletCheck.run(socket, docker.getEngineInfo()));
    runCheck("cni", () -> applyServerCondition("NetworkReady", network.checkConfig()));
    runCheck("addresses", requireDocker(() -> network.checkAddresses(this::listSandboxIds)));
    runCheck("teardowns", this::checkTeardowns);
    runCheck("sandbox-image", requireDocker(() -> List.of(docker.checkSandboxImage())));
    runCheck(
        "sandbox-image", () -> KubeadmImageCheck.run(options.getSandboxImage()).stream().toList());
    runCheck("disk", () -> HostChecks.checkDisks(listDataDirectories()));
  }

  private boolean isWrapperRequired() {
    SandboxModes modes = options.getSandboxModes();
    return modes.dropPauseContainer() && !modes.usesDockerBridge();
  }

  /** Does not ask the server, which may be down, and omits a sandbox during its CNI ADD. */
  private Set<String> listSandboxIds() {
    Set<String> ids = new HashSet<>(docker.listPossibleSandboxIds());
    String[] storedIds = getSandboxesDirectory().toFile().list();
    if (storedIds != null) {
      ids.addAll(List.of(storedIds));
    }
    return ids;
  }

  private List<Finding> checkTeardowns() throws IOException {
    return server.isConnected() && docker.getEngineInfo().isPresent()
        ? TeardownCheck.run(server, getSandboxesDirectory())
        : List.of(Finding.skipped("this check needs the server and Docker"));
  }

  private Path getSandboxesDirectory() {
    return options.getStateDirectory().resolve("sandboxes");
  }

  private List<Finding> runTrialPod() {
    if (!server.isConnected() || docker.getEngineInfo().isEmpty()) {
      return List.of(Finding.skipped("this check needs the server and Docker"));
    }
    // The pod's container runs this image, which a sandbox with no pause container does not pull.
    docker.ensureSandboxImage();
    TrialPod pod =
        new TrialPod(server, options.getSandboxImage(), KubeletFinder.findProcess().isPresent());
    List<Finding> findings = pod.run();
    report.addSteps(pod.getSteps());
    return findings;
  }

  private List<Path> listDataDirectories() {
    List<Path> directories =
        new ArrayList<>(List.of(options.getStateDirectory(), POD_LOG_DIRECTORY));
    docker.getEngineInfo().ifPresent(info -> directories.addFirst(Path.of(info.dockerRootDir())));
    if (server.isConnected()) {
      directories.addAll(server.listImageFilesystems());
    }
    return directories;
  }

  /**
   * Replaces {@code findings} that contain no problem if the server reports {@code conditionType}
   * as false. The server may have other mounts or permissions than doctor.
   */
  private List<Finding> applyServerCondition(String conditionType, List<Finding> findings) {
    Optional<Finding> serverProblem = server.checkCondition(conditionType);
    return findings.stream().anyMatch(finding -> finding.status() == Status.PROBLEM)
        ? findings
        : serverProblem.map(List::of).orElse(findings);
  }

  private Check requireDocker(Check check) {
    return docker.getEngineInfo().isPresent()
        ? check
        : () -> List.of(Finding.skipped("this check needs Docker"));
  }

  private void runCheck(String name, Check check) {
    try {
      report.addFindings(name, check.run());
    } catch (IOException e) {
      report.addFindings(
          name, describeFailure(CriException.fromIoException("the check failed", e)));
    } catch (CriException e) {
      report.addFindings(name, describeFailure(e.withContext("the check failed")));
    } catch (StatusRuntimeException e) {
      report.addFindings(
          name,
          describeFailure(
              new CriException(
                  CriException.Code.UNAVAILABLE, "the check failed: " + e.getMessage())));
    }
  }

  private static List<Finding> describeFailure(CriException failure) {
    return List.of(Finding.problem(failure.getMessage(), "fix the cause, and run doctor again"));
  }
}

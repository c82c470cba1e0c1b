package io.dockline.shim.doctor;

import io.dockline.shim.config.Options;
import io.dockline.shim.docker.DockerClient;
import io.dockline.shim.docker.DockerEngine;
import io.dockline.shim.docker.DockerRequest;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.image.ImageInfo;
import io.dockline.shim.image.ImageService;
import io.dockline.shim.setup.DockerdProcess;
import io.dockline.shim.setup.EngineSettings;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.Telemetry;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Checks that connect to Docker directly, since the server may be down. */
final class DockerChecks {
  /** Longer than Docker's 15 s registry timeout, so that Docker's error is reported. */
  private static final Duration TIMEOUT = Duration.ofSeconds(40);

  static final Finding NO_DOCKERD =
      Finding.skipped("no dockerd process of this host listens on Docker's socket");

  record ListedContainer(
      String id,
      List<String> names,
      String state,
      Map<String, String> labels,
      List<Mount> mounts) {}

  record Mount(String source) {}

  private final Options options;
  private final DockerClient client;
  private final DockerEngine engine;
  private Optional<EngineInfo> info = Optional.empty();

  DockerChecks(Options options) {
    this.options = options;
    client = new DockerClient(options.getDockerSocket(), TIMEOUT, Telemetry.NONE);
    engine = new DockerEngine(client);
  }

  Finding checkConnection() {
    try {
      EngineInfo engineInfo = engine.refresh();
      info = Optional.of(engineInfo);
      return Finding.ok(
          "Docker %s at %s, API 1.%d, storage %s, cgroup driver %s"
              .formatted(
                  engineInfo.serverVersion(),
                  client.getSocket(),
                  client.getApiVersion(),
                  engineInfo.driver(),
                  engineInfo.cgroupDriver()));
    } catch (CriException e) {
      return Finding.problem(
          e.getMessage(),
          e.getCause() instanceof DockerClient.UnsupportedApiVersionException
              ? "upgrade Docker Engine"
              : "start it with `systemctl restart docker`, or name its socket in --docker-endpoint");
    }
  }

  /** Returns the response that {@link #checkConnection} received, if it succeeded. */
  Optional<EngineInfo> getEngineInfo() {
    return info;
  }

  /** Reports the dockerd options that pods cannot follow. Call it after Docker was reached. */
  List<Finding> checkDaemonConfig() {
    return DaemonConfigCheck.run(info.orElseThrow());
  }

  Finding checkSandboxImage() {
    String name = options.getSandboxImage();
    try {
      return Finding.ok(
          createImageService().probeSandboxImage()
              ? name + " is present"
              : name + " is in its registry, and the first pause container will pull it");
    } catch (CriException e) {
      return Finding.problem(
          name + " is missing, and cannot be pulled: " + e.getMessage(),
          "import it with `docker load`, log in with `docker login`, or name another in"
              + " --pod-infra-container-image");
    }
  }

  /** Pulls with the node's credentials, as the server does for a pause container. */
  void ensureSandboxImage() {
    ImageInfo _ = createImageService().ensureSandboxImage();
  }

  private ImageService createImageService() {
    return new ImageService(client, engine, options.getImageSettings());
  }

  RegistrationCheck createRegistrationCheck() throws IOException {
    return new RegistrationCheck(EngineSettings.read(client), findDockerd());
  }

  Finding checkOciRuntime() throws IOException {
    Optional<DockerdProcess> dockerd = findDockerd();
    boolean isDisabled = dockerd.filter(DockerChecks::disablesTimeNamespaces).isPresent();
    return OciRuntimeCheck.run(
        info.orElseThrow(), !isDisabled && Files.exists(Path.of("/proc/self/ns/time")));
  }

  private static boolean disablesTimeNamespaces(DockerdProcess dockerd) {
    return dockerd.getFlagValues("--feature").contains("time-namespaces=false")
        || dockerd
            .findConfigValue("features")
            .filter(features -> !features.path("time-namespaces").asBoolean(true))
            .isPresent();
  }

  Finding checkFileLimit() throws IOException {
    return findDockerd().map(FileLimitCheck::run).orElse(NO_DOCKERD);
  }

  List<Finding> checkLogShippers() {
    return LogShipperCheck.run(Path.of(info.orElseThrow().dockerRootDir()), listContainers());
  }

  /** Returns each container's ID, and that of its sandbox, which may have no container itself. */
  Set<String> listPossibleSandboxIds() {
    return listContainers().stream()
        .flatMap(
            container ->
                Stream.of(
                    container.id(),
                    container.labels().getOrDefault("io.kubernetes.sandbox.id", container.id())))
        .collect(Collectors.toSet());
  }

  private List<ListedContainer> listContainers() {
    DockerRequest request =
        DockerRequest.get("list", "/containers/json").addQueryParameter("all", true);
    return List.of(client.readJson(request, ListedContainer[].class));
  }

  private Optional<DockerdProcess> findDockerd() throws IOException {
    return DockerdProcess.find(client.getSocket());
  }
}

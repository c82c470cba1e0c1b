package io.dockline.shim.spec;

import io.dockline.api.v1.RuntimeHandler;
import io.dockline.api.v1.RuntimeHandlerFeatures;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.docker.EngineInfo.OciRuntime;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.Text;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Docker's runtimes as CRI runtime handlers. The empty name is Docker's default runtime. */
public final class RuntimeHandlers {
  /** The name under which {@code dockline setup} registers the OCI runtime wrapper with Docker. */
  public static final String WRAPPER = "dockline";

  private static final String FEATURES_KEY = "org.opencontainers.runtime-spec.features";
  private static final Pattern ID_MAPPING_FEATURE =
      Pattern.compile("\"idmap\":\\s*\\{\\s*\"enabled\":\\s*true");
  private static final Pattern SANDBOXED_RUNTIME = Pattern.compile("(?i)runsc|gvisor|kata");
  private static final Pattern KERNEL_VERSION = Pattern.compile("(\\d{1,4})\\.(\\d{1,4})");

  private RuntimeHandlers() {}

  public static List<RuntimeHandler> listHandlers(EngineInfo engine, SandboxModes modes) {
    return Stream.concat(Stream.of(""), engine.runtimes().keySet().stream().sorted())
        .filter(name -> !name.equals(WRAPPER) && isRuncCompatible(engine, name))
        .map(
            name ->
                RuntimeHandler.newBuilder()
                    .setName(name)
                    .setFeatures(
                        RuntimeHandlerFeatures.newBuilder()
                            .setRecursiveReadOnlyMounts(hasRecursiveReadOnly(engine, name))
                            .setUserNamespaces(
                                modes.findUserNamespaceProblem(engine, name).isEmpty()))
                    .build())
        .toList();
  }

  /** Rejects a handler that {@link #listHandlers} omits. */
  public static void validateHandler(EngineInfo engine, String handler) {
    String name = getRuntimeName(engine, handler);
    if (name.equals(WRAPPER)) {
      throw CriException.invalidArgument(
          "runtime_handler",
          Text.quote(name)
              + " is dockline's wrapper; the handler and Docker's default-runtime must name a real runtime");
    }
    if (!engine.runtimes().containsKey(name)) {
      throw CriException.invalidArgument(
          "runtime_handler", Text.quote(name) + " is not one of Docker's runtimes");
    }
    if (!isRuncCompatible(engine, handler)) {
      throw CriException.invalidArgument(
          "runtime_handler",
          Text.quote(name)
              + " is not runc-compatible: Docker cannot run a pod in one gVisor or VM sandbox");
    }
  }

  public static boolean isWrapperRegistered(EngineInfo engine) {
    return engine.runtimes().containsKey(WRAPPER);
  }

  /** Returns the binary and arguments of the runtime that the wrapper runs for {@code handler}. */
  public static List<String> getCommand(EngineInfo engine, String handler) {
    OciRuntime runtime =
        findRuntime(engine, handler)
            .filter(_ -> hasBinary(engine, handler))
            .orElseThrow(
                () ->
                    new CriException(
                        CriException.Code.FAILED_PRECONDITION,
                        "Docker no longer has a path for the runtime "
                            + Text.quote(getRuntimeName(engine, handler))));
    return Stream.concat(Stream.of(runtime.path()), runtime.arguments().stream()).toList();
  }

  static boolean hasBinary(EngineInfo engine, String handler) {
    return !getRuntimeName(engine, handler).equals(WRAPPER)
        && findRuntime(engine, handler).filter(runtime -> !runtime.path().isEmpty()).isPresent();
  }

  /** Requires mount_setattr (Linux 5.12), and a runtime that reports the {@code rro} option. */
  static boolean hasRecursiveReadOnly(EngineInfo engine, String handler) {
    return getFeatures(engine, handler).contains("\"rro\"") && isKernelAtLeast(engine, 5, 12);
  }

  /** Returns why the containers of {@code handler} cannot have ID-mapped mounts, or empty. */
  static Optional<String> findIdMappingProblem(EngineInfo engine, String handler) {
    if (!ID_MAPPING_FEATURE.matcher(getFeatures(engine, handler)).find()) {
      return Optional.of("ID-mapped mounts need Docker 25, and runc 1.2 or crun 1.9");
    }
    if (!isKernelAtLeast(engine, 5, 19)) {
      return Optional.of(
          "ID-mapped overlay layers need Linux 5.19; the kernel is " + engine.kernelVersion());
    }
    if (!List.of("overlay2", "overlayfs").contains(engine.driver())) {
      return Optional.of(
          "ID-mapped layers need overlayfs; Docker's storage driver is " + engine.driver());
    }
    return engine.hasSecurityOption("userns")
        ? Optional.of("Docker's userns-remap has changed the owners of image files")
        : Optional.empty();
  }

  /** Returns the JSON of the runtime's {@code features} command, or "" if Docker has none. */
  public static String getFeatures(EngineInfo engine, String handler) {
    return findRuntime(engine, handler)
        .map(runtime -> runtime.status().get(FEATURES_KEY))
        .orElse("");
  }

  private static boolean isKernelAtLeast(EngineInfo engine, int major, int minor) {
    Matcher kernel = KERNEL_VERSION.matcher(engine.kernelVersion());
    return kernel.lookingAt()
        && Integer.parseInt(kernel.group(1)) * 1000 + Integer.parseInt(kernel.group(2))
            >= major * 1000 + minor;
  }

  private static Optional<OciRuntime> findRuntime(EngineInfo engine, String handler) {
    return Optional.ofNullable(engine.runtimes().get(getRuntimeName(engine, handler)));
  }

  /** A runtime with no {@code path} is a containerd shim, not a runc-compatible binary. */
  private static boolean isRuncCompatible(EngineInfo engine, String handler) {
    String name = getRuntimeName(engine, handler);
    OciRuntime runtime = engine.runtimes().get(name);
    if (runtime == null) {
      return false;
    }
    String binaryName = runtime.path().substring(runtime.path().lastIndexOf('/') + 1);
    return (!binaryName.isEmpty() || runtime.runtimeType().equals("io.containerd.runc.v2"))
        && !SANDBOXED_RUNTIME.matcher(name + " " + binaryName).find();
  }

  private static String getRuntimeName(EngineInfo engine, String handler) {
    return handler.isEmpty() ? engine.defaultRuntime() : handler;
  }
}

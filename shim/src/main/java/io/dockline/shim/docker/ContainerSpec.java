package io.dockline.shim.docker;

import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.annotation.JsonUnwrapped;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The body of Docker's create request. A null field selects Docker's default. Not thread-safe. */
public final class ContainerSpec {
  public String image = "";
  public @Nullable List<String> entrypoint;
  public @Nullable List<String> cmd;
  public final List<String> env = new ArrayList<>();
  public String workingDir = "";
  public String user = "";
  public String hostname = "";
  public final Map<String, String> labels = new HashMap<>();
  public boolean tty;
  public boolean openStdin;
  public boolean stdinOnce;
  public boolean networkDisabled;
  public final Map<String, Map<String, String>> exposedPorts = new HashMap<>();
  public @Nullable String stopSignal;

  /** Seconds from the stop signal to SIGKILL when dockerd or {@code docker stop} stops it. */
  public @Nullable Integer stopTimeout;

  /** Kubelet runs the probes, so the image's HEALTHCHECK is disabled. */
  public final Map<String, List<String>> healthcheck = Map.of("Test", List.of("NONE"));

  public final HostConfig hostConfig = new HostConfig();

  /** The settings that depend on the host. */
  public static final class HostConfig {
    public String networkMode = "";
    public final Map<String, List<PortBinding>> portBindings = new HashMap<>();
    public String pidMode = "";
    public String ipcMode = "";

    @JsonProperty("UTSMode")
    public String utsMode = "";

    /** Overrides dockerd's {@code userns-remap}: pods request the host's user namespace. */
    public final String usernsMode = "host";

    public @Nullable String cgroupnsMode;
    public String cgroupParent = "";
    public String runtime = "";
    public boolean privileged;
    public boolean readonlyRootfs;
    public long oomScoreAdj;

    /** Overrides dockerd's {@code init} option, which would replace the container's PID 1. */
    public boolean init;

    public final List<String> capAdd = new ArrayList<>();
    public final List<String> capDrop = new ArrayList<>();
    public final List<String> groupAdd = new ArrayList<>();
    public final List<String> securityOpt = new ArrayList<>();
    public @Nullable List<String> maskedPaths;
    public @Nullable List<String> readonlyPaths;
    public final Map<String, String> sysctls = new HashMap<>();
    public final Map<String, String> annotations = new HashMap<>();
    public final List<String> binds = new ArrayList<>();
    public final List<Mount> mounts = new ArrayList<>();
    public final List<Device> devices = new ArrayList<>();
    public final List<DeviceRequest> deviceRequests = new ArrayList<>();
    public LogConfig logConfig = new LogConfig("none", Map.of());
    @JsonUnwrapped public Resources resources = Resources.NONE;
  }

  /** The host address and port of a published port. */
  public record PortBinding(String hostIp, String hostPort) {}

  /** A bind or an image mount. */
  public record Mount(
      String type,
      String source,
      String target,
      boolean readOnly,
      @Nullable BindOptions bindOptions,
      @Nullable ImageOptions imageOptions) {}

  /** A bind mount's propagation, and whether its read-only flag is recursive. */
  public record BindOptions(
      String propagation, boolean readOnlyNonRecursive, boolean readOnlyForceRecursive) {}

  /** The subdirectory of an image to mount. */
  public record ImageOptions(String subpath) {}

  /** A device node. */
  public record Device(String pathOnHost, String pathInContainer, String cgroupPermissions) {}

  /** Devices that a driver, such as {@code cdi}, resolves. */
  public record DeviceRequest(String driver, @JsonProperty("DeviceIDs") List<String> ids) {}

  /** The log driver and its options. */
  public record LogConfig(String type, Map<String, String> config) {}
}

package io.dockline.shim.config;

import io.dockline.shim.cni.CniSettings;
import io.dockline.shim.image.ImagePattern;
import io.dockline.shim.image.ImageSettings;
import io.dockline.shim.spec.SandboxModes;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Function;
import org.slf4j.event.Level;
import picocli.CommandLine;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;

/**
 * The server's flags: cri-dockerd's, and dockline's own. They are declared programmatically,
 * because reading annotations would slow every start. Values are available once the command line is
 * parsed.
 */
public final class Options {
  public static final Path DEFAULT_SOCKET = Path.of("/run/dockline.sock");

  private static final String SOCKET_ACTIVATION_ENDPOINT = "fd://";

  /** A flag whose value has type {@code T}. */
  private record Flag<T>(OptionSpec spec) {
    T getValue(Class<T> type) {
      return type.cast(spec.getValue());
    }

    String getText() {
      List<String> values = spec.originalStringValues();
      return values.isEmpty() ? spec.defaultValue() : values.getLast();
    }

    /** Returns the values of all occurrences of a list flag, separated by commas. */
    String joinValues() {
      return String.join(",", spec.originalStringValues());
    }
  }

  private final Map<String, Flag<?>> flags = new LinkedHashMap<>();

  private final Flag<String> endpoint =
      addFlag(
          "--container-runtime-endpoint=ENDPOINT",
          "unix://" + DEFAULT_SOCKET,
          "Where to serve CRI: unix:///PATH, or fd:// for the socket that systemd passes.",
          text ->
              text.equals(SOCKET_ACTIVATION_ENDPOINT)
                  ? text
                  : FlagParsers.parseSocketPath(text).toString());
  private final Flag<Path> docker =
      addFlag(
          "--docker-endpoint=ENDPOINT",
          "unix:///run/docker.sock",
          "Docker's socket. The engine must be on this machine.",
          text -> FlagParsers.parseSocketPath(text.isEmpty() ? "/run/docker.sock" : text));
  private final Flag<Path> stateDir =
      addFlag(
          "--state-dir=DIR",
          "/var/lib/dockline",
          "The directory for pod records, pod files and log checkpoints.",
          FlagParsers::parseDirectory);
  private final Flag<String> sandboxImage =
      addFlag(
          "--pod-infra-container-image=IMAGE",
          "registry.k8s.io/pause:3.10",
          "The image whose container holds each pod's namespaces.",
          text -> text);
  private final Flag<List<ImagePattern>> pinnedImages =
      addFlag(
          "--pinned-images=PATTERNS",
          "",
          "More images to protect from kubelet's image GC, separated by commas. * matches any text.",
          FlagParsers::parseImagePatterns);
  private final Flag<Boolean> dropPauseContainer =
      addFlag(
          "--drop-pause-container",
          "true",
          "Run new pods without a pause container, once dockline setup has run. false keeps one in every pod.",
          FlagParsers::parseBoolean);
  private final Flag<String> networkPlugin =
      addFlag(
          "--network-plugin=NAME",
          "cni",
          "cni, or empty to put pods on Docker's default bridge.",
          FlagParsers::parseNetworkPlugin);
  private final Flag<Path> confDir =
      addFlag(
          "--cni-conf-dir=DIR",
          "/etc/cni/net.d",
          "Where to look for CNI configs. The first valid one in name order is used.",
          FlagParsers::parseDirectory);
  private final Flag<String> binDirs =
      addFlag(
          "--cni-bin-dir=DIRS",
          "/opt/cni/bin",
          "Where to look for CNI plugins, separated by commas.",
          text -> text);
  private final Flag<Path> cacheDir =
      addFlag(
          "--cni-cache-dir=DIR",
          "/var/lib/cni/cache",
          "The directory that stores each pod's CNI config and result until its teardown.",
          FlagParsers::parseDirectory);
  private final Flag<String> podCidr =
      addFlag(
          "--pod-cidr=CIDRS",
          "",
          "The pods' address ranges, separated by commas, until kubelet sets others.",
          text -> text);
  private final Flag<InetSocketAddress> streaming =
      addFlag(
          "--streaming-bind-addr=ADDRESS",
          "127.0.0.1:0",
          "Where to serve exec, attach and port-forward. Port 0 selects a free port.",
          FlagParsers::parseAddress);
  private final Flag<InetSocketAddress> metrics =
      addFlag(
          "--metrics-bind-addr=ADDRESS",
          "",
          "Where to serve /metrics, and container metrics at /metrics/cadvisor. Empty disables both.",
          FlagParsers::parseAddress);
  private final Flag<Duration> pullDeadline =
      addFlag(
          "--image-pull-progress-deadline=DURATION",
          "1m",
          "How long a download may make no progress before its pull fails.",
          FlagParsers::parseDuration);
  private final Flag<Duration> requestTimeout =
      addFlag(
          "--runtime-request-timeout=DURATION",
          "2m",
          "The timeout of one Docker or CNI call; pulls and streams have none. 0 means 2m.",
          FlagParsers::parseDuration);
  private final Flag<String> runtimeCgroups =
      addFlag(
          "--runtime-cgroups=CGROUP",
          "",
          "A cgroup to move dockerd and containerd into. Empty leaves them where they are.",
          text -> text);
  private final Flag<Path> criDockerdRoot =
      addFlag(
          "--cri-dockerd-root-directory=DIR",
          "/var/lib/cri-dockerd",
          "Where cri-dockerd stored the host ports of the pods to adopt.",
          FlagParsers::parseDirectory);
  private final Flag<Level> logLevel =
      addFlag(
          "--log-level=LEVEL",
          "info",
          "One of error, warn, info, debug and trace; panic and fatal mean error.",
          FlagParsers::parseLogLevel);

  /** cri-dockerd's flags that are accepted but have no effect, mapped to the reason. */
  private final Map<Flag<?>, String> ignoredFlags = new LinkedHashMap<>();

  public Options() {
    addIgnoredFlag("--hairpin-mode=MODE", "none", "the CNI config sets the hairpin mode");
    addIgnoredFlag("--network-plugin-mtu=BYTES", "0", "the CNI config sets the MTU");
    addIgnoredFlag("--ipv6-dual-stack", "false", "every address that CNI returns is reported");
  }

  public void addTo(CommandSpec command) {
    flags.values().forEach(flag -> command.addOption(flag.spec()));
  }

  public SandboxModes getSandboxModes() {
    return new SandboxModes(
        dropPauseContainer.getValue(Boolean.class), !getCniSettings().enabled());
  }

  /** Returns the CRI socket to create, or empty under socket activation. */
  public Optional<Path> getCriSocket() {
    return Optional.of(endpoint.getValue(String.class))
        .filter(text -> !text.equals(SOCKET_ACTIVATION_ENDPOINT))
        .map(Path::of);
  }

  public Path getDockerSocket() {
    return docker.getValue(Path.class);
  }

  public Path getStateDirectory() {
    return stateDir.getValue(Path.class);
  }

  public String getSandboxImage() {
    return sandboxImage.getText().isEmpty()
        ? sandboxImage.spec().defaultValue()
        : sandboxImage.getText();
  }

  public CniSettings getCniSettings() {
    return new CniSettings(
        !networkPlugin.getText().isEmpty(),
        confDir.getValue(Path.class),
        FlagParsers.splitList(binDirs.getText()).map(FlagParsers::parseDirectory).toList(),
        cacheDir.getValue(Path.class),
        podCidr.getText(),
        getRequestTimeout());
  }

  public InetSocketAddress getStreamingAddress() {
    return streaming.getValue(InetSocketAddress.class);
  }

  public Optional<InetSocketAddress> getMetricsAddress() {
    return metrics.getText().isEmpty()
        ? Optional.empty()
        : Optional.of(metrics.getValue(InetSocketAddress.class));
  }

  public ImageSettings getImageSettings() {
    return new ImageSettings(
        getSandboxImage(),
        getDurationOrDefault(pullDeadline),
        FlagParsers.parseImagePatterns(pinnedImages.joinValues()));
  }

  public Duration getRequestTimeout() {
    return getDurationOrDefault(requestTimeout);
  }

  public Optional<String> getRuntimeCgroup() {
    return Optional.of(runtimeCgroups.getText()).filter(path -> !path.isEmpty());
  }

  public Path getCriDockerdRoot() {
    return criDockerdRoot.getValue(Path.class);
  }

  public Level getLogLevel() {
    return logLevel.getValue(Level.class);
  }

  /** Returns each flag's value by its name without leading dashes. Directories are absolute. */
  public Map<String, String> toFlagValues() {
    Map<String, String> values = new LinkedHashMap<>();
    flags.forEach((name, flag) -> values.put(name.substring(2), flag.getText()));
    for (Flag<Path> directory : List.of(stateDir, confDir, cacheDir, criDockerdRoot)) {
      values.put(
          directory.spec().longestName().substring(2), directory.getValue(Path.class).toString());
    }
    values.put(
        binDirs.spec().longestName().substring(2),
        String.join(",", getCniSettings().binDirs().stream().map(Path::toString).toList()));
    values.put(pinnedImages.spec().longestName().substring(2), pinnedImages.joinValues());
    return values;
  }

  /**
   * Returns a copy in which unset flags take {@code defaults}, another process's {@link
   * #toFlagValues}.
   */
  public Options withDefaults(Map<String, String> defaults) {
    Map<String, String> values = toFlagValues();
    values.replaceAll(
        (name, value) ->
            Objects.requireNonNull(flags.get("--" + name)).spec().originalStringValues().isEmpty()
                ? defaults.getOrDefault(name, value)
                : value);
    Options merged = new Options();
    CommandSpec command = CommandSpec.create();
    merged.addTo(command);
    new CommandLine(command)
        .setInterpolateVariables(false)
        .parseArgs(
            values.entrySet().stream()
                .map(value -> "--" + value.getKey() + "=" + value.getValue())
                .toArray(String[]::new));
    return merged;
  }

  /** Returns one message for each of the {@link #ignoredFlags} that was set. */
  public List<String> getIgnoredFlagWarnings() {
    return ignoredFlags.entrySet().stream()
        .filter(flag -> !flag.getKey().spec().originalStringValues().isEmpty())
        .map(flag -> flag.getKey().spec().longestName() + " has no effect: " + flag.getValue())
        .toList();
  }

  private void addIgnoredFlag(String syntax, String defaultValue, String reason) {
    ignoredFlags.put(
        addFlag(syntax, defaultValue, "Has no effect: " + reason + ".", text -> text), reason);
  }

  /** {@code syntax} is the flag's name, followed by {@code =LABEL} unless it is a boolean. */
  private <T> Flag<T> addFlag(
      String syntax, String defaultValue, String help, Function<String, T> parser) {
    List<String> parts = List.of(syntax.split("=", -1));
    ITypeConverter<T> converter = parser::apply;
    OptionSpec.Builder option =
        OptionSpec.builder(parts.getFirst())
            .type(Object.class)
            .converters(converter)
            .defaultValue(defaultValue)
            .description(help, "  Default: " + (defaultValue.isEmpty() ? "empty" : defaultValue));
    if (parts.size() > 1) {
      option.arity("1").paramLabel(parts.getLast());
    } else {
      option.arity("0..1").paramLabel("BOOL").fallbackValue("true");
    }
    Flag<T> flag = new Flag<>(option.build());
    flags.put(parts.getFirst(), flag);
    return flag;
  }

  private static Duration getDurationOrDefault(Flag<Duration> flag) {
    Duration value = flag.getValue(Duration.class);
    return value.isZero() ? FlagParsers.parseDuration(flag.spec().defaultValue()) : value;
  }
}

package io.dockline.shim.container;

import com.fasterxml.jackson.core.JacksonException;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.shim.docker.ContainerLinks;
import io.dockline.shim.docker.DockerClient;
import io.dockline.shim.docker.DockerEngine;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.docker.LogModeProbe;
import io.dockline.shim.linux.MountTable;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.spec.HostInfo;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.Text;
import io.dockline.shim.util.TimedFileAccess;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicBoolean;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The {@link HostInfo} of this node. Access to a path from a request has a timeout. Thread-safe.
 */
public final class LocalHost implements HostInfo {
  private static final Logger LOG = LoggerFactory.getLogger(LocalHost.class);
  private static final Path APPARMOR_PROFILES = Path.of("/sys/kernel/security/apparmor/profiles");
  private static final Path SELINUX_ENFORCE = Path.of("/sys/fs/selinux/enforce");
  private static final Path LAST_CAPABILITY = Path.of("/proc/sys/kernel/cap_last_cap");
  private static final Path IPV6_SYSCTLS = Path.of("/proc/sys/net/ipv6");
  private static final Path IPV6_DISABLED_BY_DEFAULT =
      Path.of("/sys/module/ipv6/parameters/disable_ipv6");

  /** A slower automount still completes, and kubelet's next attempt succeeds. */
  private static final Duration HOST_PATH_TIMEOUT = Duration.ofSeconds(10);

  private static final long MAX_PROFILE_BYTES = 1 << 20;
  private static final int FILE_TYPE = 0xf000;
  private static final int CHARACTER_DEVICE = 0x2000;
  private static final int BLOCK_DEVICE = 0x6000;

  private final DockerClient client;
  private final DockerEngine engine;
  private final LogModeProbe logModeProbe;
  private final TimedFileAccess<Path> bindSourceAccess = new TimedFileAccess<>(HOST_PATH_TIMEOUT);
  private final TimedFileAccess<Path> deviceAccess = new TimedFileAccess<>(HOST_PATH_TIMEOUT);
  private final TimedFileAccess<String> profileAccess = new TimedFileAccess<>(HOST_PATH_TIMEOUT);
  private final int lastCapability = Integer.parseInt(readKernelSetting(LAST_CAPABILITY));
  private final int minOomScore;
  private final AtomicBoolean clampLogged = new AtomicBoolean();

  public LocalHost(DockerClient client, DockerEngine engine) {
    this.client = client;
    this.engine = engine;
    logModeProbe = new LogModeProbe(client);
    try {
      minOomScore = Processes.getMinOomScore();
    } catch (IOException e) {
      throw CriException.fromIoException("read the capabilities of the dockline process", e);
    }
  }

  @Override
  public EngineInfo getEngineInfo() {
    return engine.getInfo();
  }

  @Override
  public int getApiVersion() {
    return client.getApiVersion();
  }

  @Override
  public long clampOomScore(long requested) {
    if (requested < minOomScore && !clampLogged.getAndSet(true)) {
      LOG.warn("this host lacks CAP_SYS_RESOURCE, so OOM scores are clamped to {}", minOomScore);
    }
    return Math.max(requested, minOomScore);
  }

  @Override
  public Path prepareBindSource(Path path) throws IOException {
    return bindSourceAccess.run(
        "host_path " + Text.quote(path.toString()), () -> createAndResolve(path));
  }

  private static Path createAndResolve(Path path) throws IOException {
    if (!Files.exists(path, LinkOption.NOFOLLOW_LINKS)) {
      Files.createDirectories(path);
    }
    return path.toRealPath();
  }

  @Override
  public Path resolveDevice(Path path) throws IOException {
    return deviceAccess.run("device " + Text.quote(path.toString()), () -> resolveDeviceNode(path));
  }

  private static Path resolveDeviceNode(Path path) throws IOException {
    Path realPath = path.toRealPath();
    int type = (Integer) Files.getAttribute(realPath, "unix:mode") & FILE_TYPE;
    if (type != CHARACTER_DEVICE && type != BLOCK_DEVICE && !Files.isDirectory(realPath)) {
      throw new IOException(path + " is not a device");
    }
    return realPath;
  }

  @Override
  public Path resolveContainerPath(String containerId, Path path) {
    return new ContainerLinks(client).resolveLinks(containerId, path);
  }

  @Override
  public MountTable readMountTable() throws IOException {
    return MountTable.read();
  }

  @Override
  public String readSeccompProfile(Path file) throws IOException {
    return profileAccess.run(
        "seccomp profile " + Text.quote(file.toString()), () -> parseSeccompProfile(file));
  }

  private static String parseSeccompProfile(Path file) throws IOException {
    if (Files.size(file) > MAX_PROFILE_BYTES || !Files.isRegularFile(file)) {
      throw new IOException(file + " must be a file of at most 1 MiB");
    }
    JsonNode profile;
    try {
      profile =
          DockerJson.MAPPER
              .reader(DeserializationFeature.FAIL_ON_TRAILING_TOKENS)
              .readTree(Files.readAllBytes(file));
    } catch (JacksonException e) {
      // Jackson's message quotes the content, and the path can name any host file.
      String location = e.getLocation() == null ? "" : " at line " + e.getLocation().getLineNr();
      throw new IOException(file + " is not valid JSON" + location);
    }
    // Docker treats a profile without defaultAction as no filter.
    if (profile.path("defaultAction").asText().isEmpty()) {
      throw new IOException(file + " has no defaultAction");
    }
    return profile.toString();
  }

  @Override
  public boolean isSelinuxEnforcing() {
    return readKernelSetting(SELINUX_ENFORCE).equals("1");
  }

  @Override
  public boolean isIpv6EnabledByDefault() {
    return Files.exists(IPV6_SYSCTLS) && !readKernelSetting(IPV6_DISABLED_BY_DEFAULT).equals("1");
  }

  @Override
  public int getLastCapability() {
    return lastCapability;
  }

  @Override
  public boolean isLogModeNonBlocking() {
    return logModeProbe.isNonBlocking(getEngineInfo());
  }

  /** Returns an empty string if the kernel does not have {@code file}. */
  private static String readKernelSetting(Path file) {
    try {
      return Files.readAllLines(file).getFirst();
    } catch (NoSuchFileException e) {
      return "";
    } catch (IOException e) {
      throw CriException.fromIoException("read " + file, e);
    }
  }

  @Override
  public boolean hasAppArmorProfile(String name) throws IOException {
    // Each line is "NAME (MODE)".
    return Files.readAllLines(APPARMOR_PROFILES).stream()
        .anyMatch(line -> line.substring(0, Math.max(0, line.lastIndexOf(" ("))).equals(name));
  }
}

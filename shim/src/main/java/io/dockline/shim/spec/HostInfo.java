package io.dockline.shim.spec;

import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.linux.MountTable;
import java.io.IOException;
import java.nio.file.Path;

/** The host and engine state that the translators read, so that they do no I/O themselves. */
public interface HostInfo {
  EngineInfo getEngineInfo();

  /** Returns the minor number of the negotiated Docker API version. */
  int getApiVersion();

  /** Whether Docker passes annotations on to the OCI runtime, as it does from API 1.43. */
  default boolean hasAnnotations() {
    return getApiVersion() >= 43;
  }

  /** Returns the OOM score nearest to {@code requested} that this host allows. */
  long clampOomScore(long requested);

  /** Returns {@code path} with symbolic links resolved. Creates a directory if it is missing. */
  Path prepareBindSource(Path path) throws IOException;

  /** Returns the device node, or directory of device nodes, that {@code path} resolves to. */
  Path resolveDevice(Path path) throws IOException;

  /** Returns {@code path} with the symbolic links of the container's root filesystem resolved. */
  Path resolveContainerPath(String containerId, Path path);

  MountTable readMountTable() throws IOException;

  /** Returns the seccomp profile in {@code file}, as single-line JSON. */
  String readSeccompProfile(Path file) throws IOException;

  boolean hasAppArmorProfile(String name) throws IOException;

  /** Whether the kernel has SELinux enabled and in enforcing mode. */
  boolean isSelinuxEnforcing();

  /** Whether the kernel enables IPv6 in a new network namespace. */
  boolean isIpv6EnabledByDefault();

  /** Returns the number of the highest capability that the kernel has. */
  int getLastCapability();

  /** Whether dockerd's {@code log-opts} has {@code mode=non-blocking}. */
  boolean isLogModeNonBlocking();
}

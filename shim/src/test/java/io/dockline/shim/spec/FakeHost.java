package io.dockline.shim.spec;

import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.linux.MountTable;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/** A host on which every path exists and every mount is shared. */
record FakeHost(int apiVersion, String version, List<String> enforced) implements HostInfo {
  @Override
  public int getApiVersion() {
    return apiVersion;
  }

  @Override
  public EngineInfo getEngineInfo() {
    Map<String, Object> info =
        Map.of(
            "ServerVersion",
            version,
            "CgroupDriver",
            "cgroupfs",
            "LoggingDriver",
            "json-file",
            "KernelVersion",
            "6.1.0",
            "DefaultRuntime",
            "runc",
            "Runtimes",
            Map.of("runc", Map.of("path", "runc")),
            "SecurityOptions",
            enforced.stream().map(name -> "name=" + name).toList());
    return DockerJson.MAPPER.convertValue(info, EngineInfo.class);
  }

  @Override
  public long clampOomScore(long requested) {
    return requested;
  }

  @Override
  public Path prepareBindSource(Path path) {
    return path;
  }

  @Override
  public Path resolveDevice(Path path) {
    return path;
  }

  @Override
  public Path resolveContainerPath(String containerId, Path path) {
    return path;
  }

  @Override
  public MountTable readMountTable() {
    return new MountTable(List.of(new MountTable.MountPoint(Path.of("/"), true, false)));
  }

  @Override
  public String readSeccompProfile(Path file) {
    return "{}";
  }

  @Override
  public boolean isSelinuxEnforcing() {
    return true;
  }

  @Override
  public boolean isIpv6EnabledByDefault() {
    return true;
  }

  /** That of Linux 4.18: {@code CAP_AUDIT_READ}. */
  @Override
  public int getLastCapability() {
    return 37;
  }

  @Override
  public boolean isLogModeNonBlocking() {
    return false;
  }

  @Override
  public boolean hasAppArmorProfile(String name) {
    return true;
  }
}

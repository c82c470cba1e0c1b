package io.dockline.shim.docker;

import com.fasterxml.jackson.annotation.JsonProperty;
import io.dockline.shim.util.CriException;
import java.util.List;
import java.util.Map;

/** The fields of Docker's {@code GET /info} response that we use. */
public record EngineInfo(
    String serverVersion,
    String dockerRootDir,
    String driver,
    List<List<String>> driverStatus,
    String cgroupDriver,
    String cgroupVersion,
    String loggingDriver,
    String kernelVersion,
    String defaultRuntime,
    Map<String, OciRuntime> runtimes,
    List<String> securityOptions,
    @JsonProperty("CDISpecDirs") List<String> cdiSpecDirs) {

  /** One of Docker's runtimes. {@code status} holds its OCI features from API 1.44. */
  public record OciRuntime(
      @JsonProperty("path") String path,
      @JsonProperty("runtimeArgs") List<String> arguments,
      @JsonProperty("runtimeType") String runtimeType,
      @JsonProperty("status") Map<String, String> status) {}

  /** Throws UNAVAILABLE if the response has no cgroup driver: neither value is a safe default. */
  public boolean usesSystemd() {
    requireField("CgroupDriver", cgroupDriver);
    return cgroupDriver.equals("systemd");
  }

  /** Returns dockerd's {@code log-driver}. Throws UNAVAILABLE if the response has none. */
  public String getLogDriverOrThrow() {
    requireField("LoggingDriver", loggingDriver);
    return loggingDriver;
  }

  private static void requireField(String name, String value) {
    if (value.isEmpty()) {
      throw new CriException(
          CriException.Code.UNAVAILABLE, "Docker's response to GET /info has no " + name);
    }
  }

  /** Whether {@code SecurityOptions} lists {@code mechanism}, such as {@code seccomp}. */
  public boolean hasSecurityOption(String mechanism) {
    return securityOptions.stream().anyMatch(option -> option.startsWith("name=" + mechanism));
  }
}

package io.dockline.shim.runtime;

import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.api.v1.CgroupDriver;
import io.dockline.api.v1.RuntimeCondition;
import io.dockline.api.v1.RuntimeConfigResponse;
import io.dockline.api.v1.StatusRequest;
import io.dockline.api.v1.StatusResponse;
import io.dockline.api.v1.UpdateRuntimeConfigRequest;
import io.dockline.api.v1.VersionResponse;
import io.dockline.shim.cni.PodNetwork;
import io.dockline.shim.docker.DockerEngine;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.monitor.DockerHealthMonitor;
import io.dockline.shim.spec.RuntimeHandlers;
import io.dockline.shim.spec.SandboxModes;
import java.util.Map;
import java.util.Optional;
import java.util.function.Supplier;

/** Version, Status, RuntimeConfig and UpdateRuntimeConfig. Thread-safe. */
public final class RuntimeInfoService {
  private final DockerEngine engine;
  private final DockerHealthMonitor health;
  private final PodNetwork network;
  private final SandboxModes modes;
  private final String sandboxImage;
  private final Supplier<Map<String, String>> flagValues;

  /** {@code flagValues} returns the server's settings by flag name. */
  public RuntimeInfoService(
      DockerEngine engine,
      DockerHealthMonitor health,
      PodNetwork network,
      SandboxModes modes,
      String sandboxImage,
      Supplier<Map<String, String>> flagValues) {
    this.engine = engine;
    this.health = health;
    this.network = network;
    this.modes = modes;
    this.sandboxImage = sandboxImage;
    this.flagValues = flagValues;
  }

  /** Version. Kubelet needs a version that parses, so it is 0.0.0 until Docker has responded. */
  public VersionResponse version() {
    return VersionResponse.newBuilder()
        .setVersion("0.1.0")
        .setRuntimeName("docker")
        .setRuntimeVersion(engine.findInfo().map(EngineInfo::serverVersion).orElse("0.0.0"))
        .setRuntimeApiVersion("1.0.0")
        .build();
  }

  /** Status. */
  public StatusResponse status(StatusRequest request) {
    Optional<EngineInfo> info = engine.findInfo();
    StatusResponse.Builder response = StatusResponse.newBuilder();
    response
        .getStatusBuilder()
        .addConditions(toCondition("RuntimeReady", "DockerDaemonNotReady", health.findProblem()))
        .addConditions(toCondition("NetworkReady", "NetworkPluginNotReady", network.findProblem()));
    response.getFeaturesBuilder().setSupplementalGroupsPolicy(true);
    info.ifPresent(
        current ->
            response
                .addAllRuntimeHandlers(RuntimeHandlers.listHandlers(current, modes))
                .getFeaturesBuilder()
                .setUserNamespacesHostNetwork(modes.findUserNamespaceProblem(current, "").isEmpty())
                .setMountOptions(modes.findWrapperProblem(current, "").isEmpty()));
    if (request.getVerbose()) {
      response
          .putInfo("config", toConfigJson(info))
          .putInfo("docker", info.map(RuntimeInfoService::toJson).orElse("{}"))
          .putInfo("cniconfig", network.findConfigJson().orElse("{}"));
    }
    return response.build();
  }

  /** RuntimeConfig. */
  public RuntimeConfigResponse runtimeConfig() {
    RuntimeConfigResponse.Builder response = RuntimeConfigResponse.newBuilder();
    response
        .getLinuxBuilder()
        .setCgroupDriver(
            engine.getInfo().usesSystemd() ? CgroupDriver.SYSTEMD : CgroupDriver.CGROUPFS);
    return response.build();
  }

  /** UpdateRuntimeConfig. */
  public void updateRuntimeConfig(UpdateRuntimeConfigRequest request) {
    String cidrs = request.getRuntimeConfig().getNetworkConfig().getPodCidr();
    if (!cidrs.isEmpty()) {
      network.setPodCidrs(cidrs);
    }
  }

  private String toConfigJson(Optional<EngineInfo> info) {
    ObjectNode config = JsonNodeFactory.instance.objectNode();
    flagValues.get().forEach(config::put);
    if (info.isPresent()) {
      Optional<String> problem = modes.findWrapperProblem(info.get(), "");
      config
          .put("sandboxMode", problem.isEmpty() ? "pinned" : "pause")
          .put(
              "sandboxModeReason",
              problem.orElse("Docker has the runtime " + RuntimeHandlers.WRAPPER));
    }
    // kubeadm's preflight check compares this key with its own pause image.
    return config.put("sandboxImage", sandboxImage).toString();
  }

  private static String toJson(EngineInfo info) {
    return JsonNodeFactory.instance
        .objectNode()
        .put("version", info.serverVersion())
        .put("rootDir", info.dockerRootDir())
        .put("storageDriver", info.driver())
        .put("cgroupDriver", info.cgroupDriver())
        .put("cgroupVersion", info.cgroupVersion())
        .put("defaultRuntime", info.defaultRuntime())
        .toString();
  }

  private static RuntimeCondition toCondition(
      String type, String reason, Optional<String> problem) {
    RuntimeCondition.Builder condition =
        RuntimeCondition.newBuilder().setType(type).setStatus(problem.isEmpty());
    problem.ifPresent(message -> condition.setReason(reason).setMessage(message));
    return condition.build();
  }
}

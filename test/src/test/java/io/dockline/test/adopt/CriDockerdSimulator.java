package io.dockline.test.adopt;

import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.PodSandboxMetadata;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Shell;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Creates pods through Docker and the CNI plugins, with cri-dockerd's names, labels and files. */
final class CriDockerdSimulator {
  static final Path CHECKPOINTS = Path.of("/var/lib/cri-dockerd/sandbox");
  static final Path CNI_CACHE = Path.of("/var/lib/cni/cache/results");
  static final int HOST_PORT = 18081;

  private static final Path NETWORK_CONFIG_FILE = Path.of("/etc/cni/net.d/10-lab.conflist");
  private static final Map<String, Object> PORT_CAPABILITY_ARGS =
      Map.of(
          "portMappings",
          List.of(Map.of("hostPort", HOST_PORT, "containerPort", 80, "protocol", "tcp")));

  private final CriClient cri;
  private final String pauseImageId;
  private final String busyboxImageId;

  CriDockerdSimulator(CriClient cri) {
    this.cri = cri;
    this.pauseImageId = cri.ensureImage("registry.k8s.io/pause:3.10");
    this.busyboxImageId = cri.ensureImage(ContainerSpec.BUSYBOX_IMAGE);
  }

  /** Starts a pause container, without running CNI ADD. */
  Pod startSandbox(PodSpec spec, String networkMode) {
    Pod pod = createSandbox(spec, networkMode);
    Docker.post("/containers/" + pod.id() + "/start");
    return pod;
  }

  Pod createSandbox(PodSpec spec, String networkMode) {
    PodSandboxConfig config = spec.buildRequest().getConfig();
    Map<String, String> labels = new HashMap<>(config.getLabelsMap());
    config.getAnnotationsMap().forEach((key, value) -> labels.put("annotation." + key, value));
    labels.put("io.kubernetes.docker.type", "podsandbox");
    labels.put("io.kubernetes.container.name", "POD");
    Map<String, String> hostConfig =
        Map.of(
            "NetworkMode",
            networkMode,
            "IpcMode",
            "shareable",
            "CgroupParent",
            config.getLinux().getCgroupParent());
    String id =
        createDockerContainer(
            formatDockerName("POD", config.getMetadata(), config.getMetadata().getAttempt()),
            Map.of(
                "Image",
                pauseImageId,
                "Hostname",
                config.getHostname(),
                "Labels",
                labels,
                "HostConfig",
                hostConfig));
    writeFile(
        CHECKPOINTS.resolve(id),
        """
        {"version":"v1","name":"%s","namespace":"default","data":{"port_mappings":[\
        {"protocol":"tcp","container_port":80,"host_port":%d},\
        {"protocol":"udp","container_port":53,"host_port":0}]},"checksum":1}\
        """
            .formatted(config.getMetadata().getName(), HOST_PORT));
    return new Pod(cri, id, config);
  }

  /** Runs the node's CNI chain with {@link #HOST_PORT}, and returns the pod's address. */
  String attachNetwork(Pod pod) {
    String config = callUnchecked(() -> Files.readString(NETWORK_CONFIG_FILE));
    JsonNode result = null;
    for (JsonNode plugin : Json.parse(config).get("plugins")) {
      ObjectNode input = ((ObjectNode) plugin).put("cniVersion", "1.0.0").put("name", "lab");
      input.set("prevResult", result);
      input.set("runtimeConfig", Json.parse(Json.write(PORT_CAPABILITY_ARGS)));
      result =
          Json.parse(
              Shell.runWithInput(
                  input.toString(),
                  List.of(
                      "env",
                      "CNI_COMMAND=ADD",
                      "CNI_CONTAINERID=" + pod.id(),
                      "CNI_NETNS=/proc/" + Docker.getContainerPid(pod.id()) + "/ns/net",
                      "CNI_IFNAME=eth0",
                      "CNI_PATH=/opt/cni/bin",
                      "/opt/cni/bin/" + plugin.get("type").asText())));
    }
    writeFile(CNI_CACHE.resolve("cni-loopback-" + pod.id() + "-eth0"), "{\"kind\":\"cniCacheV1\"}");
    writeFile(
        CNI_CACHE.resolve("lab-" + pod.id() + "-eth0"),
        Json.write(
            Map.of(
                "kind",
                "cniCacheV1",
                "config",
                Base64.getEncoder().encodeToString(config.getBytes(UTF_8)),
                "cniArgs",
                List.of(List.of("IgnoreUnknown", "1")),
                "capabilityArgs",
                PORT_CAPABILITY_ARGS,
                "result",
                result)));
    return result.at("/ips/0/address").asText().replaceFirst("/.*", "");
  }

  /** Creates a container with attempt 2, resource limits, a mount and kubelet's hash annotation. */
  PodContainer createContainer(Pod pod, String name, String script) {
    Path log = getLogPath(pod, name);
    callUnchecked(() -> Files.createDirectories(log.getParent()));
    Map<String, String> labels =
        Map.of(
            "io.kubernetes.pod.uid",
            pod.config().getMetadata().getUid(),
            "io.kubernetes.container.name",
            name,
            "io.kubernetes.docker.type",
            "container",
            "io.kubernetes.sandbox.id",
            pod.id(),
            "io.kubernetes.container.logpath",
            log.toString(),
            "annotation.io.kubernetes.container.hash",
            "c0ffee");
    Map<String, Object> hostConfig =
        Map.of(
            "NetworkMode",
            "container:" + pod.id(),
            "IpcMode",
            "container:" + pod.id(),
            "CgroupParent",
            pod.config().getLinux().getCgroupParent(),
            "CpuShares",
            102,
            "Memory",
            64 << 20,
            "MemorySwap",
            64 << 20,
            "Binds",
            List.of("/etc/hosts:/mounted:ro"));
    return cri.getContainer(
        createDockerContainer(
            formatDockerName(name, pod.config().getMetadata(), 2),
            Map.of(
                "Image", busyboxImageId,
                "Entrypoint", List.of("sh", "-c", script),
                "Labels", labels,
                "HostConfig", hostConfig)));
  }

  PodContainer startContainer(Pod pod, String name, String script) {
    PodContainer container = createContainer(pod, name, script);
    Docker.post("/containers/" + container.id() + "/start");
    Path jsonLogFile = Path.of(Docker.inspectContainer(container.id()).get("LogPath").asText());
    Shell.run("ln", "-sfT", jsonLogFile.toString(), getLogPath(pod, name).toString());
    return container;
  }

  static Path getLogPath(Pod pod, String container) {
    return Path.of(pod.config().getLogDirectory(), container, "2.log");
  }

  private static String formatDockerName(String container, PodSandboxMetadata pod, int attempt) {
    return "k8s_%s_%s_%s_%s_%d"
        .formatted(container, pod.getName(), pod.getNamespace(), pod.getUid(), attempt);
  }

  private static String createDockerContainer(String name, Map<String, Object> body) {
    return Docker.post("/containers/create?name=" + name, Json.write(body)).get("Id").asText();
  }

  private static void writeFile(Path file, String text) {
    callUnchecked(() -> Files.createDirectories(file.getParent()));
    callUnchecked(() -> Files.writeString(file, text));
  }
}

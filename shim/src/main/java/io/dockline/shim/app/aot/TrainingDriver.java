package io.dockline.shim.app.aot;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;

/** Simulates Docker and kubelet for {@link TrainingRun}, with the RPCs that every node sends. */
public final class TrainingDriver {
  static final String CRI_SOCKET = "cri.sock";
  static final String DOCKER_SOCKET = "docker.sock";
  static final String SANDBOX_ID = "a".repeat(64);
  static final String STARTED_AT = "2020-01-01T00:00:00.5Z";

  /** Above the kernel's {@code PID_MAX_LIMIT}, so no process of the build machine is affected. */
  static final int UNUSED_PID = 5_000_000;

  private static final List<String> POLLED_METHODS =
      List.of(
          "Version",
          "Status",
          "RuntimeConfig",
          "ListPodSandbox",
          "ListContainers",
          "ListImages",
          "ImageFsInfo",
          "ListContainerStats",
          "ListPodSandboxStats");

  /** Uses the host network to avoid mount(2). The RPC fails at its last step, on the unused PID. */
  private static final String RUN_SANDBOX_REQUEST =
      """
      config {
        metadata { name: 'new' namespace: 'training' uid: '2' } dns_config { servers: '127.0.0.1' }
        linux { security_context { namespace_options { network: NODE } } }
      }
      """;

  private TrainingDriver() {}

  public static void main(String[] arguments) throws IOException {
    Path directory = Path.of(arguments[0]);
    // The sandbox is READY only while its pause process is alive. cat exits with this process.
    Process pause = new ProcessBuilder("cat").start();
    new StubDockerEngine(directory, pause.pid()).listen(directory.resolve(DOCKER_SOCKET));
    System.out.println(pause.pid());
    TextClient cri = new TextClient(directory.resolve(CRI_SOCKET));
    String pod = "pod_sandbox_id: '" + SANDBOX_ID + "' ";
    if (!cri.call("ListPodSandbox", "").contains(SANDBOX_ID)) {
      throw new IllegalStateException("ListPodSandbox did not return sandbox " + SANDBOX_ID);
    }
    cri.call("ImageStatus", "image { image: 'busybox' }");
    cri.call("RunPodSandbox", RUN_SANDBOX_REQUEST);
    String config =
        """
        config {
          metadata { name: 'app' } image { image: 'busybox' } command: 'sh' log_path: 'app.log'
          envs { key: 'A' value: 'b' } labels { key: 'a' value: 'b' } annotations { key: 'a' value: 'b' }
          mounts { host_path: '%s' container_path: '/data' readonly: true }
          linux { resources { cpu_shares: 2 } security_context { namespace_options { pid: CONTAINER } } }
        }
        """
            .formatted(directory);
    String container = cri.call("CreateContainer", pod + config);
    if (!container.startsWith("container_id")) {
      throw new IllegalStateException(
          "CreateContainer failed, so the AOT cache would be incomplete");
    }
    StubBundle.create(directory.resolve(container.split("\"", -1)[1]), pause.pid());
    cri.call("StartContainer", container);
    cri.call("ExecSync", container + " cmd: 'true'");
    POLLED_METHODS.forEach(method -> cri.call(method, ""));
    cri.call("ListContainers", "filter { label_selector { key: 'a' value: 'b' } }");
    cri.call("PodSandboxStatus", pod);
    cri.call("ContainerStatus", container);
    cri.call("StopContainer", container + " timeout: 1");
    cri.call("RemoveContainer", container);
    pause.destroy();
    cri.call("StopPodSandbox", pod);
    cri.call("RemovePodSandbox", pod);
  }
}

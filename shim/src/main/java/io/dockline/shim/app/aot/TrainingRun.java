package io.dockline.shim.app.aot;

import com.google.common.io.MoreFiles;
import com.google.common.io.RecursiveDeleteOption;
import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.ContainerState;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.app.Logging;
import io.dockline.shim.app.Main;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.linux.Syscalls;
import io.dockline.shim.linux.Systemd;
import io.dockline.shim.oci.BundleEditor;
import io.dockline.shim.oci.WrappedContainer;
import io.dockline.shim.persistence.StateDirectory;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.persistence.format.Stored;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import org.slf4j.event.Level;

/**
 * Runs the real server in a temporary directory while the JVM records the AOT cache. {@link
 * TrainingDriver} simulates Docker and kubelet in a separate process, because every class that this
 * process loads is then loaded at every server startup.
 */
public final class TrainingRun {
  private TrainingRun() {}

  /** The argument is the driver's distribution: in a cross build, the build host's. */
  public static void main(String[] arguments) throws IOException, InterruptedException {
    Logging.configure(Level.INFO);
    Path directory = Files.createTempDirectory("dockline");
    // The real calls of RunPodSandbox require root.
    Syscalls.warmUp();
    Syscalls.statvfs(directory);
    editBundle(directory);
    // Trains the call that socket activation makes before the first response, on unused stdin.
    Systemd.setNonBlocking(0);
    Process driver =
        new ProcessBuilder(
                arguments[0] + "/runtime/bin/java",
                "-XX:TieredStopAtLevel=1",
                "--enable-native-access=ALL-UNNAMED",
                "-Djava.library.path=" + arguments[0] + "/lib/native",
                "-cp",
                System.getProperty("java.class.path"),
                TrainingDriver.class.getName(),
                directory.toString(),
                // With a containerd shim's arguments, its child passes Processes.isAlive.
                "-id",
                TrainingDriver.SANDBOX_ID)
            // A bundle is a sibling of its shim's working directory.
            .directory(Files.createDirectory(directory.resolve("shim")).toFile())
            .redirectError(ProcessBuilder.Redirect.INHERIT)
            .start();
    // The driver prints the pause PID once the stub Docker socket is listening.
    writeInitialState(directory, Integer.parseInt(driver.inputReader().readLine()));
    String[] flags = {
      "--container-runtime-endpoint=unix://" + directory.resolve(TrainingDriver.CRI_SOCKET),
      "--docker-endpoint=unix://" + directory.resolve(TrainingDriver.DOCKER_SOCKET),
      "--state-dir=" + directory.resolve("state"),
      "--cri-dockerd-root-directory=" + directory.resolve("adopted"),
      "--cni-conf-dir=" + directory,
      "--cni-cache-dir=" + directory.resolve("cni"),
      "--cni-bin-dir=/usr/bin,/bin"
    };
    Thread.ofPlatform().start(() -> Main.main(flags));
    int exitCode = driver.waitFor();
    MoreFiles.deleteRecursively(directory, RecursiveDeleteOption.ALLOW_INSECURE);
    if (exitCode != 0) {
      // The server's shutdown hook would replace the exit code with 0.
      Runtime.getRuntime().halt(exitCode);
    }
    System.exit(0);
  }

  /** The stub engine has no wrapper, since a pinned sandbox requires root. */
  private static void editBundle(Path directory) throws IOException {
    Path bundle = Files.createDirectory(directory.resolve("bundle"));
    Files.writeString(
        bundle.resolve("config.json"),
        """
        {"linux": {"namespaces": [{"type": "uts"}]}, "mounts": [{"destination": "/data", "options": ["rbind"]}]}
        """);
    EngineInfo engine =
        DockerJson.MAPPER.readValue(StubDockerEngine.formatInfo(directory), EngineInfo.class);
    ContainerConfig.Builder config = ContainerConfig.newBuilder();
    config.addMountsBuilder().setContainerPath("/data");
    new BundleEditor(() -> engine, Cgroups.detect(Path.of("/")))
        .editBundle(
            bundle,
            new WrappedContainer(
                "bundle",
                config.build(),
                TrainingDriver.SANDBOX_ID,
                SandboxRecord.getDefaultInstance()));
  }

  /** Writes a CNI config, and the record of a sandbox from a previous server run. */
  private static void writeInitialState(Path directory, int pausePid) throws IOException {
    Files.writeString(
        directory.resolve("training.conflist"),
        "{\"cniVersion\": \"1.0.0\", \"name\": \"training\", \"plugins\": [{\"type\": \"true\"}]}");
    SandboxRecord.Builder pod = SandboxRecord.newBuilder().setPhase(SandboxRecord.Phase.READY);
    pod.getConfigBuilder()
        .setLogDirectory(directory.toString())
        .putLabels("app", "training")
        .getMetadataBuilder()
        .setName("old")
        .setNamespace("training")
        .setUid("1");
    pod.getProcessBuilder()
        .setState(ContainerState.CONTAINER_RUNNING)
        .setPid(pausePid)
        .setStartedAt(Instant.EPOCH.until(Instant.parse(TrainingDriver.STARTED_AT)).toNanos());
    try (StateDirectory state = StateDirectory.open(directory.resolve("state"))) {
      state.write(TrainingDriver.SANDBOX_ID, Stored.newBuilder().setSandbox(pod).build());
    }
  }
}

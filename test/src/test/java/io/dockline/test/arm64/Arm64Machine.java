package io.dockline.test.arm64;

import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Node.scaleTimeout;
import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.time.Duration.ofMinutes;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Node;
import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;

/**
 * An emulated Arm machine, booted from the image that hack/test-arm64 builds. It can reach no other
 * host. The node reaches its shell, CRI socket and streaming port through the node's loopback.
 */
final class Arm64Machine implements AutoCloseable {
  static final int STREAMING_PORT = 10010;

  /** Where the guest mounts the node's {@code target} directory. */
  static final Path PACKAGE_DIRECTORY = Path.of("/mnt");

  private static final int SHELL_PORT = 2222;
  private static final int CRI_PORT = 2223;

  private final Path criSocket = Node.getDirectory().resolve("arm64.sock");
  private final Process emulator;
  private final Process criRelay;

  Arm64Machine() throws IOException {
    String imageDirectory = System.getenv("DOCKLINE_ARM64_IMAGE");
    assertThat(imageDirectory).as("DOCKLINE_ARM64_IMAGE, which hack/test-arm64 sets").isNotBlank();
    emulator = startProcess("qemu", buildEmulatorCommand(imageDirectory));
    criRelay =
        startProcess(
            "socat",
            List.of("socat", "UNIX-LISTEN:" + criSocket + ",fork", "TCP:127.0.0.1:" + CRI_PORT));
  }

  private static List<String> buildEmulatorCommand(String imageDirectory) {
    String options =
        """
        qemu-system-aarch64 -machine virt -cpu cortex-a72 -smp 1 -m 3G
        -nodefaults -display none -no-reboot -serial stdio -device virtio-rng-pci
        -netdev user,id=net,restrict=on,%s,%s,%s -device virtio-net-pci,netdev=net,romfile=
        -virtfs local,mount_tag=logs,path=/var/log/pods,security_model=passthrough
        -virtfs local,mount_tag=packages,path=target,security_model=none,readonly=on
        """
            .formatted(forwardPort(SHELL_PORT), forwardPort(CRI_PORT), forwardPort(STREAMING_PORT));
    List<String> command = new ArrayList<>(List.of(options.split("\\s+")));
    command.addAll(
        List.of(
            "-kernel",
            imageDirectory + "/kernel",
            "-initrd",
            imageDirectory + "/initrd",
            "-drive",
            "file=" + imageDirectory + "/disk,format=raw,if=virtio,snapshot=on",
            "-append",
            "console=ttyAMA0 quiet panic=-1 mitigations=off apparmor=0 selinux=0"
                + " systemd.unit=shell.service"));
    return command;
  }

  private static String forwardPort(int port) {
    return "hostfwd=tcp:127.0.0.1:" + port + "-:" + port;
  }

  private static Process startProcess(String logName, List<String> command) throws IOException {
    return new ProcessBuilder(command)
        .redirectInput(new File("/dev/null"))
        .redirectErrorStream(true)
        .redirectOutput(Node.getDirectory().resolve(logName + ".log").toFile())
        .start();
  }

  /** Waits for the shell, then mounts the shared directories and starts the guest's relays. */
  void awaitBoot() {
    await(ofMinutes(1))
        .failFast("QEMU exited: see qemu.log", () -> !emulator.isAlive())
        .ignoreExceptions()
        .until(() -> exchangeWithShell("echo ready; exit\n").equals("ready\n"));
    runBash(
        """
        mount --mkdir -t 9p logs /var/log/pods
        mount -t 9p -o msize=512000 packages %s
        systemd-run socat TCP-LISTEN:%d,fork UNIX:/run/dockline.sock
        systemd-run socat TCP-LISTEN:%d,fork,bind=10.0.2.15 TCP:127.0.0.1:%3$d
        """
            .formatted(PACKAGE_DIRECTORY, CRI_PORT, STREAMING_PORT));
  }

  Path getCriSocket() {
    return criSocket;
  }

  /** Runs {@code script}, which must succeed, in the guest. Returns its stdout and stderr. */
  String runBash(String script) {
    String output =
        exchangeWithShell(
            "bash -euo pipefail <(base64 -d <<<%s) </dev/null 2>&1; printf %%03d $?; exit\n"
                .formatted(Base64.getEncoder().encodeToString(script.getBytes(UTF_8))));
    assertThat(output).as("output and exit code of: %s", script).endsWith("000");
    return output.substring(0, output.length() - "000".length());
  }

  private static String exchangeWithShell(String input) {
    return callUnchecked(
        () -> {
          try (Socket socket = new Socket(InetAddress.getLoopbackAddress(), SHELL_PORT)) {
            socket.setSoTimeout((int) scaleTimeout(ofMinutes(1)).toMillis());
            socket.getOutputStream().write(input.getBytes(UTF_8));
            return new String(socket.getInputStream().readAllBytes(), UTF_8);
          }
        });
  }

  @Override
  public void close() {
    criRelay.destroy();
    emulator.destroyForcibly().onExit().join();
  }
}

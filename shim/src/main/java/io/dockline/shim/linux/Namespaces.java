package io.dockline.shim.linux;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.collect.Maps;
import com.google.common.util.concurrent.Uninterruptibles;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;

/** Creates namespaces that no process holds, and pins them to files with bind mounts. */
public final class Namespaces {
  private static final Duration COMMAND_TIMEOUT = Duration.ofSeconds(30);

  /** A type of namespace, with its {@code CLONE_NEW*} flag. */
  public enum Type {
    NET(0x40000000),
    IPC(0x08000000),
    UTS(0x04000000),
    USER(0x10000000);

    final int cloneFlag;

    Type(int cloneFlag) {
      this.cloneFlag = cloneFlag;
    }

    /** Returns its name in {@code /proc/PID/ns}, and in the flags of util-linux. */
    public String getFileName() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  /** The contents of {@code uid_map} and {@code gid_map}. */
  public record IdMaps(String uidMap, String gidMap) {}

  private Namespaces() {}

  /**
   * Creates and pins the network, IPC and UTS namespaces in {@code pins}, brings the loopback
   * interface up, and writes {@code sysctls}, which are values by file, inside them.
   */
  public static void create(Map<Type, Path> pins, Map<Path, String> sysctls) throws IOException {
    int flags = pins.keySet().stream().mapToInt(type -> type.cloneFlag).sum();
    preparePinDirectory(pins);
    DisposableThread.run(
        () -> {
          Syscalls.unshare(flags);
          pinAll(Path.of("/proc/thread-self"), pins);
          configureCurrent(pins, sysctls);
        });
  }

  /** As {@link #create}, with a new user namespace in {@code pins} that owns the others. */
  public static void createWithOwner(Map<Type, Path> pins, IdMaps maps, Map<Path, String> sysctls)
      throws IOException {
    preparePinDirectory(pins);
    // A multi-threaded process cannot create a user namespace. cat exits when its stdin closes.
    List<String> command = new ArrayList<>(List.of("unshare"));
    pins.keySet().forEach(type -> command.add("--" + type.getFileName()));
    command.add("cat");
    Process child = new ProcessBuilder(command).redirectErrorStream(true).start();
    try (OutputStream stdin = child.getOutputStream();
        BufferedReader output = child.inputReader()) {
      awaitEcho(stdin, output);
      Path process = Processes.getProcDirectory((int) child.pid());
      Files.writeString(process.resolve("uid_map"), maps.uidMap(), StandardOpenOption.WRITE);
      Files.writeString(process.resolve("gid_map"), maps.gidMap(), StandardOpenOption.WRITE);
      pinAll(process, pins);
    }
    // The UTS sysctls belong to the host's root, and the others to the namespace's root.
    Map<Path, String> utsSysctls = Maps.filterKeys(sysctls, Namespaces::isUtsSysctl);
    DisposableThread.run(
        () -> {
          for (Map.Entry<Type, Path> pin : pins.entrySet()) {
            if (pin.getKey() != Type.USER) {
              Syscalls.enterNamespace(pin.getValue());
            }
          }
          configureCurrent(pins, utsSysctls);
        });
    for (Map.Entry<Path, String> sysctl : sysctls.entrySet()) {
      if (!isUtsSysctl(sysctl.getKey())) {
        writeAsMappedRoot(pins, sysctl.getKey(), sysctl.getValue());
      }
    }
  }

  /** Whether a namespace is mounted at {@code pin}. A crash can leave an unmounted file. */
  public static boolean isPinned(Path pin) {
    try {
      return Files.getAttribute(pin, "unix:dev")
          .equals(Files.getAttribute(NetworkNamespaces.HOST_NAMESPACE, "unix:dev"));
    } catch (IOException _) {
      return false;
    }
  }

  private static void preparePinDirectory(Map<Type, Path> pins) throws IOException {
    if (pins.containsKey(Type.NET)) {
      NetworkNamespaces.ensurePinDirectoryIsShared();
    }
  }

  private static void awaitEcho(OutputStream stdin, BufferedReader output) throws IOException {
    try {
      stdin.write('\n');
      stdin.flush();
    } catch (IOException _) {
      // unshare has exited, and its output has the cause.
    }
    String line = output.readLine();
    if (line == null || !line.isEmpty()) {
      throw new IOException(Objects.requireNonNullElse(line, "unshare exited without output"));
    }
  }

  private static void pinAll(Path process, Map<Type, Path> pins) throws IOException {
    for (Map.Entry<Type, Path> pin : pins.entrySet()) {
      Path namespace = process.resolve("ns").resolve(pin.getKey().getFileName());
      Syscalls.mount(namespace, Files.createFile(pin.getValue()), Syscalls.MS_BIND);
    }
  }

  private static void configureCurrent(Map<Type, Path> pins, Map<Path, String> sysctls)
      throws IOException {
    if (pins.containsKey(Type.NET)) {
      Syscalls.bringLoopbackUp();
    }
    for (Map.Entry<Path, String> sysctl : sysctls.entrySet()) {
      try {
        Files.writeString(sysctl.getKey(), sysctl.getValue() + "\n", StandardOpenOption.WRITE);
      } catch (NoSuchFileException e) {
        throw new IOException("the kernel has no sysctl " + sysctl.getKey() + " in a pod", e);
      } catch (IOException e) {
        throw new IOException("write the sysctl " + sysctl.getKey() + ": " + e.getMessage(), e);
      }
    }
  }

  private static boolean isUtsSysctl(Path file) {
    return file.endsWith("hostname") || file.endsWith("domainname");
  }

  private static void writeAsMappedRoot(Map<Type, Path> pins, Path file, String value)
      throws IOException {
    List<String> command = new ArrayList<>(List.of("nsenter"));
    pins.forEach((type, pin) -> command.add("--" + type.getFileName() + "=" + pin));
    command.addAll(List.of("sh", "-c", "printf '%s\\n' \"$1\" | tee \"$0\" >/dev/null"));
    command.addAll(List.of(file.toString(), value));
    Process child = new ProcessBuilder(command).redirectErrorStream(true).start();
    try (InputStream output = child.getInputStream()) {
      if (!Uninterruptibles.getUninterruptibly(child.onExit(), COMMAND_TIMEOUT).isAlive()
          && child.exitValue() != 0) {
        throw new IOException(
            "write the sysctl " + file + ": " + new String(output.readAllBytes(), UTF_8).strip());
      }
    } catch (ExecutionException | TimeoutException e) {
      throw new IOException("nsenter did not write " + file + " within " + COMMAND_TIMEOUT, e);
    } finally {
      child.destroyForcibly();
    }
  }
}

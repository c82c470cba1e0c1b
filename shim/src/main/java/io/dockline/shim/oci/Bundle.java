package io.dockline.shim.oci;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.google.common.base.Splitter;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.linux.Processes;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * The OCI bundle of a running container, and the way in which its containerd shim calls the OCI
 * runtime. Both are found through procfs, so neither dockerd nor containerd has to respond. The
 * methods do file I/O, and cache nothing. Immutable.
 */
public final class Bundle {
  private static final String CONFIG_FILE = "config.json";
  private static final String DEFAULT_RUNTIME = "runc";

  /** containerd's value of {@code --root} if Docker sets none. */
  private static final String DEFAULT_RUNTIME_ROOT = "/run/containerd/runc";

  private record RuntimeOptions(String binary, String root, boolean systemdCgroup) {}

  private final Path directory;
  private final int shimPid;

  private Bundle(Path directory, int shimPid) {
    this.directory = directory;
    this.shimPid = shimPid;
  }

  /**
   * Returns the bundle of the container whose first process is {@code pid}. Empty if that process
   * has exited, or its shim has.
   */
  public static Optional<Bundle> find(String containerId, int pid) throws IOException {
    Path process = Processes.getProcDirectory(pid);
    try {
      int shimPid = Processes.readParentPid(pid);
      return Processes.findBundleDirectory(shimPid, pid, containerId)
          .map(directory -> new Bundle(directory, shimPid));
    } catch (IOException e) {
      // A read fails with ESRCH if the process exits after the open.
      if (e instanceof NoSuchFileException || Files.notExists(process)) {
        return Optional.empty();
      }
      throw e;
    }
  }

  /** containerd deletes this directory, with any file in it, when the container exits. */
  public Path getDirectory() {
    return directory;
  }

  public int getShimPid() {
    return shimPid;
  }

  /** Returns the OCI spec. It contains environment values, which must not be logged or returned. */
  public ObjectNode readSpec() throws IOException {
    try (JsonParser parser = openSpec()) {
      return parser.readValueAsTree();
    } catch (JsonProcessingException _) {
      throw createInvalidSpecException();
    }
  }

  /** Returns the {@code process} of {@link #readSpec}, without parsing the fields after it. */
  public ObjectNode readProcess() throws IOException {
    try (JsonParser parser = openSpec()) {
      parser.nextToken();
      for (String name = parser.nextFieldName(); name != null; name = parser.nextFieldName()) {
        if (parser.nextToken() == JsonToken.START_OBJECT && name.equals("process")) {
          return parser.readValueAsTree();
        }
        parser.skipChildren();
      }
      throw new IOException(directory.resolve(CONFIG_FILE) + " has no process");
    } catch (JsonProcessingException _) {
      throw createInvalidSpecException();
    }
  }

  /**
   * Returns the container's runtime. Behind the wrapper, that is the real one. See {@code NewRunc}
   * in
   * https://github.com/containerd/containerd/blob/v2.3.4/cmd/containerd-shim-runc-v2/process/init.go
   */
  public RuntimeInvocation readRuntime() throws IOException {
    RuntimeOptions options = readRuntimeOptions();
    Map<String, String> environment = readShimEnvironment();
    List<String> command =
        new ArrayList<>(RuntimeScript.readCommand(directory).orElse(List.of(options.binary())));
    command.set(0, findExecutable(command.getFirst(), environment.getOrDefault("PATH", "")));
    // The parent of a bundle is named after its containerd namespace.
    Path namespace = directory.getName(directory.getNameCount() - 2);
    command.addAll(List.of("--root", options.root() + "/" + namespace));
    if (options.systemdCgroup()) {
      command.add("--systemd-cgroup");
    }
    return new RuntimeInvocation(command, environment);
  }

  /** Returns one call of {@link #readRuntime}: see {@link RuntimeInvocation#prepareCall}. */
  public ProcessBuilder prepareRuntimeCall(Path log, List<String> arguments) throws IOException {
    return readRuntime().prepareCall(log, arguments);
  }

  private JsonParser openSpec() throws IOException {
    return DockerJson.MAPPER.createParser(directory.resolve(CONFIG_FILE).toFile());
  }

  /** Omits the parser's message, which can quote an environment value. */
  private IOException createInvalidSpecException() {
    return new IOException(directory.resolve(CONFIG_FILE) + " is not valid JSON");
  }

  private RuntimeOptions readRuntimeOptions() throws IOException {
    try {
      JsonNode options =
          DockerJson.MAPPER.readTree(Files.readAllBytes(directory.resolve("options.json")));
      return new RuntimeOptions(
          options.path("binary_name").asText(DEFAULT_RUNTIME),
          options.path("root").asText(DEFAULT_RUNTIME_ROOT),
          options.path("systemd_cgroup").asBoolean());
    } catch (NoSuchFileException _) {
      // The shim of Docker 20.10's runtime io.containerd.runtime.v1.linux has flags instead.
      List<String> flags = readShimStrings("cmdline");
      int rootIndex = flags.indexOf("-runtime-root");
      return new RuntimeOptions(
          DEFAULT_RUNTIME,
          rootIndex < 0 ? DEFAULT_RUNTIME_ROOT : flags.get(rootIndex + 1),
          flags.contains("-systemd-cgroup"));
    }
  }

  private Map<String, String> readShimEnvironment() throws IOException {
    Map<String, String> environment = new HashMap<>();
    for (String entry : readShimStrings("environ")) {
      int separator = entry.indexOf('=');
      if (separator > 0) {
        environment.put(entry.substring(0, separator), entry.substring(separator + 1));
      }
    }
    // runc would wait for a readiness notification from the container.
    environment.remove("NOTIFY_SOCKET");
    return environment;
  }

  private List<String> readShimStrings(String procFile) throws IOException {
    byte[] content = Files.readAllBytes(Processes.getProcDirectory(shimPid).resolve(procFile));
    return Splitter.on('\0').splitToList(new String(content, UTF_8));
  }

  /** {@link ProcessBuilder} would search the server's PATH, which may have another runtime. */
  private static String findExecutable(String name, String searchPath) throws IOException {
    if (name.contains("/")) {
      return name;
    }
    for (String entry : Splitter.on(':').omitEmptyStrings().split(searchPath)) {
      Path candidate = Path.of(entry, name);
      if (Files.isExecutable(candidate) && Files.isRegularFile(candidate)) {
        return candidate.toString();
      }
    }
    throw new IOException("the OCI runtime " + name + " is not in the PATH of containerd's shim");
  }
}

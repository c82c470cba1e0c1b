package io.dockline.shim.app.aot;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The subset of Docker's API that {@link TrainingRun} needs. It starts no containers. */
final class StubDockerEngine {
  private static final String CONTENT_LENGTH_PREFIX = "content-length:";
  private static final String IMAGE =
      """
      {"Id": "sha256:%s", "RepoTags": ["busybox:latest"], "Size": 1, "Os": "linux", "Config": {}}
      """
          .formatted("b".repeat(64));
  private static final String EVENT =
      """
      {"Type": "container", "Action": "start", "Actor": {"ID": "%s", "Attributes": {}}}
      """
          .formatted(TrainingDriver.SANDBOX_ID);

  private final Map<String, String> states =
      new ConcurrentHashMap<>(Map.of(TrainingDriver.SANDBOX_ID, "running"));
  private final Path root;
  private final long pausePid;

  StubDockerEngine(Path root, long pausePid) {
    this.root = root;
    this.pausePid = pausePid;
  }

  void listen(Path socket) throws IOException {
    ServerSocketChannel server =
        ServerSocketChannel.open(StandardProtocolFamily.UNIX)
            .bind(UnixDomainSocketAddress.of(socket));
    Thread.startVirtualThread(() -> serveNextConnection(server));
  }

  private void serveNextConnection(ServerSocketChannel server) {
    try (SocketChannel client = server.accept()) {
      Thread.startVirtualThread(() -> serveNextConnection(server));
      BufferedReader in =
          new BufferedReader(new InputStreamReader(Channels.newInputStream(client), ISO_8859_1));
      for (String request = in.readLine(); request != null; request = in.readLine()) {
        skipHeadersAndBody(in);
        String path = request.replaceFirst("\\S+ (/v[\\d.]+)?([^? ]*).*", "$2");
        client.write(ISO_8859_1.encode(buildResponse(path)));
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static void skipHeadersAndBody(BufferedReader request) throws IOException {
    long length = 0;
    for (String line = request.readLine(); !line.isEmpty(); line = request.readLine()) {
      if (line.toLowerCase(Locale.ROOT).startsWith(CONTENT_LENGTH_PREFIX)) {
        length = Long.parseLong(line.substring(CONTENT_LENGTH_PREFIX.length()).strip());
      }
    }
    request.skip(length);
  }

  private String buildResponse(String path) throws IOException {
    String head = "HTTP/1.1 200 OK\r\nApi-Version: 1.51\r\nTransfer-Encoding: chunked\r\n\r\n";
    return path.equals("/events")
        ? head + encodeChunk(EVENT)
        : head + encodeChunk(buildBody(path)) + encodeChunk("");
  }

  private static String encodeChunk(String text) {
    return Integer.toHexString(text.length()) + "\r\n" + text + "\r\n";
  }

  private synchronized String buildBody(String path) throws IOException {
    String id = path.replaceFirst("/containers/(\\w+).*", "$1");
    return switch (path.replaceFirst("^/(containers|images)/.+/", "/$1/ID/")) {
      case "/info" -> formatInfo(root);
      case "/images/json" -> "[" + IMAGE + "]";
      case "/images/ID/json" -> IMAGE;
      case "/containers/json" ->
          "[{\"Id\": \"" + TrainingDriver.SANDBOX_ID + "\", \"State\": \"running\"}]";
      case "/containers/create" -> setContainerState("%064d".formatted(states.size()), "created");
      case "/containers/ID/start" -> setContainerState(id, "running");
      case "/containers/ID/stop", "/containers/ID/kill" -> setContainerState(id, "exited");
      case "/containers/ID/json" ->
          """
          {"Id": "%s", "Config": {}, "HostConfig": {}, "Mounts": [{}], "GraphDriver": {},
           "State": {"Status": "%s", "Pid": %d, "StartedAt": "%4$s", "FinishedAt": "%4$s"}}
          """
              .formatted(
                  id,
                  states.get(id),
                  hasProcess(id) ? pausePid : TrainingDriver.UNUSED_PID,
                  TrainingDriver.STARTED_AT);
      case "/containers/ID/archive" -> "\0".repeat(1024);
      default -> "{}";
    };
  }

  /** The container that has a {@link StubBundle} borrows the pause process. */
  private boolean hasProcess(String id) {
    return id.equals(TrainingDriver.SANDBOX_ID) || Files.exists(root.resolve(id));
  }

  static String formatInfo(Path root) {
    return """
          {"ServerVersion": "28.0.0", "DockerRootDir": "%s", "Driver": "overlay2", "LoggingDriver": "local",
           "CgroupDriver": "cgroupfs", "DefaultRuntime": "runc", "Runtimes": {"runc": {"path": "runc"}}}
          """
        .formatted(root);
  }

  private String setContainerState(String id, String state) throws IOException {
    Files.createDirectories(root.resolve("containers", id, "local-logs"));
    states.put(id, state);
    return "{\"Id\": \"" + id + "\"}";
  }
}

package io.dockline.shim.app;

import io.dockline.shim.config.Options;
import io.dockline.shim.grpc.CriGrpcServer;
import io.dockline.shim.grpc.SocketFile;
import io.dockline.shim.linux.Systemd;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Optional;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The server process's startup, and its graceful shutdown on a signal. */
final class ServerProcess {
  private static final Logger LOG = LoggerFactory.getLogger(ServerProcess.class);

  /** The wait for in-flight RPCs after SIGTERM. systemd's default TimeoutStopSec is 90 s. */
  private static final Duration DRAIN_TIMEOUT = Duration.ofSeconds(60);

  private ServerProcess() {}

  /** Serves until a signal terminates the process. */
  static int run(Options options) throws InterruptedException {
    options.getIgnoredFlagWarnings().forEach(line -> LOG.warn("{}", line));
    DocklineServer components = new DocklineServer(options);
    Optional<Path> socket = options.getCriSocket();
    String endpoint = socket.map(path -> "unix://" + path).orElse("fd://");
    CriGrpcServer server;
    try {
      int descriptor =
          socket.isEmpty() ? Systemd.getActivationSocket() : SocketFile.listen(socket.get());
      server = new CriGrpcServer(components.start(), descriptor);
    } catch (IOException e) {
      throw CriException.fromIoException("serve on " + endpoint, e);
    }
    Runtime.getRuntime()
        .addShutdownHook(new Thread(() -> shutDown(server, components, socket), "stop"));
    LOG.info("dockline {} serves on {}", Main.getVersion(), endpoint);
    notifySystemd("READY=1");
    HeapShrinker.runForever();
    return 0;
  }

  private static void shutDown(
      CriGrpcServer server, DocklineServer components, Optional<Path> socket) {
    LOG.info("stopping; pods keep running");
    notifySystemd("STOPPING=1");
    try {
      if (socket.isPresent()) {
        Files.deleteIfExists(socket.get());
      }
      server.stop(DRAIN_TIMEOUT);
    } catch (IOException | InterruptedException e) {
      LOG.warn("graceful shutdown failed: {}", e.toString());
    }
    components.close();
    // The JVM would otherwise exit with 128 + the signal number, which is a failure status.
    Runtime.getRuntime().halt(0);
  }

  private static void notifySystemd(String state) {
    try {
      Systemd.sendNotification(state);
    } catch (IOException e) {
      LOG.warn("send {} to NOTIFY_SOCKET: {}", state, e.toString());
    }
  }
}

package io.dockline.test.stream;

import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.Node.await;
import static java.time.Duration.ofMinutes;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Server;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.epoll.EpollIoHandler;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A CRI client that stops reading its socket, as a process does after SIGSTOP. */
@Tag("slow")
class FrozenClientIT extends SharedPodTest {
  private static long countServerSockets() throws IOException {
    return Files.readAllLines(Path.of("/proc/net/unix")).stream()
        .filter(line -> line.endsWith(" " + Server.SOCKET))
        .count();
  }

  @Test
  void execSyncResponseToFrozenClientClosesItsConnection() throws IOException {
    String script = "until [ -e /tmp/go ]; do sleep 0.1; done; head -c 17000000 /dev/zero";
    EventLoopGroup eventLoop = new MultiThreadIoEventLoopGroup(1, EpollIoHandler.newFactory());
    CompletableFuture<Void> resumed = new CompletableFuture<>();
    try (CriClient frozenClient =
        CriClient.connect(
            Server.SOCKET,
            builder -> builder.eventLoopGroup(eventLoop).flowControlWindow(32 << 20))) {
      CompletableFuture<Integer> exitCode =
          runInBackground(
              () -> app.withClient(frozenClient).execSync(0, "sh", "-c", script).getExitCode());
      await().until(() -> !findProcesses("sh -c until .*").isEmpty());
      long socketCount = countServerSockets();
      eventLoop.execute(resumed::join);

      app.runScript("touch /tmp/go");

      await(ofMinutes(1)).until(() -> countServerSockets() < socketCount);
      resumed.complete(null);
      await().until(exitCode::isDone);
      assertThat(exitCode).isCompletedExceptionally();
    } finally {
      resumed.complete(null);
      eventLoop.shutdownGracefully();
    }
  }
}

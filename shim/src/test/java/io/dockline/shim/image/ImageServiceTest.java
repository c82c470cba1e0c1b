package io.dockline.shim.image;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.dockline.api.v1.Image;
import io.dockline.api.v1.ImageFilter;
import io.dockline.api.v1.ImageStatusRequest;
import io.dockline.api.v1.ListImagesResponse;
import io.dockline.shim.docker.DockerClient;
import io.dockline.shim.docker.DockerEngine;
import io.dockline.shim.util.Parallel;
import io.dockline.shim.util.Telemetry;
import java.io.BufferedReader;
import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The requests sent to Docker, and faults that a real engine cannot produce on demand. */
class ImageServiceTest {
  private static final String A = "sha256:" + "a".repeat(64);
  private static final String B = "sha256:" + "b".repeat(64);
  private static final String LIST = "/images/json";

  /** Response bodies by path. A number is an error status, and a missing entry is 404. */
  private final Map<String, String> responses = new ConcurrentHashMap<>();

  private final List<String> requestedPaths = new CopyOnWriteArrayList<>();
  private ServerSocketChannel docker;
  private DockerEngine engine;
  private ImageService images;

  @BeforeEach
  void startDocker(@TempDir Path directory) throws IOException {
    Path socket = directory.resolve("docker.sock");
    docker = ServerSocketChannel.open(StandardProtocolFamily.UNIX);
    docker.bind(UnixDomainSocketAddress.of(socket));
    Thread.startVirtualThread(this::serveRequests);
    DockerClient client = new DockerClient(socket, Duration.ofSeconds(30), Telemetry.NONE);
    engine = new DockerEngine(client);
    images =
        new ImageService(
            client, engine, new ImageSettings("r.io/pause:1", Duration.ofSeconds(30), List.of()));
    responses.put("/_ping", "OK");
    responses.put("/info", "{\"ServerVersion\": \"28.0.0\", \"DockerRootDir\": \"/docker\"}");
    engine.refresh();
    responses.put(LIST, "[" + createImageJson(A, "a:1") + "," + createImageJson(B, "b:1") + "]");
    responses.put(getInspectPath(A), createImageJson(A, "a:1"));
    responses.put(getInspectPath(B), createImageJson(B, "b:1"));
  }

  @AfterEach
  void stopDocker() throws IOException {
    docker.close();
  }

  @Test
  void cachedReadsSendNoRequestAndUnchangedResyncOnlyLists() throws IOException {
    images.resync();
    requestedPaths.clear();

    images.resync();
    assertThat(listImageIds()).containsExactly(A, B);
    assertThat(images.getImageOrThrow("a:1").id()).isEqualTo(A);

    assertThat(requestedPaths).containsExactly(LIST);
  }

  @Test
  void nonBlockingReadsReturnOnlyValidCacheEntries() {
    ImageFilter all = ImageFilter.getDefaultInstance();
    ImageStatusRequest.Builder a = ImageStatusRequest.newBuilder();
    a.getImageBuilder().setImage("a:1");
    assertThat(images.listImagesIfCached(all)).isEmpty();
    assertThat(images.imageStatusIfCached(a.build())).isEmpty();

    images.resync();
    requestedPaths.clear();
    assertThat(images.listImagesIfCached(all)).containsSame(images.listImages(all));
    assertThat(images.imageStatusIfCached(a.build())).contains(images.imageStatus(a.build()));
    assertThat(images.imageStatusIfCached(a.clone().setVerbose(true).build())).isEmpty();

    images.invalidateCache();
    assertThat(images.listImagesIfCached(all)).isEmpty();
    assertThat(images.imageStatusIfCached(a.build())).isEmpty();
    assertThat(requestedPaths).isEmpty();
  }

  @Test
  void resyncDetectsChangesWithoutEvent() throws IOException {
    images.resync();
    responses.put(LIST, "[" + createImageJson(A, "b:1") + "]");
    responses.put(getInspectPath(A), createImageJson(A, "b:1"));

    images.resync();

    assertThat(listImageIds()).containsExactly(A);
    assertThat(images.getImageOrThrow("b:1").id()).isEqualTo(A);
  }

  @ParameterizedTest
  @ValueSource(strings = {"400", "409", "500"})
  void imageWhoseInspectFailsIsListedButItsUserIsNotDefaulted(String status) throws IOException {
    responses.put(getInspectPath(A), status);

    assertThat(listImageIds()).containsExactly(A, B);
    assertThatThrownBy(() -> images.getImageOrThrow(A)).hasMessageContaining(status);
  }

  @ParameterizedTest
  @ValueSource(strings = {"null", "{}"})
  void getImageWithIncompleteInspectReadsConfigFromOneProbeOrFails(String config) {
    responses.put(getInspectPath(A), "{\"Id\": \"%s\", \"Config\": %s}".formatted(A, config));
    responses.put("/containers/create", "500");
    assertThatThrownBy(() -> images.getImageOrThrow(A)).hasMessageContaining("no image config");

    requestedPaths.clear();
    responses.put("/containers/create", "{\"Id\": \"probe\"}");
    responses.put(
        "/containers/probe/json", "{\"Config\": {\"User\": \"33\", \"StopSignal\": \"USR1\"}}");
    ImageInfo expected = new ImageInfo(A, List.of(), List.of(), "33", "USR1");
    assertThat(images.getImageOrThrow(A)).isEqualTo(expected);
    images.invalidateCache();
    assertThat(images.getImageOrThrow(A)).isEqualTo(expected);
    assertThat(requestedPaths).containsOnlyOnce("/containers/create", "/containers/probe");
  }

  @Test
  void listImagesFailsIfFirstDockerListFails() {
    responses.put(LIST, "500");

    assertThatThrownBy(this::listImageIds).hasMessageStartingWith("list images: ");
  }

  @Test
  void getImageAfterInvalidateCacheQueriesDocker() {
    images.resync();
    responses.remove(getInspectPath(A));

    images.invalidateCache();

    assertThatThrownBy(() -> images.getImageOrThrow(A)).hasMessageContaining("not found");
  }

  @Test
  void concurrentEnsureSandboxImageCallsShareOnePull() {
    responses.put("/images/create", "{}");

    Parallel.forEach(
        Collections.nCopies(20, A),
        id -> assertThat(images.ensureSandboxImage().id()).isEqualTo(id));

    assertThat(requestedPaths).containsOnlyOnce("/images/create");
  }

  private List<String> listImageIds() throws IOException {
    return ListImagesResponse.parseFrom(
            images.listImages(ImageFilter.getDefaultInstance()).getBytes())
        .getImagesList()
        .stream()
        .map(Image::getId)
        .toList();
  }

  private static String getInspectPath(String reference) {
    return "/images/" + reference + "/json";
  }

  private static String createImageJson(String id, String tag) {
    return "{\"Id\": \"%s\", \"RepoTags\": [\"%s\"], \"Os\": \"linux\", \"Config\": {}}"
        .formatted(id, tag);
  }

  private void serveRequests() {
    while (docker.isOpen()) {
      try (SocketChannel client = docker.accept()) {
        List<String> headerLines =
            new BufferedReader(Channels.newReader(client, UTF_8))
                .lines()
                .takeWhile(line -> !line.isEmpty())
                .toList();
        String path = headerLines.getFirst().split("[ ?]", -1)[1].replace("/v1.41", "");
        requestedPaths.add(path);
        if (path.equals("/images/create")) {
          responses.put(getInspectPath("r.io/pause:1"), createImageJson(A, "r.io/pause:1"));
        }
        String body = responses.getOrDefault(path, "404");
        int status = body.matches("\\d+") ? Integer.parseInt(body) : 200;
        client.write(
            UTF_8.encode(
                "HTTP/1.1 %d -\r\nApi-Version: 1.41\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s"
                    .formatted(status, body.length(), body)));
      } catch (IOException _) {
        return;
      }
    }
  }
}

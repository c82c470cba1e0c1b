package io.dockline.bench;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.google.common.hash.Hashing;
import io.dockline.api.v1.ImageServiceGrpc;
import io.dockline.api.v1.ImageSpec;
import io.dockline.api.v1.ImageStatusRequest;
import io.dockline.api.v1.PullImageRequest;
import io.dockline.api.v1.RemoveImageRequest;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Node;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Pulls, reads and removes many images, which share busybox's layer and differ in a label. */
final class ImageBenchmark {
  private static final String REPOSITORY = "e2e-test-images/busybox";
  private static final Path STORAGE_DIRECTORY =
      Node.getDirectory().resolve("registry/docker/registry/v2");
  private static final Path REPOSITORY_DIRECTORY =
      STORAGE_DIRECTORY.resolve("repositories", REPOSITORY);

  private ImageBenchmark() {}

  static void measureImageRpcs(BenchmarkRunner runner) throws IOException {
    List<ImageSpec> images = new ArrayList<>();
    for (int i = 0; i < BenchmarkOptions.IMAGE_COUNT; i++) {
      ImageSpec image = ImageSpec.newBuilder().setImage(publishImage("bench-" + i)).build();
      runner.measureCall(
          ImageServiceGrpc.getPullImageMethod(),
          PullImageRequest.newBuilder().setImage(image).build());
      images.add(image);
    }
    String metricSuffix = " among " + images.size() + " images";
    ReadBenchmark.createImageListRead(runner, "ListImages" + metricSuffix, images.size() + 2)
        .measureRepeatedly(runner);
    ReadOperation.of(
            runner,
            "ImageStatus" + metricSuffix,
            ImageServiceGrpc.getImageStatusMethod(),
            iteration ->
                ImageStatusRequest.newBuilder()
                    .setImage(images.get(iteration % images.size()))
                    .build(),
            (response, iteration) ->
                assertThat(response.getImage().getRepoTagsList())
                    .containsExactly(images.get(iteration % images.size()).getImage()))
        .measureRepeatedly(runner);
    for (ImageSpec image : images) {
      // By ID, as kubelet does.
      RemoveImageRequest.Builder remove = RemoveImageRequest.newBuilder();
      remove.getImageBuilder().setImage(runner.client.cri.ensureImage(image.getImage()));
      runner.measureCall(ImageServiceGrpc.getRemoveImageMethod(), remove.build());
    }
    ReadBenchmark.createImageListRead(runner, "ListImages", 2).sampler().applyAsDouble(0);
  }

  /**
   * Writes an image into the storage directory of the node's registry, and returns its reference.
   */
  private static String publishImage(String tag) throws IOException {
    JsonNode manifest =
        readBlob(
            Files.readString(REPOSITORY_DIRECTORY.resolve("_manifests/tags/latest/current/link")));
    JsonNode config = readBlob(manifest.at("/config/digest").asText());
    config.withObject("/config/Labels").put("tag", tag);
    manifest
        .withObject("/config")
        .put("digest", storeBlob(config, "_layers"))
        .put("size", config.toString().length());
    writeFile(
        REPOSITORY_DIRECTORY.resolve("_manifests/tags", tag, "current/link"),
        storeBlob(manifest, "_manifests/revisions"));
    return "registry.k8s.io/" + REPOSITORY + ":" + tag;
  }

  private static String storeBlob(JsonNode blob, String linkDirectory) throws IOException {
    String digest = "sha256:" + Hashing.sha256().hashString(blob.toString(), UTF_8);
    writeFile(getBlobPath(digest), blob.toString());
    writeFile(
        REPOSITORY_DIRECTORY.resolve(linkDirectory, digest.replace(':', '/'), "link"), digest);
    return digest;
  }

  private static JsonNode readBlob(String digest) throws IOException {
    return Json.parse(Files.readString(getBlobPath(digest)));
  }

  private static Path getBlobPath(String digest) {
    String hash = digest.substring("sha256:".length());
    return STORAGE_DIRECTORY.resolve("blobs/sha256", hash.substring(0, 2), hash, "data");
  }

  private static void writeFile(Path file, String text) throws IOException {
    Files.createDirectories(file.getParent());
    Files.writeString(file, text);
  }
}

package io.dockline.shim.docker;

import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.MappingIterator;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Text;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Docker's image endpoints. */
public final class ImageApi {
  /** No query, fragment or escape, and no segment that is empty or made of dots. */
  private static final Pattern URL_PATH_SAFE =
      Pattern.compile("[\\w\\[][\\w.:@\\[\\]-]*+(?:/\\w[\\w.:@-]*+)*+");

  /** In effect none: the caller applies the timeout of its {@link PullProgressMonitor}. */
  private static final Duration PULL_TIMEOUT = Duration.ofDays(365);

  /**
   * An image inspect response, or an element of the image list, which has only the first four
   * fields.
   *
   * @param descriptor present on the containerd store, from API 1.48
   */
  public record Description(
      String id,
      List<String> repoTags,
      List<String> repoDigests,
      long size,
      String parent,
      String os,
      @Nullable Config config,
      @Nullable JsonNode descriptor) {

    /**
     * Returns the config, unless the response is incomplete. When a layer blob is missing, the
     * containerd store returns a null or empty config, and no {@code os}:
     * https://github.com/moby/moby/blob/v28.5.2/daemon/containerd/image_inspect.go
     */
    public Optional<Config> findConfig() {
      return os.isEmpty() ? Optional.empty() : Optional.ofNullable(config);
    }
  }

  /** The fields that the shim needs from the config of an image or container. */
  public record Config(String user, String stopSignal, Map<String, JsonNode> volumes) {}

  private record ContainerSummary(List<String> names, @JsonProperty("ImageID") String imageId) {}

  private record ContainerDescription(@Nullable Config config) {}

  private final DockerClient docker;

  public ImageApi(DockerClient docker) {
    this.docker = docker;
  }

  /** Lists the images, without the classic builder's intermediate images. */
  public List<Description> list() {
    DockerRequest request = DockerRequest.get("image_list", "/images/json");
    return Stream.of(docker.readJson(request, Description[].class))
        .map(ImageApi::requireId)
        .toList();
  }

  public Optional<Description> inspectImage(String reference) {
    return docker
        .findJson(createInspectRequest(reference), Description.class)
        .map(ImageApi::requireId);
  }

  /** As {@link #inspectImage}, with every field. */
  public Optional<JsonNode> inspectRaw(String reference) {
    return docker.findJson(createInspectRequest(reference), JsonNode.class);
  }

  /** Returns a container's config, into which Docker has merged that of its image. */
  public Config getContainerConfig(String containerId) {
    DockerRequest request = DockerRequest.get("inspect", ContainerApi.path(containerId, "/json"));
    Config config = docker.readJson(request, ContainerDescription.class).config();
    if (config == null) {
      throw new CriException(
          Code.INTERNAL,
          "Docker's inspect response for container " + containerId + " has no Config");
    }
    return config;
  }

  /** Returns the names of the containers, in any state, that were created from {@code imageId}. */
  public List<String> listContainerNames(String imageId) {
    String filter = DockerJson.MAPPER.valueToTree(Map.of("ancestor", List.of(imageId))).toString();
    DockerRequest request =
        DockerRequest.get("list", "/containers/json")
            .addQueryParameter("all", true)
            .addQueryParameter("filters", filter);
    return Stream.of(docker.readJson(request, ContainerSummary[].class))
        .filter(container -> container.imageId().equals(imageId))
        .map(container -> String.join(",", container.names()).replace("/", ""))
        .toList();
  }

  /**
   * Removes an image with all its names, even if a stopped container uses it. Returns the tags and
   * digests that Docker removed, or empty if the image did not exist.
   */
  public Optional<List<String>> remove(String imageId) {
    DockerRequest request =
        DockerRequest.delete("image_remove", getImagePath(imageId))
            .addQueryParameter("force", true);
    return docker
        .findJson(request, JsonNode.class)
        .map(items -> items.findValuesAsText("Untagged"));
  }

  /** Resolves {@code name} in its registry. {@code auth} is the {@code X-Registry-Auth} value. */
  public String getRemoteDigest(String name, String auth) {
    DockerRequest request =
        DockerRequest.get("image_probe", "/distribution/" + escapeReference(name) + "/json")
            .addHeader("X-Registry-Auth", auth);
    return docker.readJson(request, JsonNode.class).at("/Descriptor/digest").asText();
  }

  /**
   * Pulls one tag or digest, until it is complete or the thread is interrupted. {@code auth} is the
   * {@code X-Registry-Auth} value.
   */
  public void pull(
      String repository, String tagOrDigest, String auth, PullProgressMonitor monitor) {
    DockerRequest request =
        DockerRequest.post("image_pull", "/images/create")
            .addQueryParameter("fromImage", repository)
            .addQueryParameter("tag", tagOrDigest)
            .addHeader("X-Registry-Auth", auth)
            .setTimeout(PULL_TIMEOUT);
    docker.read(
        request,
        (response, _) -> {
          MappingIterator<JsonNode> messages =
              DockerJson.MAPPER.readerFor(JsonNode.class).readValues(response.getBody());
          while (messages.hasNextValue()) {
            JsonNode message = messages.nextValue();
            if (message.hasNonNull("errorDetail") || message.hasNonNull("error")) {
              String error =
                  message.at("/errorDetail/message").asText(message.path("error").asText());
              throw new CriException(Code.INTERNAL, Text.toSingleLine(error));
            }
            monitor.onMessage(
                message.path("id").asText(),
                message.path("status").asText(),
                message.at("/progressDetail/current").asLong());
          }
          return true;
        });
  }

  private static Description requireId(Description image) {
    if (image.id().isEmpty()) {
      throw new CriException(Code.INTERNAL, "Docker returned an image without an Id");
    }
    return image;
  }

  private static DockerRequest createInspectRequest(String reference) {
    return DockerRequest.get("image_inspect", getImagePath(reference) + "/json");
  }

  private static String getImagePath(String reference) {
    return "/images/" + escapeReference(reference);
  }

  private static String escapeReference(String reference) {
    if (!URL_PATH_SAFE.matcher(reference).matches()) {
      throw CriException.invalidArgument("image", Text.quote(reference) + " is not an image name");
    }
    return reference.replace("[", "%5B").replace("]", "%5D");
  }
}

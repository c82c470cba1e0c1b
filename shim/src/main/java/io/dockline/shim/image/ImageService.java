package io.dockline.shim.image;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.google.errorprone.annotations.CanIgnoreReturnValue;
import io.dockline.api.v1.ImageFilter;
import io.dockline.api.v1.ImageSpec;
import io.dockline.api.v1.ImageStatusRequest;
import io.dockline.api.v1.ImageStatusResponse;
import io.dockline.api.v1.PullImageRequest;
import io.dockline.api.v1.PullImageResponse;
import io.dockline.shim.docker.ContainerApi;
import io.dockline.shim.docker.ContainerFiles;
import io.dockline.shim.docker.ContainerdClient;
import io.dockline.shim.docker.DockerClient;
import io.dockline.shim.docker.DockerEngine;
import io.dockline.shim.docker.DockerEvent;
import io.dockline.shim.docker.ImageApi;
import io.dockline.shim.image.ImageTable.Row;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.EncodedListResponse;
import io.dockline.shim.util.SingleFlight;
import io.dockline.shim.util.Text;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * Implements the image RPCs, and resolves images for sandboxes and containers. Thread-safe. Only
 * the {@code image} field of an {@link ImageSpec} is used, because all of Docker's runtimes share
 * one image store.
 */
public final class ImageService {
  private static final String IMAGE_FIELD = "image.image";
  private static final String FILTER_FIELD = "filter." + IMAGE_FIELD;
  private static final String SANDBOX_IMAGE_FLAG = "--pod-infra-container-image";

  private final ImageApi docker;
  private final ImageRef sandboxImage;
  private final ImageCache cache;
  private final ImageRemover remover;
  private final ImagePuller puller;
  private final ImageUserDatabases userDatabases;
  private final SingleFlight<ImageInfo> sandboxPull = new SingleFlight<>(this::pullSandboxImage);

  /** Throws INVALID_ARGUMENT if {@link ImageSettings#sandboxImage} is malformed. */
  public ImageService(DockerClient client, DockerEngine engine, ImageSettings settings) {
    sandboxImage = ImageRef.parse(SANDBOX_IMAGE_FLAG, settings.sandboxImage());
    docker = new ImageApi(client);
    ContainerdClient containerd = new ContainerdClient(client);
    ImageProbe probe = new ImageProbe(new ContainerApi(client));
    PinPolicy pinPolicy = new PinPolicy(sandboxImage, settings.pinnedImages());
    cache =
        new ImageCache(
            new ImageInspector(docker, engine, containerd, probe),
            image -> image.toCri(pinPolicy.isPinned(image)));
    remover = new ImageRemover(docker, cache);
    puller =
        new ImagePuller(
            docker, engine, containerd, cache, remover, settings.pullProgressDeadline());
    userDatabases = new ImageUserDatabases(probe, new ContainerFiles(client), this::getVolumePaths);
  }

  public EncodedListResponse listImages(ImageFilter filter) {
    String reference = filter.getImage().getImage();
    if (!reference.isEmpty()) {
      return EncodedListResponse.of(
          findImage(FILTER_FIELD, reference).map(Row::message).stream().toList());
    }
    return callWithContext("list images", cache::listImages);
  }

  /** As {@link #listImages}, but empty if that would block. */
  public Optional<EncodedListResponse> listImagesIfCached(ImageFilter filter) {
    String reference = filter.getImage().getImage();
    return reference.isEmpty()
        ? cache.listImagesIfCached()
        : cache
            .findImageIfCached(ImageRef.parse(FILTER_FIELD, reference))
            .map(row -> EncodedListResponse.of(List.of(row.message())));
  }

  public ImageStatusResponse imageStatus(ImageStatusRequest request) {
    ImageStatusResponse.Builder response = ImageStatusResponse.newBuilder();
    Optional<Row> row = findImage(IMAGE_FIELD, request.getImage().getImage());
    row.map(Row::message).ifPresent(response::setImage);
    if (request.getVerbose() && row.isPresent()) {
      String id = row.get().image().id();
      callWithContext("inspect image " + id, () -> docker.inspectRaw(id))
          .ifPresent(description -> response.putInfo("info", toVerboseInfo(description)));
    }
    return response.build();
  }

  /** As {@link #imageStatus}, but empty if that would block. */
  public Optional<ImageStatusResponse> imageStatusIfCached(ImageStatusRequest request) {
    return cache
        .findImageIfCached(ImageRef.parse(IMAGE_FIELD, request.getImage().getImage()))
        .filter(_ -> !request.getVerbose())
        .map(row -> ImageStatusResponse.newBuilder().setImage(row.message()).build());
  }

  /** Interrupting the caller cancels the pull. */
  public PullImageResponse pullImage(PullImageRequest request) {
    ImageName name =
        requireName(IMAGE_FIELD, ImageRef.parse(IMAGE_FIELD, request.getImage().getImage()));
    String id = puller.pullImage(name, RegistryCredentials.of(request.getAuth(), name));
    return PullImageResponse.newBuilder().setImageRef(id).build();
  }

  /** Removes an image with all its names, or fails and changes nothing. */
  public void removeImage(ImageSpec spec) {
    ImageRef ref = ImageRef.parse(IMAGE_FIELD, spec.getImage());
    try {
      remover.removeImage(ref);
    } catch (CriException e) {
      throw e.withContext("remove image " + ref.query());
    }
  }

  /** Resolves a name, ID or ID prefix. Throws NOT_FOUND if there is no such image. */
  public ImageInfo getImageOrThrow(String reference) {
    return getCachedImageOrThrow(reference).toInfo();
  }

  public ImageUserDatabases getUserDatabases() {
    return userDatabases;
  }

  /** Returns the image of pause containers. If it is missing, all callers share one pull. */
  public ImageInfo ensureSandboxImage() {
    return findSandboxImage().orElseGet(sandboxPull::join);
  }

  /** Returns whether the sandbox image is present. Throws if it is neither present nor pullable. */
  public boolean probeSandboxImage() {
    if (findSandboxImage().isPresent()) {
      return true;
    }
    ImageName name = requireName(SANDBOX_IMAGE_FLAG, sandboxImage);
    callWithNodeCredentials(name, credentials -> puller.getRemoteDigest(name, credentials));
    return false;
  }

  /** Compares the cache with Docker's image list. */
  public void resync() {
    cache.resync();
  }

  /** Makes the next reads query Docker. Call it when Docker reports a cached image as missing. */
  public void invalidateCache() {
    cache.invalidateAll();
  }

  /** Runs on the thread that reads Docker's events, so it must not block. */
  public void onImageEvent(DockerEvent event) {
    try {
      cache.requestRefresh(ImageRef.parse("event", event.actor().id()));
    } catch (CriException _) {
      cache.invalidateAll();
    }
  }

  private Optional<Row> findImage(String field, String reference) {
    ImageRef ref = ImageRef.parse(field, reference);
    return callWithContext("inspect image " + ref.query(), () -> cache.findImage(ref));
  }

  private CachedImage getCachedImageOrThrow(String reference) {
    return findImage(IMAGE_FIELD, reference)
        .map(Row::image)
        .orElseThrow(
            () ->
                new CriException(Code.NOT_FOUND, "image " + Text.quote(reference) + " not found"));
  }

  private Set<String> getVolumePaths(String imageId) {
    return getCachedImageOrThrow(imageId).getConfigOrThrow().volumes().keySet();
  }

  private Optional<ImageInfo> findSandboxImage() {
    return cache.findImage(sandboxImage).map(row -> row.image().toInfo());
  }

  private ImageInfo pullSandboxImage() {
    // Another execution may have pulled it since the caller checked.
    Optional<ImageInfo> present = findSandboxImage();
    if (present.isPresent()) {
      return present.get();
    }
    ImageName name = requireName(SANDBOX_IMAGE_FLAG, sandboxImage);
    return getImageOrThrow(
        callWithNodeCredentials(name, credentials -> puller.pullImage(name, credentials)));
  }

  @CanIgnoreReturnValue
  private static <T> T callWithNodeCredentials(
      ImageName name, Function<RegistryCredentials, T> action) {
    List<String> details =
        new ArrayList<>(List.of("this is the sandbox image (" + SANDBOX_IMAGE_FLAG + ")"));
    try {
      return action.apply(DockerConfig.ofDefaultPaths().getCredentials(name, details::add));
    } catch (CriException e) {
      throw new CriException(e.code(), e.getMessage() + "; " + String.join("; ", details), e);
    }
  }

  private static ImageName requireName(String field, ImageRef ref) {
    if (ref.isId()) {
      throw CriException.invalidArgument(
          field, ref.key() + " is an image ID; only a name can be pulled");
    }
    return ImageName.parseOrThrow(field, ref.key());
  }

  /** Formats Docker's inspect response as the OCI image config that crictl users expect. */
  private static String toVerboseInfo(JsonNode description) {
    ObjectNode info = JsonNodeFactory.instance.objectNode();
    ObjectNode spec = info.putObject("imageSpec");
    for (String name : List.of("Created", "Author", "Architecture", "Variant", "Os", "Config")) {
      if (description.hasNonNull(name)) {
        spec.set(name.toLowerCase(Locale.ROOT), description.get(name));
      }
    }
    ObjectNode rootfs = spec.putObject("rootfs").put("type", "layers");
    description.at("/RootFS/Layers").forEach(rootfs.putArray("diff_ids")::add);
    return info.toString();
  }

  private static <T> T callWithContext(String context, Supplier<T> action) {
    try {
      return action.get();
    } catch (CriException e) {
      throw e.withContext(context);
    }
  }
}

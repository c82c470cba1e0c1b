package io.dockline.test.image;

import io.dockline.api.v1.AuthConfig;
import io.dockline.api.v1.Image;
import io.dockline.api.v1.ImageFilter;
import io.dockline.api.v1.ImageSpec;
import io.dockline.api.v1.ImageStatusRequest;
import io.dockline.api.v1.ImageStatusResponse;
import io.dockline.api.v1.ListImagesRequest;
import io.dockline.api.v1.PullImageRequest;
import io.dockline.api.v1.RemoveImageRequest;
import io.dockline.test.fixture.NodeTest;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.AfterEach;

/** Shorthands for the image RPCs, and a {@link MockRegistry} for each test. */
abstract class ImageTestBase extends NodeTest {
  final MockRegistry registry = new MockRegistry();

  @AfterEach
  final void closeRegistry() throws IOException {
    registry.close();
  }

  static ImageSpec toImageSpec(String image) {
    return ImageSpec.newBuilder().setImage(image).build();
  }

  final String pullImage(String image, AuthConfig.Builder auth) {
    return cri.getImageService()
        .pullImage(PullImageRequest.newBuilder().setImage(toImageSpec(image)).setAuth(auth).build())
        .getImageRef();
  }

  /** Returns null if {@code image} does not exist. */
  final Image getImageStatus(String image) {
    ImageStatusResponse response =
        cri.getImageService()
            .imageStatus(ImageStatusRequest.newBuilder().setImage(toImageSpec(image)).build());
    return response.hasImage() ? response.getImage() : null;
  }

  final List<Image> listImages(String image) {
    ImageFilter filter = ImageFilter.newBuilder().setImage(toImageSpec(image)).build();
    return cri.getImageService()
        .listImages(ListImagesRequest.newBuilder().setFilter(filter).build())
        .getImagesList();
  }

  final List<String> listImageIds() {
    return listImages("").stream().map(Image::getId).toList();
  }

  final void removeImage(String image) {
    cri.getImageService()
        .removeImage(RemoveImageRequest.newBuilder().setImage(toImageSpec(image)).build());
  }
}

package io.dockline.shim.image;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.Image;
import io.dockline.shim.image.ImageTable.Update;
import io.dockline.shim.util.EncodedListResponse;
import java.util.Set;
import org.junit.jupiter.api.Test;

class ImageTableTest {
  private static final String TAG = "r.io/app:1";

  private final ImageTable table = new ImageTable(image -> image.toCri(false));

  @Test
  void olderUpdateDoesNotRestoreRemovedImage() {
    try (Update olderUpdate = table.beginUpdate()) {
      try (Update removal = table.beginUpdate()) {
        removal.remove("a");
      }
      olderUpdate.put(TestImages.create("a", TAG));
    }

    assertThat(table.getRow("a")).isNull();
    assertThat(table.getRow(TAG)).isNull();
  }

  @Test
  void olderListDoesNotRemoveNewImage() {
    try (Update olderUpdate = table.beginUpdate()) {
      storeImage(TestImages.create("a", TAG));
      olderUpdate.retainAll(Set.of());
    }

    assertThat(table.getRow(TAG).image().id()).isEqualTo("a");
  }

  @Test
  void olderUpdateDoesNotMoveTagBack() {
    try (Update olderUpdate = table.beginUpdate()) {
      storeImage(TestImages.create("new", TAG));
      olderUpdate.put(TestImages.create("old", TAG, "r.io/app:0"));
    }

    assertThat(table.getRow(TAG).image().id()).isEqualTo("new");
    assertThat(table.getRow("old").message().getRepoTagsList()).containsExactly("r.io/app:0");
  }

  @Test
  void putWithMovedTagUntagsPreviousOwner() {
    storeImage(TestImages.create("old", TAG));

    assertThat(storeImage(TestImages.create("new", TAG))).containsExactly("old");
    assertThat(table.getRow("old").message().getRepoTagsList()).isEmpty();
  }

  @Test
  void getListResponseIsReusedWhileUnchanged() {
    storeImage(TestImages.create("a", TAG));
    EncodedListResponse first = table.getListResponse();
    storeImage(TestImages.create("a", TAG));

    assertThat(table.getListResponse()).isSameAs(first);
  }

  @Test
  void toCriQualifiesNamesAndSeparatesTagsFromDigests() {
    String digest = "app@sha256:" + "a".repeat(64);
    String id = "sha256:" + "b".repeat(64);

    Image image = TestImages.create(id, "<none>:<none>", digest, "app:1", digest, id).toCri(false);

    assertThat(image.getRepoTagsList()).containsExactly("docker.io/library/app:1");
    assertThat(image.getRepoDigestsList()).containsExactly("docker.io/library/" + digest);
    assertThat(image.getSize()).isPositive();
  }

  @Test
  void toCriReportsUidOrUsernameWithoutGroup() {
    assertThat(toCriWithUser("0:5").hasUid()).isTrue();
    assertThat(toCriWithUser("1003:1004").getUid().getValue()).isEqualTo(1003);
    assertThat(toCriWithUser("www-data:1004").getUsername()).isEqualTo("www-data");
    assertThat(toCriWithUser("").hasUid()).isFalse();
  }

  private static Image toCriWithUser(String user) {
    return TestImages.createWithUser(user, "a").toCri(false);
  }

  private Set<String> storeImage(CachedImage image) {
    try (Update update = table.beginUpdate()) {
      return update.put(image);
    }
  }
}

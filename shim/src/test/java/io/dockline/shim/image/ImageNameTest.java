package io.dockline.shim.image;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.net.URI;
import java.util.List;
import java.util.Random;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class ImageNameTest {
  private static final String HEX = "0123456789abcdef".repeat(4);
  private static final String DIGEST = "sha256:" + HEX;

  @ParameterizedTest
  @CsvSource({
    "busybox, docker.io/library/busybox:latest",
    "busybox:1, docker.io/library/busybox:1",
    "library/busybox:1, docker.io/library/busybox:1",
    "docker.io/busybox, docker.io/library/busybox:latest",
    "index.docker.io/me/app:V1.0_a-b, docker.io/me/app:V1.0_a-b",
    "localhost/app, localhost/app:latest",
    "localhost:5000, docker.io/library/localhost:5000",
    "host:5000/app, host:5000/app:latest",
    "Host/app, Host/app:latest",
    "[::1]:5000/a/b__c/d--e.f:1, [::1]:5000/a/b__c/d--e.f:1",
    "app@DIGEST, docker.io/library/app@DIGEST",
    "r.io/app:1@DIGEST, r.io/app@DIGEST",
    "HEX, DIGEST",
    "DIGEST, DIGEST"
  })
  void parseQualifiesNames(String text, String expected) {
    assertThat(ImageRef.parse("image", expandPlaceholders(text)).key())
        .isEqualTo(expandPlaceholders(expected));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "",
        " app",
        "app\n",
        "App",
        "app:",
        "app:-1",
        "app/",
        "/app",
        "a//b",
        "../app",
        "a/../b",
        "r.io/./a",
        "app?force=1",
        "app#",
        "a%2fb",
        "app@sha256:abc",
        "https://r.io/app",
        "a___b",
        "r.io:port/app",
        "äpp"
      })
  void parseRejectsMalformedNames(String text) {
    assertThatThrownBy(() -> ImageRef.parse("image.image", text))
        .hasMessageStartingWith("image.image: ")
        .hasMessageContaining("is not an image name");
  }

  @Test
  void parseRejectsLongNameAndTruncatesItInError() {
    assertThat(ImageName.parse("r.io/" + "a".repeat(255))).isPresent();
    assertThat(ImageName.parse("r.io/" + "a".repeat(256))).isEmpty();
    assertThatThrownBy(() -> ImageName.parseOrThrow("image", "a/".repeat(1 << 20)))
        .message()
        .hasSizeLessThan(500);
  }

  @Test
  void parseErrorOmitsPasswordInName() {
    assertThatThrownBy(() -> ImageName.parseOrThrow("image", "me:hunter2@r.io/app"))
        .hasMessageNotContaining("hunter2");
  }

  @Test
  void hexReferenceIsBothNameAndIdPrefix() {
    ImageRef ref = ImageRef.parse("image", "0123");

    assertThat(ref).isEqualTo(new ImageRef("docker.io/library/0123:latest", "0123"));
    assertThat(ref.matches(TestImages.create(DIGEST))).isTrue();
  }

  @Test
  void parsePreservesComponentsOfGeneratedNames() {
    Random random = new Random(1);
    for (int i = 0; i < 2000; i++) {
      String registry =
          pickRandom(random, "r.io", "localhost", "a-b.c:443", "10.0.0.1:5000", "[fd::1]");
      String path = "a" + joinRandom(random, 6, "b", "7", "/c", ".d", "_e", "__f", "--g");
      String tag = "_" + joinRandom(random, 8, "A", "z", "0", ".", "-", "_");
      boolean hasDigest = random.nextBoolean();

      assertThat(
              ImageName.parse(registry + "/" + path + ":" + tag + (hasDigest ? "@" + DIGEST : "")))
          .contains(new ImageName(registry, path, hasDigest ? DIGEST : tag));
    }
  }

  @Test
  void parsedNameRoundTripsAndIsUrlPathSafe() throws Exception {
    Random random = new Random(2);
    int accepted = 0;
    for (int i = 0; i < 50_000; i++) {
      String text =
          joinRandom(
              random,
              7,
              "a",
              "b1",
              "Z",
              "/",
              "/",
              ".",
              "..",
              ":",
              "5",
              "-",
              "_",
              "?",
              "#",
              "%",
              " ",
              "@" + DIGEST,
              "docker.io/");
      for (ImageName name : ImageName.parse(text).stream().toList()) {
        accepted++;
        String path = "/images/" + name + "/json";
        assertThat(ImageName.parse(name.toString())).as(text).contains(name);
        assertThat(new URI(path).normalize().getPath()).as(text).isEqualTo(path);
      }
    }
    assertThat(accepted).isGreaterThan(1000);
  }

  @Test
  void getRefForPrefersRequestedDigestThenRepository() {
    String other = "sha256:" + "f".repeat(64);
    List<String> digests = List.of("a.io/x@" + DIGEST, "b.io/x@" + DIGEST, "b.io/x@" + other);
    ImageInfo image = new ImageInfo("id", List.of(), digests, "", "");

    assertThat(image.getRefFor("b.io/x:1@" + other)).isEqualTo(digests.get(2));
    assertThat(image.getRefFor("b.io/x:1")).isEqualTo(digests.get(1));
    assertThat(image.getRefFor("")).isEqualTo(digests.get(0));
    assertThat(new ImageInfo("id", List.of(), List.of(), "", "").getRefFor("x")).isEqualTo("id");
  }

  private static String expandPlaceholders(String text) {
    return text.replace("DIGEST", DIGEST).replace("HEX", HEX);
  }

  private static String pickRandom(Random random, String... choices) {
    return choices[random.nextInt(choices.length)];
  }

  private static String joinRandom(Random random, int maxCount, String... pieces) {
    return random
        .ints(random.nextInt(maxCount + 1), 0, pieces.length)
        .mapToObj(i -> pieces[i])
        .collect(Collectors.joining());
  }
}

package io.dockline.shim.image;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class ImagePatternTest {
  private static final String ID = "sha256:" + "ab".repeat(32);
  private static final String DIGEST = "sha256:" + "db".repeat(32);

  @ParameterizedTest
  @CsvSource({
    "busybox, busybox:1, true",
    "busybox:1, busybox:1, true",
    "busybox:1, busybox:10, false",
    "busybox, r.io/busybox:1, false",
    "library/busybox, busybox:1, true",
    "docker.io/busybox:1*, busybox:1.36, true",
    "index.docker.io/team/*, team/app:1, true",
    "r.io:5000/team/*, r.io:5000/team/sub/app:1, true",
    "r.io/*, rxio/app:1, false",
    "[::1]:5000/*, [::1]:5000/app:1, true",
    "*db*, r.io/app@DIGEST, false",
    "r.io/app, r.io/app@DIGEST, true",
    "r.io:5000/app@DIGEST, r.io:5000/app@DIGEST, true",
    "r.io/app:1@DIGEST, r.io/app@DIGEST, true",
    "ID, <none>:<none>, true",
    "*, <none>:<none>, false"
  })
  void matchesComparesEverySpellingOfAName(String pattern, String name, boolean expected) {
    CachedImage image = TestImages.create(ID, name.replace("DIGEST", DIGEST));

    assertThat(
            ImagePattern.parse(pattern.replace("DIGEST", DIGEST).replace("ID", ID)).matches(image))
        .isEqualTo(expected);
  }

  @Test
  void matchesWithAnySubstringReplacedByWildcardIsTrue() {
    Random random = new Random(1);
    String name = "r.io:5000/team/app_1:v1.0-rc";
    for (int i = 0; i < 500; i++) {
      int start = random.nextInt(name.length() + 1);
      int end = random.nextInt(start, name.length() + 1);
      String pattern = name.substring(0, start) + "*" + name.substring(end);

      assertThat(ImagePattern.parse(pattern).matches(TestImages.create(ID, name)))
          .as(pattern)
          .isTrue();
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"App", "a b", "app:?", "^app.*$", "r.io/team/"})
  void parseRejectsPatternThatCannotMatch(String pattern) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> ImagePattern.parse(pattern))
        .withMessageContaining(pattern);
  }
}

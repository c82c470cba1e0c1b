package io.dockline.shim.image;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.shim.docker.DockerJson;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class DockerConfigTest {
  /** me:pass:word */
  private static final String AUTH = "bWU6cGFzczp3b3Jk";

  private final List<String> warnings = new ArrayList<>();
  @TempDir Path directory;

  @ParameterizedTest
  @CsvSource({
    "r.io, r.io/pause, pass:word",
    "https://R.io/v2/, r.io/pause, pass:word",
    "https://index.docker.io/v1/, pause, pass:word",
    "r.io/team/, r.io/team/pause, pass:word",
    "r.io/team, r.io/teammate/pause, ''",
    "r.io, r.io:5000/pause, ''",
    "r.io, other.r.io/pause, ''"
  })
  void getCredentialsMatchesOnlyTheImagesRegistry(String key, String image, String password)
      throws IOException {
    assertThat(getPassword(image, "{'auths': {'" + key + "': {'auth': '" + AUTH + "'}}}"))
        .isEqualTo(password);
    assertThat(warnings).isEmpty();
  }

  @Test
  void getCredentialsPrefersFirstFileAndLongestPath() throws IOException {
    String first = "{'auths': {'r.io': {'password': 'a'}, 'r.io/team': {'password': 'b'}}}";

    assertThat(getPassword("r.io/team/pause", "{}", first, first.replace("'b'", "'c'")))
        .isEqualTo("b");
  }

  @Test
  void getCredentialsIgnoresBomCrlfAndKeyCase() throws IOException {
    assertThat(
            getPassword(
                "r.io/x", "\uFEFF{\r\n'Auths': {'r.io': {'AUTH': ' " + AUTH + "\\n'}}}\r\n"))
        .isEqualTo("pass:word");
  }

  @Test
  void getCredentialsReportsUnusableFileWithoutItsContent() throws IOException {
    assertThat(
            getPassword(
                "r.io/x",
                "{'auths':\n{'r.io': {'auth': hunter2}}}",
                "{'auths': {'r.io': {'auth': 'hunter2!'}}}",
                "{'auths': {'r.io': {}}, 'credsStore': 'pass'}"))
        .isEmpty();

    assertThat(warnings)
        .containsExactly(
            directory + "/0 is not valid JSON at line 2",
            directory + "/1: auth.auth: is not the base64 form of USER:PASSWORD",
            directory + "/2 names a credential helper, which dockline does not run");
  }

  private String getPassword(String image, String... contents) throws IOException {
    List<Path> files = new ArrayList<>(List.of(directory.resolve("missing")));
    for (int i = 0; i < contents.length; i++) {
      files.add(Files.writeString(directory.resolve("" + i), contents[i].replace('\'', '"')));
    }
    RegistryCredentials credentials =
        new DockerConfig(files).getCredentials(ImageName.parseOrThrow("", image), warnings::add);
    JsonNode header =
        DockerJson.MAPPER.readTree(
            new String(Base64.getUrlDecoder().decode(credentials.toAuthHeader()), UTF_8));
    return header.path("password").asText();
  }
}

package io.dockline.shim.image;

import static io.dockline.shim.util.JsonFields.getIgnoringCase;

import com.fasterxml.jackson.core.JacksonException;
import com.fasterxml.jackson.core.JsonLocation;
import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.api.v1.AuthConfig;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.stream.Stream;

/** The files in which {@code docker login} stores credentials. They are read on every pull. */
final class DockerConfig {
  private final List<Path> files;

  DockerConfig(List<Path> files) {
    this.files = files;
  }

  /** A service has no {@code HOME}, so the user's home also comes from the user database. */
  static DockerConfig ofDefaultPaths() {
    List<Path> directories = new ArrayList<>();
    Optional.ofNullable(System.getenv("DOCKER_CONFIG")).map(Path::of).ifPresent(directories::add);
    directories.add(Path.of("/var/lib/kubelet"));
    Stream.of(System.getenv("HOME"), System.getProperty("user.home"), "/")
        .filter(home -> home != null && home.startsWith("/"))
        .forEach(home -> directories.add(Path.of(home, ".docker")));
    return new DockerConfig(
        directories.stream()
            .distinct()
            .map(directory -> directory.resolve("config.json"))
            .toList());
  }

  /**
   * Returns the first credentials for {@code image}. An unusable file is reported to {@code
   * onWarning} and does not fail the pull, which may need no credentials.
   */
  RegistryCredentials getCredentials(ImageName image, Consumer<String> onWarning) {
    for (Path file : files) {
      if (!Files.exists(file)) {
        continue;
      }
      try {
        JsonNode config = DockerJson.MAPPER.readTree(file.toFile());
        Optional<AuthConfig> auth =
            findEntry(getIgnoringCase(config, "auths"), image)
                .map(DockerConfig::toAuthConfig)
                .filter(candidate -> candidate.getSerializedSize() > 0);
        if (auth.isPresent()) {
          return RegistryCredentials.of(auth.get(), image);
        }
        if (!getIgnoringCase(config, "credsStore").asText().isEmpty()
            || findEntry(getIgnoringCase(config, "credHelpers"), image).isPresent()) {
          onWarning.accept(file + " names a credential helper, which dockline does not run");
        }
      } catch (JacksonException e) {
        // Jackson's own message quotes the file.
        JsonLocation location = e.getLocation();
        onWarning.accept(
            file
                + " is not valid JSON"
                + (location == null ? "" : " at line " + location.getLineNr()));
      } catch (IOException | CriException e) {
        onWarning.accept(file + ": " + e.getMessage());
      }
    }
    return RegistryCredentials.NONE;
  }

  /** Returns the entry for the registry of {@code image} with the longest matching path prefix. */
  private static Optional<JsonNode> findEntry(JsonNode entries, ImageName image) {
    return entries
        .propertyStream()
        .filter(entry -> RegistryCredentials.isRegistryOf(entry.getKey(), image))
        .filter(entry -> ("/" + image.path() + "/").startsWith(getPath(entry.getKey()) + "/"))
        .max(Comparator.comparingInt(entry -> getPath(entry.getKey()).length()))
        .map(Map.Entry::getValue);
  }

  private static String getPath(String address) {
    return RegistryCredentials.stripScheme(address)
        .replaceFirst("^[^/]*(/v[12](?=/|$))?", "")
        .replaceFirst("/$", "");
  }

  private static AuthConfig toAuthConfig(JsonNode entry) {
    return AuthConfig.newBuilder()
        .setAuth(getIgnoringCase(entry, "auth").asText(""))
        .setUsername(getIgnoringCase(entry, "username").asText(""))
        .setPassword(getIgnoringCase(entry, "password").asText(""))
        .setIdentityToken(getIgnoringCase(entry, "identitytoken").asText(""))
        .setRegistryToken(getIgnoringCase(entry, "registrytoken").asText(""))
        .build();
  }
}

package io.dockline.shim.image;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import io.dockline.api.v1.AuthConfig;
import io.dockline.shim.util.CriException;
import java.util.Base64;
import java.util.List;
import java.util.Locale;
import java.util.Set;

/** Credentials for one pull, exposed only through {@link #toAuthHeader}. */
final class RegistryCredentials {
  static final RegistryCredentials NONE = new RegistryCredentials("", "", "", "");

  private static final Set<String> DOCKER_HUB_HOSTS =
      Set.of("index.docker.io", "registry-1.docker.io");

  private final String user;
  private final String password;
  private final String identityToken;
  private final String registryToken;

  private RegistryCredentials(
      String user, String password, String identityToken, String registryToken) {
    this.user = user;
    this.password = password;
    this.identityToken = identityToken;
    this.registryToken = registryToken;
  }

  /**
   * Returns {@link #NONE} if {@code auth} names a server other than the registry of {@code image}.
   */
  static RegistryCredentials of(AuthConfig auth, ImageName image) {
    if (!auth.getServerAddress().isEmpty() && !isRegistryOf(auth.getServerAddress(), image)) {
      return NONE;
    }
    String[] userAndPassword =
        auth.getUsername().isEmpty() && !auth.getAuth().isEmpty()
            ? decodeBasicAuth(auth.getAuth())
            : new String[] {auth.getUsername(), auth.getPassword()};
    return new RegistryCredentials(
        userAndPassword[0], userAndPassword[1], auth.getIdentityToken(), auth.getRegistryToken());
  }

  /** Whether {@code address}, such as {@code https://index.docker.io/v1/}, hosts {@code image}. */
  static boolean isRegistryOf(String address, ImageName image) {
    String host = stripScheme(address).split("/", 2)[0];
    return (DOCKER_HUB_HOSTS.contains(host) ? ImageName.DOCKER_HUB : host)
        .equalsIgnoreCase(image.registry());
  }

  static String stripScheme(String address) {
    return address.strip().toLowerCase(Locale.ROOT).replaceFirst("^https?://", "");
  }

  private static String[] decodeBasicAuth(String auth) {
    String[] userAndPassword;
    try {
      // The base64 command breaks long values into lines.
      userAndPassword =
          new String(Base64.getDecoder().decode(auth.replaceAll("\\s", "")), UTF_8).split(":", 2);
    } catch (IllegalArgumentException _) {
      userAndPassword = new String[0];
    }
    if (userAndPassword.length != 2) {
      throw CriException.invalidArgument("auth.auth", "is not the base64 form of USER:PASSWORD");
    }
    return userAndPassword;
  }

  /** Returns the value of {@code X-Registry-Auth}. */
  String toAuthHeader() {
    String json =
        JsonNodeFactory.instance
            .objectNode()
            .put("username", user)
            .put("password", password)
            .put("identitytoken", identityToken)
            .put("registrytoken", registryToken)
            .toString();
    return Base64.getUrlEncoder().encodeToString(json.getBytes(UTF_8));
  }

  /** Masks the secrets in {@code message}: Docker relays registry errors, which may quote them. */
  String redact(String message) {
    String basicAuth =
        password.isEmpty()
            ? ""
            : Base64.getEncoder().encodeToString((user + ":" + password).getBytes(UTF_8));
    String redacted = message;
    for (String secret : List.of(basicAuth, identityToken, registryToken, password)) {
      redacted = secret.isEmpty() ? redacted : redacted.replace(secret, "***");
    }
    return redacted;
  }
}

package io.dockline.shim.doctor;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.spec.RuntimeHandlers;
import java.io.IOException;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Checks that Docker's default OCI runtime can run the specs that this engine writes. */
final class OciRuntimeCheck {
  private static final Pattern VERSION = Pattern.compile("(\\d{1,4})\\.(\\d{1,4})");

  private OciRuntimeCheck() {}

  /** {@code hasTimeNamespaces} is whether the kernel has them, and dockerd's config allows them. */
  static Finding run(EngineInfo engine, boolean hasTimeNamespaces) throws IOException {
    String name = engine.defaultRuntime();
    if (name.equals(RuntimeHandlers.WRAPPER)) {
      return Finding.problem(
          "Docker's default-runtime is " + name + ", which only relays to another runtime",
          "set default-runtime in daemon.json to runc, and run `systemctl reload docker`");
    }
    if (hasTimeNamespaces && requestsTimeNamespace(engine) && lacksTimeNamespaces(engine, name)) {
      return Finding.problem(
          "%s is too old for Docker %s, which gives each container a time namespace"
              .formatted(name, engine.serverVersion()),
          "install runc 1.2.6 or later; or set `\"features\": {\"time-namespaces\": false}` in"
              + " daemon.json, and restart Docker");
    }
    return Finding.ok("Docker's default runtime is " + name);
  }

  /** https://github.com/moby/moby/pull/52326, first released in 29.5. */
  private static boolean requestsTimeNamespace(EngineInfo engine) {
    Matcher version = VERSION.matcher(engine.serverVersion());
    return version.lookingAt()
        && Integer.parseInt(version.group(1)) * 1000 + Integer.parseInt(version.group(2)) >= 29_005;
  }

  private static boolean lacksTimeNamespaces(EngineInfo engine, String name) throws IOException {
    String features = RuntimeHandlers.getFeatures(engine, name);
    if (features.isEmpty()) {
      // runc reports features from 1.1. Nothing is known about another runtime that reports none.
      return name.equals("runc");
    }
    JsonNode namespaces = DockerJson.MAPPER.readTree(features).at("/linux/namespaces");
    return namespaces.isArray()
        && namespaces.valueStream().noneMatch(type -> type.asText().equals("time"));
  }
}

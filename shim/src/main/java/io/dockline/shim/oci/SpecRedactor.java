package io.dockline.shim.oci;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;

/** Removes from an OCI spec what may be a secret, so that a status can show the rest. Pure. */
public final class SpecRedactor {
  private static final String REDACTED = "<redacted>";

  private SpecRedactor() {}

  /** Replaces environment values, and arguments, into which kubelet expands such values. */
  public static ObjectNode redact(ObjectNode spec) {
    redactCommand(spec.path("process"));
    spec.path("hooks").forEach(stage -> stage.forEach(SpecRedactor::redactCommand));
    return spec;
  }

  private static void redactCommand(JsonNode command) {
    if (command.path("env") instanceof ArrayNode variables) {
      for (int i = 0; i < variables.size(); i++) {
        String variable = variables.get(i).asText();
        variables.set(i, variable.substring(0, variable.indexOf('=') + 1) + REDACTED);
      }
    }
    if (command.path("args") instanceof ArrayNode arguments) {
      for (int i = 1; i < arguments.size(); i++) {
        arguments.set(i, REDACTED);
      }
    }
  }
}

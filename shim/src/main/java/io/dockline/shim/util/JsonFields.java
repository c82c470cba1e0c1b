package io.dockline.shim.util;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import java.util.Map;

/** Looks up JSON fields as Go's {@code encoding/json} matches them to struct fields. */
public final class JsonFields {
  private JsonFields() {}

  /**
   * Returns the field of {@code object} called {@code name}, else the first whose name differs only
   * in letter case, else a {@link MissingNode}.
   */
  public static JsonNode getIgnoringCase(JsonNode object, String name) {
    return object.has(name)
        ? object.path(name)
        : object
            .propertyStream()
            .filter(field -> field.getKey().equalsIgnoreCase(name))
            .map(Map.Entry::getValue)
            .findFirst()
            .orElseGet(MissingNode::getInstance);
  }
}

package io.dockline.shim.cni;

import com.fasterxml.jackson.core.JsonLocation;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.StreamWriteFeature;
import com.fasterxml.jackson.core.io.JsonEOFException;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.shim.util.CriException;
import java.io.IOException;

/** Parses and serializes the JSON of CNI configs, requests and results. */
final class CniJson {
  /**
   * libcni re-encodes numbers, so that {@code 1500.0} and {@code 1e7} reach a plugin as integers.
   * Go rejects the original spellings for an integer field.
   */
  private static final ObjectMapper MAPPER =
      new ObjectMapper()
          .enable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS)
          .enable(DeserializationFeature.USE_BIG_DECIMAL_FOR_FLOATS)
          .enable(StreamWriteFeature.WRITE_BIGDECIMAL_AS_PLAIN.mappedFeature());

  private CniJson() {}

  static ObjectNode createObject() {
    return MAPPER.createObjectNode();
  }

  /** The exception's message never quotes {@code content}, since a config may contain a token. */
  static JsonNode parse(byte[] content) throws IOException {
    try {
      return MAPPER.readTree(content);
    } catch (JsonProcessingException e) {
      JsonLocation location = e.getLocation();
      String position =
          location == null
              ? ""
              : " at line %d, column %d".formatted(location.getLineNr(), location.getColumnNr());
      String cause =
          e instanceof JsonEOFException
              ? "unexpected end of input"
              : "a syntax error, such as a comment or a trailing comma";
      throw new IOException("not valid JSON" + position + ": " + cause, e);
    }
  }

  static ObjectNode parseObject(byte[] content) throws IOException {
    JsonNode root = parse(content);
    if (root instanceof ObjectNode object) {
      return object;
    }
    throw new IOException(root.isMissingNode() ? "the file is empty" : "not a JSON object");
  }

  static byte[] toBytes(JsonNode node) {
    try {
      return MAPPER.writeValueAsBytes(node);
    } catch (JsonProcessingException e) {
      throw CriException.fromIoException("serialize the CNI config", e);
    }
  }
}

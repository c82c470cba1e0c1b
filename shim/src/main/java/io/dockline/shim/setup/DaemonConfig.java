package io.dockline.shim.setup;

import com.fasterxml.jackson.core.JsonLocation;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.TextNode;
import com.google.common.base.CharMatcher;
import io.dockline.shim.setup.JsonObjectText.Member;
import io.dockline.shim.spec.RuntimeHandlers;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;

/**
 * The text of a {@code daemon.json}, and the edits that setup makes to it. Immutable.
 *
 * <p>As in Docker 23 and later, a byte order mark is ignored, and a blank file is an empty object.
 *
 * @see <a
 *     href="https://github.com/moby/moby/blob/docker-v29.7.2/daemon/config/config.go">getConflictFreeConfiguration</a>
 */
public final class DaemonConfig {
  static final String RUNTIMES = "runtimes";
  static final String LIVE_RESTORE = "live-restore";

  private static final CharMatcher PADDING = CharMatcher.anyOf(" \t\r\n\uFEFF");

  private final JsonObjectText root;

  private DaemonConfig(JsonObjectText root) {
    this.root = root;
  }

  /** Fails with INVALID_ARGUMENT, and a message that has the line but no value of the file. */
  static DaemonConfig parse(String content) {
    String text = PADDING.matchesAllOf(content) ? content + "{}\n" : content;
    int start = PADDING.negate().indexIn(text);
    if (text.charAt(start) != '{') {
      throw newSyntaxError("it does not start with '{', so it is not a JSON object");
    }
    DaemonConfig config = new DaemonConfig(parseObject(text, start));
    if (!text.substring(config.root.end()).isBlank()) {
      throw newSyntaxError("it has text after the '}' that closes the JSON object");
    }
    config.validateEditedKeys();
    return config;
  }

  private static JsonObjectText parseObject(String text, int start) {
    try {
      return JsonObjectText.parse(text, start);
    } catch (JsonProcessingException e) {
      JsonLocation location = e.getLocation() == null ? JsonLocation.NA : e.getLocation();
      // Jackson's message quotes an unrecognized token, which may be part of a credential.
      String reason = e.getOriginalMessage().replaceFirst("(?s)(?<=token) '.*|:.*| \\(start.*", "");
      throw newSyntaxError(
          "invalid JSON at line %d, column %d: %s"
              .formatted(location.getLineNr(), location.getColumnNr(), Text.toSingleLine(reason)));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Go's decoder merges repeated objects, and folds case where dockerd's own checks do not. */
  private void validateEditedKeys() {
    for (Member member : root.members()) {
      for (String key : List.of(RUNTIMES, LIVE_RESTORE)) {
        if (member.name().equalsIgnoreCase(key) && !member.name().equals(key)) {
          throw newSyntaxError(
              "line %d has the key \"%s\", which dockerd spells \"%s\""
                  .formatted(member.line(), member.name(), key));
        }
      }
    }
    Optional<Member> liveRestore = findMember(root, LIVE_RESTORE);
    if (liveRestore.filter(m -> !m.value().isBoolean() && !m.value().isNull()).isPresent()) {
      throw newSyntaxError(
          "\"live-restore\" at line %d must be true or false, without quotes"
              .formatted(liveRestore.get().line()));
    }
    Optional<Member> runtimes = findMember(root, RUNTIMES);
    if (runtimes.filter(m -> !m.value().isObject() && !m.value().isNull()).isPresent()) {
      throw newSyntaxError(
          "\"runtimes\" at line %d must be an object".formatted(runtimes.get().line()));
    }
    findRuntime(RuntimeHandlers.WRAPPER);
  }

  private static Optional<Member> findMember(JsonObjectText object, String name) {
    List<Member> matches = object.members().stream().filter(m -> m.name().equals(name)).toList();
    if (matches.size() > 1) {
      throw newSyntaxError(
          "the key \"%s\" is at both line %d and line %d: merge the two"
              .formatted(name, matches.get(0).line(), matches.get(1).line()));
    }
    return matches.stream().findFirst();
  }

  private static CriException newSyntaxError(String message) {
    return new CriException(Code.INVALID_ARGUMENT, message);
  }

  String getText() {
    return root.text();
  }

  boolean isEmpty() {
    return root.members().isEmpty();
  }

  List<String> listKeys() {
    return root.members().stream().map(Member::name).toList();
  }

  Optional<JsonNode> findValue(String key) {
    return findMember(root, key).map(Member::value);
  }

  public Optional<JsonNode> findRuntime(String name) {
    return findRuntimes().flatMap(runtimes -> findMember(runtimes, name)).map(Member::value);
  }

  private Optional<JsonObjectText> findRuntimes() {
    return findMember(root, RUNTIMES)
        .filter(member -> member.value().isObject())
        .map(member -> parseObject(getText(), member.valueStart()));
  }

  /** Sets a top-level key, which is appended if it is absent. */
  DaemonConfig withValue(String key, String valueJson) {
    return parse(
        findMember(root, key)
            .map(member -> root.replaceValue(member, valueJson))
            .orElseGet(() -> root.add(key, valueJson)));
  }

  DaemonConfig withoutKey(String key) {
    return findMember(root, key).map(member -> parse(root.remove(member))).orElse(this);
  }

  /** Adds the runtime {@link RuntimeHandlers#WRAPPER}, which must be absent. */
  DaemonConfig withWrapper(Path wrapper) {
    return findRuntimes()
        .map(runtimes -> parse(runtimes.add(RuntimeHandlers.WRAPPER, formatRuntime(wrapper))))
        .orElseGet(() -> withValue(RUNTIMES, "{}").withWrapper(wrapper));
  }

  DaemonConfig withoutWrapper() {
    return findRuntimes()
        .flatMap(runtimes -> findMember(runtimes, RuntimeHandlers.WRAPPER).map(runtimes::remove))
        .map(DaemonConfig::parse)
        .orElse(this);
  }

  static String formatRuntime(Path wrapper) {
    return "{\"path\": " + TextNode.valueOf(wrapper.toString()) + "}";
  }
}

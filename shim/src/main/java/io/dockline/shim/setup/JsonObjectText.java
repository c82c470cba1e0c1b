package io.dockline.shim.setup;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.shim.docker.DockerJson;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/**
 * An object inside a JSON text. An edit returns the whole text, changed only where the member is
 * added or removed. Offsets are indexes into {@code text}, and each end is exclusive.
 */
record JsonObjectText(String text, int start, int end, List<Member> members) {
  private static final String DEFAULT_INDENT = "  ";

  record Member(String name, JsonNode value, int line, int start, int valueStart, int end) {}

  /** Parses the object that begins at offset {@code start}, and ignores the text after it. */
  static JsonObjectText parse(String text, int start) throws IOException {
    // Masking the prefix keeps the parser's offsets, lines and columns those of the whole text.
    String masked = text.substring(0, start).replaceAll("[^\r\n]", " ");
    String input = " ".repeat(start - masked.length()) + masked + text.substring(start);
    List<Member> members = new ArrayList<>();
    try (JsonParser parser = DockerJson.MAPPER.createParser(input.toCharArray())) {
      parser.nextToken();
      while (parser.nextToken() == JsonToken.FIELD_NAME) {
        String name = parser.currentName();
        int line = parser.currentTokenLocation().getLineNr();
        int memberStart = (int) parser.currentTokenLocation().getCharOffset();
        parser.nextToken();
        int valueStart = (int) parser.currentTokenLocation().getCharOffset();
        JsonNode value = DockerJson.MAPPER.readTree(parser);
        int memberEnd = (int) parser.currentLocation().getCharOffset();
        members.add(new Member(name, value, line, memberStart, valueStart, memberEnd));
      }
      return new JsonObjectText(
          text, start, (int) parser.currentLocation().getCharOffset(), members);
    }
  }

  /** Appends a member, separated from the last one as that is from its predecessor. */
  String add(String name, String valueJson) {
    String member = "\"" + name + "\": " + valueJson;
    if (members.isEmpty()) {
      String newline = (text.contains("\r\n") ? "\r\n" : "\n") + getLineIndent(start);
      return splice(start + 1, end - 1, newline + DEFAULT_INDENT + member + newline);
    }
    Member last = members.getLast();
    String separator =
        text.substring(text.substring(0, last.start()).stripTrailing().length(), last.start());
    return splice(last.end(), last.end(), "," + separator + member);
  }

  /** The inverse of {@link #add}, except that an emptied object is written without whitespace. */
  String remove(Member member) {
    int index = members.indexOf(member);
    if (members.size() == 1) {
      return splice(start + 1, end - 1, "");
    }
    return index == 0
        ? splice(member.start(), members.get(1).start(), "")
        : splice(members.get(index - 1).end(), member.end(), "");
  }

  String replaceValue(Member member, String valueJson) {
    return splice(member.valueStart(), member.end(), valueJson);
  }

  private String getLineIndent(int offset) {
    String line = text.substring(text.lastIndexOf('\n', offset) + 1, offset);
    return line.substring(0, line.length() - line.stripLeading().length());
  }

  private String splice(int from, int to, String replacement) {
    return text.substring(0, from) + replacement + text.substring(to);
  }
}

package io.dockline.shim.setup;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class DaemonConfigTest {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final Path WRAPPER = Path.of("/etc/a \"b\"/wrapper");
  private static final List<String> WHITESPACE = List.of("", " ", "\n  ", "\r\n\t", "\n\n    ");
  private static final List<String> MEMBERS =
      List.of(
          "\"debug\":true",
          "\"mtu\" : 1450",
          "\"ratio\": 1.50e0",
          "\"labels\": [\"a=}\", \"\\\"runtimes\\\": {\", \"é😀\"]",
          "\"log-opts\": {\"runtimes\": \"x\", \"live-restore\": \"y\"}",
          "\"bip\": null",
          "\"data-root\": \"/d\\u0061ta\"",
          "\"runtimes\": { \"nvidia\": {\"path\": \"n\", \"runtimeArgs\": []} }");

  @Test
  void editsKeepEveryOtherValueAndTheirInverseRestoresTheText() throws IOException {
    Random random = new Random(14);
    for (int i = 0; i < 2000; i++) {
      String text = generateConfig(random);
      ObjectNode expected = (ObjectNode) JSON.readTree(text.replace("\uFEFF", ""));
      boolean hadRuntimes = expected.has("runtimes");
      expected.put("live-restore", true);
      expected.withObjectProperty("runtimes").putObject("dockline").put("path", WRAPPER.toString());

      DaemonConfig edited =
          DaemonConfig.parse(text).withWrapper(WRAPPER).withValue("live-restore", "true");
      DaemonConfig reverted = edited.withoutWrapper().withoutKey("live-restore");

      assertThat(JSON.readTree(edited.getText().replace("\uFEFF", "")))
          .as(text)
          .isEqualTo(expected);
      assertThat((hadRuntimes ? reverted : reverted.withoutKey("runtimes")).getText())
          .isEqualTo(text);
    }
  }

  private static String generateConfig(Random random) {
    List<String> members = new ArrayList<>(MEMBERS);
    Collections.shuffle(members, random);
    List<String> padded =
        members.subList(0, 1 + random.nextInt(members.size())).stream()
            .map(member -> pickWhitespace(random) + member + pickWhitespace(random))
            .toList();
    return (random.nextBoolean() ? "\uFEFF" : "")
        + pickWhitespace(random)
        + "{"
        + String.join(",", padded)
        + "}"
        + pickWhitespace(random);
  }

  private static String pickWhitespace(Random random) {
    return WHITESPACE.get(random.nextInt(WHITESPACE.size()));
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "{}\n", "{\n}\n", "{\n  \"runtimes\": null\n}\n"})
  void withWrapperIndentsAnEmptyConfig(String text) {
    assertThat(DaemonConfig.parse(text).withWrapper(Path.of("/w")).getText())
        .isEqualTo("{\n  \"runtimes\": {\n    \"dockline\": {\"path\": \"/w\"}\n  }\n}\n");
  }

  @Test
  void withoutWrapperKeepsTheRuntimesAfterIt() {
    String text = "{\"runtimes\": {\"dockline\": {}, \"crun\": {}}}";

    assertThat(DaemonConfig.parse(text).withoutWrapper().getText())
        .isEqualTo("{\"runtimes\": {\"crun\": {}}}");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          {~"debug": true,~}                          | invalid JSON at line 3
          {~// comment~}                              | invalid JSON at line 2
          {"log-opts": {"token": secret}}             | Unrecognized token
          {"debug": true                              | end-of-input
          []                                          | not a JSON object
          {} {}                                       | text after
          {"Runtimes": {}}                            | dockerd spells "runtimes"
          {"runtimes": {},~"runtimes": {}}            | line 1 and line 2
          {"runtimes": {"dockline": 1, "dockline": 2}} | "dockline" is at both
          {"runtimes": []}                            | must be an object
          {"live-restore": "true"}                    | true or false
          """)
  void parseRejectsInvalidConfigWithItsCauseAndNoValue(String text, String expectedMessage) {
    assertThatThrownBy(() -> DaemonConfig.parse(text.replace('~', '\n')))
        .isInstanceOf(CriException.class)
        .hasMessageContaining(expectedMessage)
        .hasMessageNotContaining("secret");
  }
}

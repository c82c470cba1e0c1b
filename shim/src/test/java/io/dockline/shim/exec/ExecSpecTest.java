package io.dockline.shim.exec;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.shim.docker.DockerJson;
import io.dockline.streaming.TerminalSize;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Test;

class ExecSpecTest {
  private static final ExecSpec PROBE = new ExecSpec(List.of("a", "b c"), false, false, null);

  @Test
  void toProcessReplacesCommandAndTerminalAndPreservesOtherFields() throws IOException {
    String others =
        "'env': ['A=b'], 'selinuxLabel': 's', 'apparmorProfile': 'p', 'future': {'x': 1}";

    JsonNode process =
        translate(PROBE, "{'args': ['sh'], 'terminal': true, 'consoleSize': {}, " + others + "}");

    assertThat(process)
        .isEqualTo(parse("{'args': ['a', 'b c'], 'terminal': false, " + others + "}"));
  }

  @Test
  void toProcessWithTtySetsSizeAndDefaultsTerm() throws IOException {
    ExecSpec shell = new ExecSpec(List.of("sh"), true, true, new TerminalSize(80, 24));

    assertThat(translate(shell, "{}").path("consoleSize"))
        .isEqualTo(parse("{'width': 80, 'height': 24}"));
    assertThat(translate(shell, "{}").path("env")).hasToString("[\"TERM=xterm\"]");
    assertThat(translate(shell, "{'env': ['TERM=vt100']}").path("env"))
        .hasToString("[\"TERM=vt100\"]");
    assertThat(translate(shell, "{'env': ['A=b']}").path("env"))
        .hasToString("[\"A=b\",\"TERM=xterm\"]");
  }

  private static JsonNode translate(ExecSpec spec, String json) throws IOException {
    ObjectNode original = parse(json);
    ObjectNode process = spec.toProcess(original);
    assertThat(original).as("the process that other execs share").isEqualTo(parse(json));
    return process;
  }

  private static ObjectNode parse(String json) throws IOException {
    return (ObjectNode) DockerJson.MAPPER.readTree(json.replace('\'', '"'));
  }
}

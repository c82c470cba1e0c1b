package io.dockline.shim.oci;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class RuntimeScriptTest {
  private static final String ALPHABET = "a '\"\\$\n;";

  @Test
  void parseOfFormattedRandomCommandReturnsCommand() {
    Random random = new Random(1);
    for (int i = 0; i < 5000; i++) {
      List<String> command = createWords(random, 1 + random.nextInt(4));

      assertThat(RuntimeScript.parse(RuntimeScript.format(command))).contains(command);
    }
  }

  @Test
  void shellPassesFormattedWordsUnchanged() throws IOException {
    List<String> words = createWords(new Random(2), 200);
    String script =
        RuntimeScript.format(Stream.concat(Stream.of("printf", "%s|"), words.stream()).toList());

    Process shell = new ProcessBuilder("sh", "-c", script, "sh", "last").start();

    assertThat(new String(shell.getInputStream().readAllBytes(), UTF_8))
        .isEqualTo(String.join("|", words) + "|last|");
  }

  @Test
  void parseOfOtherScriptReturnsEmpty() {
    assertThat(RuntimeScript.parse("A='b' exec 'runc' \"$@\"\n")).isEmpty();
  }

  private static List<String> createWords(Random random, int count) {
    return Stream.generate(() -> createWord(random)).limit(count).toList();
  }

  private static String createWord(Random random) {
    StringBuilder word = new StringBuilder();
    random
        .ints(random.nextInt(6), 0, ALPHABET.length())
        .forEach(index -> word.append(ALPHABET.charAt(index)));
    return word.toString();
  }
}

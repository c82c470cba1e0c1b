package io.dockline.shim.exec;

import static io.dockline.shim.linux.Rlimit.UNLIMITED;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.linux.Rlimit;
import java.io.IOException;
import java.math.BigInteger;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;

class ExecRlimitsTest {
  private static final String NOFILE = "RLIMIT_NOFILE";
  private static final String CORE = "RLIMIT_CORE";

  @Test
  void applyToPrefersSpecLimitsAndSetsInheritedLimitsThatDiffer() throws IOException {
    Rlimit stack = new Rlimit(8, UNLIMITED);
    ObjectNode process =
        parse("{'rlimits': [{'type': 'RLIMIT_AS', 'soft': 5, 'hard': 18446744073709551615}]}");
    Map<String, Rlimit> shim =
        Map.of(
            "RLIMIT_STACK",
            stack,
            "RLIMIT_AS",
            new Rlimit(1, 1),
            CORE,
            new Rlimit(UNLIMITED, UNLIMITED),
            NOFILE,
            new Rlimit(8191, 8192));
    Map<String, Rlimit> server = Map.of("RLIMIT_STACK", stack, CORE, new Rlimit(0, 0));

    new ExecRlimits(server, shim, Map.of(NOFILE, new Rlimit(2048, 4096)), true).applyTo(process);

    assertThat(process.path("rlimits").valueStream().map(ExecRlimitsTest::formatLimit))
        .containsExactlyInAnyOrder(
            "RLIMIT_AS 5 18446744073709551615",
            "RLIMIT_CORE 18446744073709551615 18446744073709551615",
            "RLIMIT_NOFILE 2048 8192");
  }

  @Test
  void applyToWithRandomLimitsSetsOnlyLimitsThatKernelAccepts() throws IOException {
    Random random = new Random(1);
    for (int round = 0; round < 2000; round++) {
      Map<String, Rlimit> server = createLimits(random);
      ObjectNode process = parse("{}");

      new ExecRlimits(server, createLimits(random), createLimits(random), false).applyTo(process);

      assertThat(process.path("rlimits")).isNotEmpty();
      for (JsonNode limit : process.path("rlimits")) {
        long serverHard = server.get(limit.path("type").asText()).hard();
        assertThat(limit.path("hard").bigIntegerValue())
            .isBetween(
                limit.path("soft").bigIntegerValue(),
                new BigInteger(Long.toUnsignedString(serverHard)));
      }
    }
  }

  private static Map<String, Rlimit> createLimits(Random random) {
    return Map.of(NOFILE, createLimit(random), CORE, createLimit(random));
  }

  private static Rlimit createLimit(Random random) {
    long[] values = {0, 256, 1024, 524_288, UNLIMITED};
    int hardIndex = random.nextInt(values.length);
    return new Rlimit(values[random.nextInt(hardIndex + 1)], values[hardIndex]);
  }

  private static String formatLimit(JsonNode limit) {
    return limit.path("type").asText() + " " + limit.path("soft") + " " + limit.path("hard");
  }

  private static ObjectNode parse(String json) throws IOException {
    return (ObjectNode) DockerJson.MAPPER.readTree(json.replace('\'', '"'));
  }
}

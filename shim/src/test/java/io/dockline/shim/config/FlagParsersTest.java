package io.dockline.shim.config;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.net.InetSocketAddress;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class FlagParsersTest {
  @ParameterizedTest
  @CsvSource({
    "'', 127.0.0.1, 0",
    "127.0.0.2, 127.0.0.2, 0",
    "127.0.0.2:80, 127.0.0.2, 80",
    "::1, ::1, 0",
    "[::1], ::1, 0",
    "[::1]:65535, ::1, 65535"
  })
  void parseAddressDefaultsToLoopbackAndPortZero(String text, String host, int port) {
    assertThat(FlagParsers.parseAddress(text)).isEqualTo(new InetSocketAddress(host, port));
  }

  @Test
  void parseAddressWithOnlyAPortReturnsWildcardAddress() {
    assertThat(FlagParsers.parseAddress(":80")).isEqualTo(new InetSocketAddress(80));
  }

  @ParameterizedTest
  @ValueSource(strings = {":65536", ":-1", "127.0.0.1:http", "[::1", "[::1]80"})
  void parseAddressRejectsMalformedText(String text) {
    assertThatThrownBy(() -> FlagParsers.parseAddress(text))
        .hasMessageContainingAll(text, "HOST:PORT");
  }

  @Test
  void parseImagePatternsSkipsBlankElementsAndNamesInvalidOne() {
    assertThat(FlagParsers.parseImagePatterns(" busybox, ,r.io/* ,")).hasSize(2);
    assertThatThrownBy(() -> FlagParsers.parseImagePatterns("busybox,App"))
        .hasMessageContaining("\"App\"");
  }
}

package io.dockline.shim.cni;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.Text;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Translates a pod's bandwidth annotations to the {@code bandwidth} capability, in bits. */
final class Bandwidth {
  /** A Kubernetes quantity: a number with an exponent, a binary suffix or a decimal suffix. */
  private static final Pattern QUANTITY =
      Pattern.compile(
          "(?<number>\\+?(?:\\d{1,99}(?:\\.\\d{0,99})?|\\.\\d{1,99}))"
              + "(?:[eE](?<exponent>[+-]?0*\\d{1,2})|(?<binary>[KMGTPE])i|(?<decimal>[numkMGTPE]))?");

  /** In steps of a factor of 1000; the space represents the absence of a suffix. */
  private static final String DECIMAL_SUFFIXES = "num kMGTPE";

  private static final BigDecimal MIN_RATE = new BigDecimal("1e3");
  private static final BigDecimal MAX_RATE = new BigDecimal("1e15");

  /** A token bucket that is smaller than a jumbo frame would drop every such frame. */
  private static final int MIN_BURST_BITS = 16 * 1024 * Byte.SIZE;

  private Bandwidth() {}

  /** Returns an empty object if {@code annotations} sets no limit. */
  static ObjectNode parseAnnotations(Map<String, String> annotations) {
    ObjectNode limits = CniJson.createObject();
    for (String direction : List.of("ingress", "egress")) {
      String key = "kubernetes.io/" + direction + "-bandwidth";
      String value = annotations.get(key);
      if (value != null) {
        long rate = parseRate("config.annotations[" + key + "]", value);
        // The burst is one second of traffic. A larger one lets a transfer exceed the rate for
        // long.
        limits
            .put(direction + "Rate", rate)
            .put(direction + "Burst", Math.clamp(rate, MIN_BURST_BITS, Integer.MAX_VALUE));
      }
    }
    return limits;
  }

  private static long parseRate(String field, String value) {
    Matcher quantity = QUANTITY.matcher(value.strip());
    if (quantity.matches()) {
      // Kubernetes rounds up before it checks the range.
      BigDecimal rate =
          new BigDecimal(quantity.group("number"))
              .multiply(getMultiplier(quantity))
              .setScale(0, RoundingMode.CEILING);
      if (rate.compareTo(MIN_RATE) >= 0 && rate.compareTo(MAX_RATE) <= 0) {
        return rate.longValueExact();
      }
    }
    throw CriException.invalidArgument(
        field, Text.quote(value) + " is not a rate in bit/s between 1k and 1P, such as 10M");
  }

  private static BigDecimal getMultiplier(Matcher quantity) {
    String exponent = quantity.group("exponent");
    if (exponent != null) {
      return BigDecimal.ONE.scaleByPowerOfTen(Integer.parseInt(exponent));
    }
    String binarySuffix = quantity.group("binary");
    if (binarySuffix != null) {
      return BigDecimal.valueOf(1024).pow("KMGTPE".indexOf(binarySuffix) + 1);
    }
    String decimalSuffix = quantity.group("decimal");
    return decimalSuffix == null
        ? BigDecimal.ONE
        : BigDecimal.ONE.scaleByPowerOfTen(
            3 * (DECIMAL_SUFFIXES.indexOf(decimalSuffix) - DECIMAL_SUFFIXES.indexOf(' ')));
  }
}

package io.dockline.shim.cni;

import com.google.common.net.InetAddresses;
import java.math.BigInteger;
import java.net.InetAddress;
import java.util.regex.Pattern;

/** IP addresses and CIDRs, in the syntax that Go's {@code net} package accepts. */
public final class IpAddresses {
  /** Stricter than the JDK, which also accepts short forms, leading zeros, zones and brackets. */
  private static final Pattern ADDRESS =
      Pattern.compile("((0|[1-9]\\d*)\\.){3}(0|[1-9]\\d*)|\\p{XDigit}*:[\\p{XDigit}:.]+");

  private static final Pattern PREFIX_LENGTH = Pattern.compile("\\d{1,3}");

  private IpAddresses() {}

  static boolean isAddress(String text) {
    return ADDRESS.matcher(text).matches() && InetAddresses.isInetAddress(text);
  }

  static boolean isCidr(String text) {
    String[] parts = text.split("/", -1);
    return parts.length == 2
        && isAddress(parts[0])
        && PREFIX_LENGTH.matcher(parts[1]).matches()
        && Integer.parseInt(parts[1]) <= getBitCount(text);
  }

  public static boolean isIpv6(String addressOrCidr) {
    return addressOrCidr.contains(":");
  }

  /** Returns whether both arguments are valid CIDRs that have an address in common. */
  public static boolean overlaps(String firstCidr, String secondCidr) {
    if (!isCidr(firstCidr) || !isCidr(secondCidr) || isIpv6(firstCidr) != isIpv6(secondCidr)) {
      return false;
    }
    int hostBitCount =
        getBitCount(firstCidr) - Math.min(getPrefixLength(firstCidr), getPrefixLength(secondCidr));
    BigInteger difference =
        InetAddresses.toBigInteger(parseAddress(firstCidr))
            .xor(InetAddresses.toBigInteger(parseAddress(secondCidr)));
    return difference.bitLength() <= hostBitCount;
  }

  /** Returns the address of a valid {@code cidr} in the canonical form of RFC 5952. */
  static String getAddress(String cidr) {
    return InetAddresses.toAddrString(parseAddress(cidr));
  }

  private static InetAddress parseAddress(String cidr) {
    return InetAddresses.forString(cidr.substring(0, cidr.indexOf('/')));
  }

  private static int getPrefixLength(String cidr) {
    return Integer.parseInt(cidr.substring(cidr.indexOf('/') + 1));
  }

  private static int getBitCount(String cidr) {
    return isIpv6(cidr) ? 128 : 32;
  }
}

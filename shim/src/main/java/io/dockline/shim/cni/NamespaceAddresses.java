package io.dockline.shim.cni;

import com.google.common.net.InetAddresses;
import io.dockline.shim.linux.NetworkNamespaces;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.net.Inet4Address;
import java.net.InetAddress;
import java.net.NetworkInterface;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads a pod's addresses from the kernel, for pods that have no CNI result from dockline. */
public final class NamespaceAddresses {
  /** The JDK always lists the host's IPv6 addresses, whichever namespace the thread is in. */
  private static final Path IPV6_TABLE = Path.of("/proc/thread-self/net/if_inet6");

  /** A row with global scope and the permanent flag, which excludes autoconfigured addresses. */
  private static final Pattern STATIC_ADDRESS_ROW =
      Pattern.compile("(\\p{XDigit}{32}) \\S+ \\S+ 00 [89a-f]\\S +" + Attachment.INTERFACE_NAME);

  private NamespaceAddresses() {}

  /** Returns the addresses of the pod's interface in the network {@code namespace}, IPv4 first. */
  public static List<String> readAddresses(Path namespace) {
    try {
      return NetworkNamespaces.call(namespace, NamespaceAddresses::readCurrentNamespace).stream()
          .map(InetAddresses::toAddrString)
          .toList();
    } catch (IOException e) {
      throw CriException.fromIoException("read the pod's addresses in " + namespace, e);
    }
  }

  private static List<InetAddress> readCurrentNamespace() throws IOException {
    List<InetAddress> addresses = new ArrayList<>();
    NetworkInterface podInterface = NetworkInterface.getByName(Attachment.INTERFACE_NAME);
    if (podInterface != null) {
      // The JDK lists addresses in the reverse of the kernel's order.
      addresses.addAll(
          podInterface.inetAddresses().filter(Inet4Address.class::isInstance).toList().reversed());
    }
    for (String row :
        Files.exists(IPV6_TABLE) ? Files.readAllLines(IPV6_TABLE) : List.<String>of()) {
      Matcher match = STATIC_ADDRESS_ROW.matcher(row);
      if (match.matches()) {
        addresses.add(InetAddress.getByAddress(HexFormat.of().parseHex(match.group(1))));
      }
    }
    return addresses;
  }
}

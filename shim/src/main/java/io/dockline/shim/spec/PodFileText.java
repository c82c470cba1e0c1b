package io.dockline.shim.spec;

import static io.dockline.shim.util.CriException.invalidArgument;

import io.dockline.api.v1.DNSConfig;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.util.Text;
import java.util.List;
import java.util.regex.Pattern;

/** The text of a pod's {@code resolv.conf} and {@code hosts}. */
public final class PodFileText {
  /** The kernel's limit is 64 bytes. */
  private static final Pattern HOSTNAME = Pattern.compile("[\\w.-]{0,64}");

  /** No control character, so that an entry cannot add a line to the file. */
  private static final Pattern DNS_ENTRY = Pattern.compile("\\P{Cntrl}{0,1024}");

  private PodFileText() {}

  static void validateConfig(PodSandboxConfig config) {
    if (!HOSTNAME.matcher(config.getHostname()).matches()) {
      throw invalidArgument(
          "config.hostname",
          Text.quote(config.getHostname()) + " must be at most 64 letters, digits, _, . or -");
    }
    checkDnsEntries("config.dns_config.servers", config.getDnsConfig().getServersList());
    checkDnsEntries("config.dns_config.searches", config.getDnsConfig().getSearchesList());
    checkDnsEntries("config.dns_config.options", config.getDnsConfig().getOptionsList());
  }

  public static String formatResolvConf(DNSConfig dns) {
    StringBuilder text = new StringBuilder();
    if (dns.getSearchesCount() > 0) {
      text.append("search ").append(String.join(" ", dns.getSearchesList())).append('\n');
    }
    dns.getServersList().forEach(server -> text.append("nameserver ").append(server).append('\n'));
    if (dns.getOptionsCount() > 0) {
      text.append("options ").append(String.join(" ", dns.getOptionsList())).append('\n');
    }
    return text.toString();
  }

  public static String formatHosts(String hostname, List<String> addresses) {
    StringBuilder text =
        new StringBuilder("127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n");
    addresses.forEach(address -> text.append(address).append('\t').append(hostname).append('\n'));
    return text.toString();
  }

  private static void checkDnsEntries(String field, List<String> entries) {
    RequestValidator.checkCount(field, entries);
    for (String entry : entries) {
      if (!DNS_ENTRY.matcher(entry).matches()) {
        throw invalidArgument(
            field,
            Text.quote(entry) + " must have at most 1024 characters, and no control character");
      }
    }
  }
}

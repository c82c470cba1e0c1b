package io.dockline.shim.linux;

import java.io.IOException;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Calls the host's systemd. Each call has its own connection, so none is broken by an earlier
 * {@code daemon-reexec}, and systemd queues no signals for an idle client.
 */
final class SystemdBusClient implements SystemdManager {
  /** The socket that {@code systemctl} uses as root. It needs no D-Bus daemon. */
  private static final String ADDRESS = "unix:path=/run/systemd/private";

  private static final String SERVICE = "org.freedesktop.systemd1";
  private static final String MANAGER_PATH = "/org/freedesktop/systemd1";
  private static final String MANAGER_INTERFACE = SERVICE + ".Manager";
  private static final Pattern NUMBER = Pattern.compile("[0-9]{1,9}");
  private static final Pattern ESCAPED_IN_PATH = Pattern.compile("[^A-Za-z0-9]");

  private volatile int cachedVersion;

  @Override
  public int getVersion() throws IOException {
    if (cachedVersion == 0) {
      String version = getString(MANAGER_PATH, MANAGER_INTERFACE, "Version");
      Matcher number = NUMBER.matcher(version);
      if (!number.find()) {
        throw new IOException("systemd's Version is \"" + version + "\", expected a number");
      }
      cachedVersion = Integer.parseInt(number.group());
    }
    return cachedVersion;
  }

  @Override
  public String getOomPolicy(String scope) throws IOException {
    String label =
        ESCAPED_IN_PATH
            .matcher(scope)
            .replaceAll(match -> "_%02x".formatted((int) match.group().charAt(0)));
    return getString(MANAGER_PATH + "/unit/" + label, SERVICE + ".Scope", "OOMPolicy");
  }

  @Override
  public void setProperties(String unit, List<Property> properties) throws IOException {
    try (SdBusCall call = new SdBusCall()) {
      call.begin(ADDRESS, SERVICE, MANAGER_PATH, MANAGER_INTERFACE, "SetUnitProperties");
      call.appendString(unit);
      // The "runtime" argument: the properties are not stored under /etc.
      call.appendBoolean(true);
      call.openContainer('a', "(sv)");
      for (Property property : properties) {
        call.openContainer('r', "sv");
        call.appendString(property.name());
        switch (property) {
          case Amount amount -> {
            call.openContainer('v', "t");
            call.appendUint64(amount.value());
          }
          case Mask mask -> {
            call.openContainer('v', "ay");
            call.appendBytes(mask.bits().toByteArray());
          }
        }
        call.closeContainer();
        call.closeContainer();
      }
      call.closeContainer();
      call.send();
    }
  }

  private static String getString(String path, String interfaceName, String property)
      throws IOException {
    try (SdBusCall call = new SdBusCall()) {
      call.begin(ADDRESS, SERVICE, path, "org.freedesktop.DBus.Properties", "Get");
      call.appendString(interfaceName);
      call.appendString(property);
      call.send();
      return call.readStringVariant();
    }
  }
}

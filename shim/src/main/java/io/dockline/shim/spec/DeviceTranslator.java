package io.dockline.shim.spec;

import static io.dockline.shim.util.CriException.invalidArgument;

import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.Device;
import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.nio.file.Path;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;

/** Translates a container's device nodes and CDI devices. */
final class DeviceTranslator {
  private static final Pattern PERMISSIONS = Pattern.compile("[rwm]{1,3}");
  private static final Pattern CDI_NAME = Pattern.compile("[\\w.-]+/[\\w.-]+=[\\w.:-]+");

  /** Device plugins that predate the CDI field name their devices in these annotations. */
  private static final String CDI_ANNOTATION = "cdi.k8s.io/";

  private DeviceTranslator() {}

  static void apply(ContainerConfig config, HostInfo host, ContainerSpec.HostConfig hostConfig) {
    RequestValidator.checkCount("config.devices", config.getDevicesList());
    for (Device device : config.getDevicesList()) {
      hostConfig.devices.add(toDockerDevice(device, host));
    }
    RequestValidator.checkCount("config.CDI_devices", config.getCDIDevicesList());
    Set<String> names = new LinkedHashSet<>();
    config.getCDIDevicesList().forEach(device -> names.add(device.getName()));
    config
        .getAnnotationsMap()
        .forEach(
            (key, value) -> {
              if (key.startsWith(CDI_ANNOTATION)) {
                names.addAll(List.of(value.split(",")));
              }
            });
    for (String name : names) {
      if (!CDI_NAME.matcher(name).matches()) {
        throw invalidArgument(
            "config.CDI_devices", Text.quote(name) + " must be vendor/class=name");
      }
      if (host.getEngineInfo().cdiSpecDirs().isEmpty()) {
        throw invalidArgument(
            "config.CDI_devices",
            "CDI is disabled in Docker; "
                + Text.quote(name)
                + " needs Docker 28.2, or 25 with features.cdi");
      }
    }
    if (!names.isEmpty()) {
      hostConfig.deviceRequests.add(new ContainerSpec.DeviceRequest("cdi", List.copyOf(names)));
    }
  }

  private static ContainerSpec.Device toDockerDevice(Device device, HostInfo host) {
    RequestValidator.parseAbsolutePath("config.devices.container_path", device.getContainerPath());
    Path source =
        RequestValidator.parseAbsolutePath("config.devices.host_path", device.getHostPath());
    String permissions = device.getPermissions().isEmpty() ? "rwm" : device.getPermissions();
    if (!PERMISSIONS.matcher(permissions).matches()) {
      throw invalidArgument(
          "config.devices.permissions",
          Text.quote(permissions) + " must be a combination of r, w and m");
    }
    try {
      return new ContainerSpec.Device(
          host.resolveDevice(source).toString(), device.getContainerPath(), permissions);
    } catch (IOException e) {
      throw SecurityContextTranslator.toInvalidArgument("config.devices.host_path", e);
    }
  }
}

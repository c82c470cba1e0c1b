package io.dockline.shim.oci;

import com.fasterxml.jackson.core.JacksonException;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.UserNamespace;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.spec.RuntimeHandlers;
import io.dockline.shim.spec.UserNamespaces;
import io.dockline.shim.util.AtomicFiles;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;

/** Makes the bundle that containerd wrote for a wrapped container ready for the real runtime. */
public record BundleEditor(Supplier<EngineInfo> engine, Cgroups cgroups) {
  public void editBundle(Path bundle, WrappedContainer container) throws IOException {
    if (!bundle.isAbsolute() || !bundle.endsWith(container.id())) {
      throw new IOException(bundle + " is not the bundle of " + container.id());
    }
    EngineInfo info = engine.get();
    PodSandboxConfig pod = container.sandbox().getConfig();
    List<String> command =
        RuntimeHandlers.getCommand(info, container.sandbox().getRuntimeHandler());
    Path file = bundle.resolve("config.json");
    ObjectNode spec = readSpec(file);
    SpecEditor.edit(spec, container.sandboxId(), pod, container.config());
    ResourceEditor.edit(
        spec, container.config().getLinux().getResources(), cgroups, info.usesSystemd());
    Optional<UserNamespace> userNamespace = UserNamespaces.find(pod);
    if (userNamespace.isPresent()) {
      UserNamespaceMounts.mount(
          spec, container, userNamespace.get(), Path.of(info.dockerRootDir()));
    }
    Files.write(file, DockerJson.MAPPER.writeValueAsBytes(spec));
    // Written last: the wrapper takes it as the proof of the edit.
    AtomicFiles.write(
        bundle.resolve(RuntimeScript.FILE_NAME),
        RuntimeScript.format(command).getBytes(StandardCharsets.UTF_8));
  }

  private static ObjectNode readSpec(Path file) throws IOException {
    try {
      return DockerJson.MAPPER.readValue(Files.readAllBytes(file), ObjectNode.class);
    } catch (JacksonException _) {
      // Jackson's message quotes the content, which has environment values.
      throw new IOException(file + " is not a JSON object");
    }
  }
}

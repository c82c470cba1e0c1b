package io.dockline.shim.persistence;

import io.dockline.api.v1.ContainerConfig;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.persistence.format.Stored;
import java.io.IOException;
import java.util.Base64;
import java.util.List;
import java.util.Map;

/**
 * The Docker label from which a sandbox or container is listed and torn down if its state file is
 * lost. Monitoring tools export labels, so it is the record without fields that can hold a secret.
 */
public final class IdentityLabel {
  public static final String KEY = "io.dockline.record";

  /** Set by kubelet, which restarts a container that lacks them. None contains user secrets. */
  private static final List<String> RETAINED_ANNOTATIONS =
      List.of(
          "io.kubernetes.container.hash",
          "io.kubernetes.container.hashWithoutResources",
          "io.kubernetes.container.restartCount",
          "io.kubernetes.container.terminationMessagePath",
          "io.kubernetes.container.terminationMessagePolicy",
          "io.kubernetes.pod.terminationGracePeriod");

  private IdentityLabel() {}

  public static String of(SandboxRecord record) {
    SandboxRecord.Builder redacted = record.toBuilder().clearPhase();
    redacted.getConfigBuilder().clearAnnotations();
    return encode(Stored.newBuilder().setSandbox(redacted).build());
  }

  public static String of(ContainerRecord record) {
    ContainerRecord.Builder redacted = record.toBuilder().clearRequestDigest();
    ContainerConfig.Builder config = redacted.getConfigBuilder().clearAnnotations().clearMounts();
    config.getImageBuilder().clearAnnotations();
    Map<String, String> annotations = record.getConfig().getAnnotationsMap();
    for (String key : RETAINED_ANNOTATIONS) {
      String value = annotations.get(key);
      if (value != null) {
        config.putAnnotations(key, value);
      }
    }
    return encode(Stored.newBuilder().setContainer(redacted).build());
  }

  public static Stored parse(String label, String containerName) throws IOException {
    try {
      return RecordCodec.decode(Base64.getDecoder().decode(label), "the label of " + containerName);
    } catch (IllegalArgumentException e) {
      throw new IOException("label " + KEY + " is not base64", e);
    }
  }

  private static String encode(Stored record) {
    return Base64.getEncoder().encodeToString(RecordCodec.encode(record));
  }
}

package io.dockline.shim.cni;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.dockline.shim.util.AtomicFiles;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The node's pod CIDRs. Kubelet sends them only once, so they are persisted. Thread-safe. */
final class PodCidrStore {
  private static final int MAX_CIDR_COUNT = 16;

  private final Path directory;
  private final Path file;
  private final List<String> flagCidrs;

  /** Null until {@link #file} has been read. */
  @GuardedBy("this")
  private @Nullable List<String> kubeletCidrs;

  PodCidrStore(Path directory, String podCidrFlag) {
    this.directory = directory;
    this.file = directory.resolve("dockline-pod-cidrs-v1");
    this.flagCidrs = parse("--pod-cidr", podCidrFlag);
  }

  /** Returns kubelet's CIDRs, or those of {@code --pod-cidr} if kubelet has sent none. */
  synchronized List<String> getCidrs() {
    if (kubeletCidrs == null) {
      try {
        kubeletCidrs = parse(file.toString(), Files.readString(file));
      } catch (IOException | CriException _) {
        kubeletCidrs = List.of();
      }
    }
    return kubeletCidrs.isEmpty() ? flagCidrs : kubeletCidrs;
  }

  /** Stores kubelet's comma-separated CIDRs. A blank {@code text} changes nothing. */
  synchronized void setCidrs(String text) {
    List<String> cidrs = parse("runtime_config.network_config.pod_cidr", text);
    if (cidrs.isEmpty()) {
      return;
    }
    kubeletCidrs = cidrs;
    try {
      AtomicFiles.createDirectory(directory);
      AtomicFiles.write(file, (String.join(",", cidrs) + "\n").getBytes(UTF_8));
    } catch (IOException e) {
      throw CriException.fromIoException("store the pod CIDR in " + file, e);
    }
  }

  private static List<String> parse(String field, String text) {
    List<String> cidrs =
        text.isBlank() ? List.of() : Arrays.stream(text.split(",", -1)).map(String::strip).toList();
    if (cidrs.size() > MAX_CIDR_COUNT || !cidrs.stream().allMatch(IpAddresses::isCidr)) {
      throw CriException.invalidArgument(
          field,
          "%s is not a list of at most %d CIDRs, such as 10.244.1.0/24,fd00::/64"
              .formatted(Text.quote(text), MAX_CIDR_COUNT));
    }
    return cidrs;
  }
}

package io.dockline.shim.spec;

import com.google.common.collect.Sets;
import io.dockline.api.v1.Mount;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.Text;
import java.nio.file.Path;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Collectors;

/**
 * Keeps an image's {@code VOLUME} from hiding a pod's mount. Docker omits the anonymous volume only
 * if a mount has the same path, and otherwise orders mounts by their number of path components,
 * without resolving symbolic links. A pod's mount that reaches a volume through a link is therefore
 * rewritten to the volume's own path, which is the same directory.
 */
public final class VolumeAliases {
  private static final Path ROOT = Path.of("/");
  private static final Comparator<Path> BY_DEPTH = Comparator.comparingInt(Path::getNameCount);

  private final Set<Path> volumes;
  private final Set<Path> targets;
  private final Map<Path, Path> resolvedPaths;

  private VolumeAliases(Set<Path> volumes, Set<Path> targets, Map<Path, Path> resolvedPaths) {
    this.volumes = volumes;
    this.targets = targets;
    this.resolvedPaths = resolvedPaths;
  }

  /**
   * Returns {@code mounts} with container paths that take precedence over {@code imageVolumes}.
   *
   * @param linkResolver maps paths in the image to their forms without symbolic links. It is called
   *     at most once, and only if a volume has no mount at its own path.
   */
  public static List<Mount> rewriteMounts(
      List<Mount> mounts,
      Collection<String> imageVolumes,
      Function<Set<Path>, Map<Path, Path>> linkResolver) {
    RequestValidator.checkCount("config.mounts", mounts);
    Set<Path> volumes =
        imageVolumes.stream().map(VolumeAliases::parseVolume).collect(Collectors.toSet());
    Set<Path> targets = mounts.stream().map(VolumeAliases::parseTarget).collect(Collectors.toSet());
    if (targets.isEmpty() || targets.containsAll(volumes)) {
      return mounts;
    }
    VolumeAliases aliases =
        new VolumeAliases(volumes, targets, linkResolver.apply(Sets.union(volumes, targets)));
    return mounts.stream().map(aliases::rewriteMount).toList();
  }

  private Path getResolved(Path path) {
    return Objects.requireNonNull(resolvedPaths.get(path));
  }

  private Mount rewriteMount(Mount mount) {
    // A nested mount moves with the outermost one, which hides the image's links below it.
    Path target = parseTarget(mount);
    Path outermost = target;
    for (Path parent = target.getParent(); parent != null; parent = parent.getParent()) {
      outermost = targets.contains(parent) ? parent : outermost;
    }
    Path rewritten = rewriteTarget(outermost).resolve(outermost.relativize(target));
    return mount.toBuilder().setContainerPath(rewritten.toString()).build();
  }

  private Path rewriteTarget(Path target) {
    List<Path> enclosingVolumes =
        volumes.stream()
            .filter(volume -> !targets.contains(volume))
            .filter(volume -> getResolved(target).startsWith(getResolved(volume)))
            .sorted(BY_DEPTH.reversed().thenComparing(Comparator.naturalOrder()))
            .toList();
    if (enclosingVolumes.stream().allMatch(volume -> overridesVolume(target, volume))) {
      return target;
    }
    Path deepest = enclosingVolumes.getFirst();
    Path rewritten = deepest.resolve(getResolved(deepest).relativize(getResolved(target)));
    // Moving a mount away from a volume's path would make Docker create that volume.
    if (volumes.contains(target)
        || !enclosingVolumes.stream().allMatch(volume -> overridesVolume(rewritten, volume))) {
      throw CriException.invalidArgument(
          "config.mounts.container_path",
          "%s would be hidden by the image's VOLUME %s, which a symbolic link aliases; mount it there too"
              .formatted(
                  Text.quote(target.toString()),
                  Text.quote(enclosingVolumes.getLast().toString())));
    }
    return rewritten;
  }

  /** Whether Docker omits {@code volume}, or mounts it before a mount at {@code target}. */
  private static boolean overridesVolume(Path target, Path volume) {
    return target.equals(volume) || target.getNameCount() > volume.getNameCount();
  }

  private static Path parseVolume(String volume) {
    RequestValidator.checkNoNul("the image's VOLUME", volume);
    return ROOT.resolve(volume).normalize();
  }

  private static Path parseTarget(Mount mount) {
    return RequestValidator.parseAbsolutePath(
            "config.mounts.container_path", mount.getContainerPath())
        .normalize();
  }
}

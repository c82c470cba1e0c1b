package io.dockline.cgroups;

import java.math.BigInteger;
import java.util.List;
import java.util.Locale;
import java.util.OptionalLong;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * A value for one file of a cgroup. The factories throw {@link IllegalArgumentException} with the
 * reason when the host cannot apply it.
 *
 * @param optional whether a kernel without the file already behaves as requested
 */
public record CgroupSetting(String file, String value, boolean optional) {
  public static final String SWAP_MAX = "memory.swap.max";
  public static final String OOM_GROUP = "memory.oom.group";

  public static final int MAX_VALUE_LENGTH = 4096;
  private static final Pattern FILE_NAME = Pattern.compile("[a-z]{1,32}(\\.\\w{1,32}){1,4}");
  private static final Pattern PAGE_SIZE = Pattern.compile("[1-9][0-9]{0,5}[KMG]B");
  private static final Pattern AMOUNT = Pattern.compile("(0|[1-9][0-9]{0,19})([KMGTPE]?)");
  private static final Set<String> CORE_LIMITS =
      Set.of("cgroup.max.depth", "cgroup.max.descendants");

  /** These take CPUs away from other cgroups. */
  private static final Set<String> EXCLUSIVE_CPU_FILES =
      Set.of("cpuset.cpus.partition", "cpuset.cpus.exclusive");

  /** A write to these triggers an action, and stores no value. */
  private static final List<String> ACTION_SUFFIXES = List.of(".reclaim", ".pressure", ".peak");

  public CgroupSetting {
    if (!FILE_NAME.matcher(file).matches()) {
      throw new IllegalArgumentException("the key is not the name of a cgroup file");
    }
    if (value.length() > MAX_VALUE_LENGTH || value.indexOf('\0') >= 0) {
      throw new IllegalArgumentException(
          "the value must be text of at most " + MAX_VALUE_LENGTH + " characters");
    }
  }

  /** Parses a value such as {@code 4096} or {@code 100M}, and {@code max} as -1. */
  public static OptionalLong parseAmount(String value) {
    if (value.strip().equals("max")) {
      return OptionalLong.of(-1);
    }
    Matcher amount = AMOUNT.matcher(value.strip().toUpperCase(Locale.ROOT));
    if (!amount.matches()) {
      return OptionalLong.empty();
    }
    int shift = amount.group(2).isEmpty() ? 0 : 10 * ("KMGTPE".indexOf(amount.group(2)) + 1);
    BigInteger number = new BigInteger(amount.group(1)).shiftLeft(shift);
    return OptionalLong.of(number.bitLength() < Long.SIZE ? number.longValue() : -1);
  }

  /** Validates a cgroup v2 {@code key} from a request's {@code unified} map. */
  public static CgroupSetting ofUnified(Cgroups cgroups, String key, String value) {
    CgroupSetting setting =
        new CgroupSetting(key, value, key.equals(SWAP_MAX) || key.equals(OOM_GROUP));
    String controller = Cgroups.getController(key);
    boolean core = controller.equals("cgroup");
    if (EXCLUSIVE_CPU_FILES.contains(key) || (core && !CORE_LIMITS.contains(key))) {
      throw new IllegalArgumentException(
          key + " has effects outside the container's cgroup limits");
    }
    if (ACTION_SUFFIXES.stream().anyMatch(key::endsWith)) {
      throw new IllegalArgumentException(key + " is an action, not a setting");
    }
    if (setting.optional()) {
      return setting;
    }
    if (cgroups.getLayout() != Cgroups.Layout.V2) {
      throw new IllegalArgumentException(key + " requires cgroup v2, and this node has v1");
    }
    if (!core && !cgroups.getControllers().contains(controller)) {
      throw new IllegalArgumentException("this node has no " + controller + " controller");
    }
    return setting;
  }

  /** Limits huge pages of a {@code pageSize} such as {@code 2MB}. */
  public static List<CgroupSetting> ofHugetlb(Cgroups cgroups, String pageSize, long bytes) {
    if (!PAGE_SIZE.matcher(pageSize).matches()) {
      throw new IllegalArgumentException("the page size must have the form 2MB or 1GB");
    }
    String prefix = "hugetlb." + pageSize;
    Cgroups.Hierarchy hierarchy = cgroups.findHierarchy(prefix);
    if (hierarchy == null || !cgroups.getControllers().contains("hugetlb")) {
      // The host enforces no such limit, and containerd also tolerates the missing controller.
      return List.of();
    }
    String limit = hierarchy.unified() ? ".max" : ".limit_in_bytes";
    String value = Long.toUnsignedString(bytes);
    // With the rsvd limit, which older kernels lack, mmap fails rather than a later page fault.
    return List.of(
        new CgroupSetting(prefix + limit, value, bytes == 0),
        new CgroupSetting(prefix + ".rsvd" + limit, value, true));
  }
}

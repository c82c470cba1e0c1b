package io.dockline.shim.spec;

import static io.dockline.shim.spec.ResourceTranslator.UNLIMITED;

import com.google.common.base.Splitter;
import com.google.common.primitives.Longs;
import io.dockline.cgroups.CgroupSetting;
import io.dockline.shim.linux.SystemdManager.Amount;
import io.dockline.shim.linux.SystemdManager.Mask;
import io.dockline.shim.linux.SystemdManager.Property;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Translates cgroup v2 settings to the properties of a scope. systemd rewrites a scope's cgroup
 * from its properties at each {@code daemon-reload}, and whenever one of them is set.
 */
public final class SystemdProperties {
  /** The first version that has every property of {@link #of}. */
  public static final int CPUSET_VERSION = 244;

  /** The first version in which a scope has an {@code OOMPolicy}. */
  public static final int OOM_POLICY_VERSION = 253;

  /**
   * Before this version, {@code OOMPolicy=kill} also kills a scope for an OOM kill in a nested
   * cgroup. See {@code unit_check_oom} in
   * https://github.com/systemd/systemd/blob/v259/src/core/cgroup.c.
   */
  private static final int LOCAL_OOM_EVENTS_VERSION = 259;

  private static final String ANNOTATION_PREFIX = "org.systemd.property.";
  private static final long MICROS_PER_PERCENT = 10_000;
  private static final Pattern CPU_RANGE = Pattern.compile("([0-9]{1,5})(?:-([0-9]{1,5}))?");
  private static final Map<String, String> AMOUNT_PROPERTIES =
      Map.ofEntries(
          Map.entry("memory.min", "MemoryMin"),
          Map.entry("memory.low", "MemoryLow"),
          Map.entry("memory.high", "MemoryHigh"),
          Map.entry("memory.max", "MemoryMax"),
          Map.entry(CgroupSetting.SWAP_MAX, "MemorySwapMax"),
          Map.entry("pids.max", "TasksMax"));

  private SystemdProperties() {}

  /** Returns the properties that hold {@code setting}; none if systemd cannot express it. */
  public static List<Property> of(CgroupSetting setting) {
    String value = setting.value().strip();
    return switch (setting.file()) {
      case "cpu.max" -> toQuota(value);
      case "cpuset.cpus" -> toMask("AllowedCPUs", value);
      case "cpuset.mems" -> toMask("AllowedMemoryNodes", value);
      default -> toAmount(setting.file(), value);
    };
  }

  /** Returns the OCI annotations with which systemd creates a scope with {@code settings}. */
  public static Map<String, String> toAnnotations(List<CgroupSetting> settings) {
    Map<String, String> annotations = new HashMap<>();
    for (CgroupSetting setting : settings) {
      for (Property property : toAmount(setting.file(), setting.value())) {
        // An omitted limit is infinity, or else the OCI runtime sets it from the spec.
        if (property instanceof Amount(String name, long value) && value != UNLIMITED) {
          annotations.put(ANNOTATION_PREFIX + name, "uint64 " + value);
        }
      }
    }
    return annotations;
  }

  /**
   * Returns the OCI annotations with which systemd keeps {@code memory.oom.group} on, if {@code
   * settings} has it. runc sets {@code OOMPolicy} itself only from 1.5
   * (https://github.com/opencontainers/cgroups/pull/41), and a running scope's cannot change.
   *
   * @param version systemd's version
   * @param canNestCgroups whether the container can create cgroups, as a privileged one can
   */
  public static Map<String, String> toOomAnnotations(
      List<CgroupSetting> settings, int version, boolean canNestCgroups) {
    boolean supported = version >= (canNestCgroups ? LOCAL_OOM_EVENTS_VERSION : OOM_POLICY_VERSION);
    if (!supported || settings.stream().noneMatch(SystemdProperties::enablesOomGroup)) {
      return Map.of();
    }
    // The policy makes the scope fail at an OOM kill, and a failed unit stays loaded by default.
    return Map.of(
        ANNOTATION_PREFIX + "OOMPolicy", "'kill'",
        ANNOTATION_PREFIX + "CollectMode", "'inactive-or-failed'");
  }

  public static boolean enablesOomGroup(CgroupSetting setting) {
    return setting.file().equals(CgroupSetting.OOM_GROUP) && setting.value().strip().equals("1");
  }

  private static List<Property> toAmount(String file, String value) {
    String name = AMOUNT_PROPERTIES.get(file);
    // systemd rejects a limit of 0 for these.
    boolean rejectsZero = List.of("memory.high", "memory.max", "pids.max").contains(file);
    return CgroupSetting.parseAmount(value).stream()
        .filter(amount -> name != null && !(rejectsZero && amount == 0))
        .<Property>mapToObj(amount -> new Amount(String.valueOf(name), amount))
        .toList();
  }

  /**
   * In older versions, a reload truncates the quota to a whole percentage. It is rounded up as in
   * https://github.com/opencontainers/runc/blob/v1.1.5/libcontainer/cgroups/systemd/common.go.
   */
  private static List<Property> toQuota(String value) {
    List<String> words = Splitter.on(' ').omitEmptyStrings().splitToList(value);
    if (words.size() != 2) {
      return List.of();
    }
    Long quota = words.getFirst().equals("max") ? (Long) UNLIMITED : Longs.tryParse(words.get(0));
    Long period = Longs.tryParse(words.getLast());
    if (quota == null || period == null || period <= 0) {
      return List.of();
    }
    long perSecond = quota < 0 ? UNLIMITED : Math.ceilDiv(quota * 100, period) * MICROS_PER_PERCENT;
    return List.of(
        new Amount("CPUQuotaPeriodUSec", period), new Amount("CPUQuotaPerSecUSec", perSecond));
  }

  private static List<Property> toMask(String name, String value) {
    BitSet bits = new BitSet();
    for (String item : Splitter.on(',').omitEmptyStrings().split(value)) {
      Matcher range = CPU_RANGE.matcher(item);
      if (!range.matches()) {
        return List.of();
      }
      int first = Integer.parseInt(range.group(1));
      int last = range.group(2) == null ? first : Integer.parseInt(range.group(2));
      if (last < first) {
        return List.of();
      }
      bits.set(first, last + 1);
    }
    return List.of(new Mask(name, bits));
  }
}

package io.dockline.shim.spec;

import static io.dockline.shim.util.CriException.invalidArgument;

import io.dockline.api.v1.LinuxContainerSecurityContext;
import io.dockline.api.v1.LinuxContainerUser;
import io.dockline.api.v1.SupplementalGroupsPolicy;
import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.util.Text;
import java.util.LinkedHashSet;
import java.util.Optional;
import java.util.Set;

/**
 * Resolves a process's user and groups. Docker adds the image's supplemental groups only when no
 * primary group is given, so it receives numeric IDs, and both group policies are implemented here.
 */
public final class UserResolver {
  private static final String FIELD = SecurityContextTranslator.FIELD;

  private UserResolver() {}

  /** {@code imageUser} is the image's USER: a name or ID, with an optional {@code :group}. */
  public static LinuxContainerUser resolve(
      LinuxContainerSecurityContext requested, String imageUser, UserDatabase userDatabase) {
    String user = getRequestedUser(requested);
    String group = "";
    if (user.isEmpty()) {
      String[] parts = imageUser.split(":", 2);
      user = parts[0].isEmpty() ? "0" : parts[0];
      group = parts.length > 1 ? parts[1] : "";
    }
    Optional<UserDatabase.User> passwdEntry = userDatabase.findUser(user);
    if (passwdEntry.isEmpty() && !UserDatabase.isId(user)) {
      throw invalidArgument(
          requested.getRunAsUsername().isEmpty() ? "the image's USER" : FIELD + "run_as_username",
          Text.quote(user) + " is not in the image's /etc/passwd");
    }
    long gid;
    if (requested.hasRunAsGroup()) {
      gid =
          RequestValidator.checkUserOrGroupId(
              FIELD + "run_as_group", requested.getRunAsGroup().getValue());
    } else if (group.isEmpty()) {
      gid = passwdEntry.map(UserDatabase.User::gid).orElse(0L);
    } else {
      gid = resolveGroupId(group, userDatabase);
    }

    Set<Long> groups = new LinkedHashSet<>(Set.of(gid));
    RequestValidator.checkCount(
        FIELD + "supplemental_groups", requested.getSupplementalGroupsList());
    for (long supplementalGroup : requested.getSupplementalGroupsList()) {
      groups.add(
          RequestValidator.checkUserOrGroupId(FIELD + "supplemental_groups", supplementalGroup));
    }
    SupplementalGroupsPolicy policy =
        RequestValidator.checkEnumValue(
            FIELD + "supplemental_groups_policy", requested.getSupplementalGroupsPolicy());
    if (policy == SupplementalGroupsPolicy.Merge && passwdEntry.isPresent()) {
      for (UserDatabase.Group candidate : userDatabase.groups()) {
        if (candidate.members().contains(passwdEntry.get().name())) {
          groups.add(candidate.gid());
        }
      }
    }
    return LinuxContainerUser.newBuilder()
        .setUid(passwdEntry.isPresent() ? passwdEntry.get().uid() : Long.parseLong(user))
        .setGid(gid)
        .addAllSupplementalGroups(groups)
        .build();
  }

  /** Whether the user and the primary group resolve without a {@link UserDatabase}. */
  static boolean isNumeric(LinuxContainerSecurityContext requested, String imageUser) {
    String user = getRequestedUser(requested);
    return user.isEmpty()
        ? imageUser.matches("\\d+:\\d+")
        : UserDatabase.isId(user) && requested.hasRunAsGroup();
  }

  static void apply(LinuxContainerUser user, ContainerSpec spec) {
    spec.user = user.getUid() + ":" + user.getGid();
    for (long group : user.getSupplementalGroupsList()) {
      // Docker adds the primary group itself.
      if (group != user.getGid()) {
        spec.hostConfig.groupAdd.add(Long.toString(group));
      }
    }
  }

  private static String getRequestedUser(LinuxContainerSecurityContext requested) {
    if (!requested.hasRunAsUser()) {
      return requested.getRunAsUsername();
    }
    if (!requested.getRunAsUsername().isEmpty()) {
      throw invalidArgument(FIELD + "run_as_username", "cannot be set together with run_as_user");
    }
    return Long.toString(
        RequestValidator.checkUserOrGroupId(
            FIELD + "run_as_user", requested.getRunAsUser().getValue()));
  }

  private static long resolveGroupId(String group, UserDatabase userDatabase) {
    if (UserDatabase.isId(group)) {
      return Long.parseLong(group);
    }
    return userDatabase
        .findGroup(group)
        .orElseThrow(
            () ->
                invalidArgument(
                    "the image's USER", Text.quote(group) + " is not in its /etc/group"))
        .gid();
  }
}

package io.dockline.shim.spec;

import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;

/** An image's {@code /etc/passwd} and {@code /etc/group}. Malformed lines are skipped. */
public record UserDatabase(List<User> users, List<Group> groups) {
  private static final Pattern ID = Pattern.compile("\\d{1,10}");

  /** A line of {@code /etc/passwd}. */
  public record User(String name, long uid, long gid) {}

  /** A line of {@code /etc/group}. */
  public record Group(String name, long gid, List<String> members) {}

  public static UserDatabase parse(String passwd, String group) {
    return new UserDatabase(
        parseRows(passwd).stream()
            .filter(row -> row.size() > 3 && isId(row.get(3)))
            .map(
                row -> new User(row.get(0), Long.parseLong(row.get(2)), Long.parseLong(row.get(3))))
            .toList(),
        parseRows(group).stream()
            .map(
                row ->
                    new Group(
                        row.get(0),
                        Long.parseLong(row.get(2)),
                        row.size() > 3 ? List.of(row.get(3).split("\\s*,\\s*")) : List.of()))
            .toList());
  }

  static boolean isId(String text) {
    return ID.matcher(text).matches();
  }

  Optional<User> findUser(String nameOrId) {
    long uid = isId(nameOrId) ? Long.parseLong(nameOrId) : -1;
    return users.stream()
        .filter(user -> uid < 0 ? user.name().equals(nameOrId) : user.uid() == uid)
        .findFirst();
  }

  Optional<Group> findGroup(String name) {
    return groups.stream().filter(group -> group.name().equals(name)).findFirst();
  }

  private static List<List<String>> parseRows(String file) {
    return file.lines()
        .map(String::strip)
        .filter(line -> !line.startsWith("#"))
        .map(line -> List.of(line.split(":", -1)))
        .filter(row -> row.size() > 2 && isId(row.get(2)))
        .toList();
  }
}

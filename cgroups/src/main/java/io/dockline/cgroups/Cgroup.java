package io.dockline.cgroups;

import static java.nio.file.StandardOpenOption.TRUNCATE_EXISTING;
import static java.nio.file.StandardOpenOption.WRITE;

import io.dockline.cgroups.Cgroups.Hierarchy;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** One cgroup, in every hierarchy. It holds no file descriptors. Immutable. */
public final class Cgroup {
  private static final String PROCS_FILE = "cgroup.procs";

  private final Cgroups cgroups;
  private final String path;

  Cgroup(Cgroups cgroups, String path) {
    this.cgroups = cgroups;
    this.path = path;
  }

  public String getPath() {
    return path;
  }

  public Cgroup getParent() {
    return cgroups.getCgroup(path.substring(0, path.lastIndexOf('/')));
  }

  /** The last component of the path. */
  public String getName() {
    return path.substring(path.lastIndexOf('/') + 1);
  }

  public Cgroup getChild(String name) {
    return cgroups.getCgroup(path + "/" + name);
  }

  public boolean hasFile(String name) {
    Path file = getFile(name);
    return file != null && Files.exists(file);
  }

  /** Returns a stats reader, which caches file descriptors until it is closed. */
  public CgroupReader openReader() {
    FileDescriptorCache files = new FileDescriptorCache(this, cgroups.getDescriptorPermits());
    return cgroups.getLayout() == Cgroups.Layout.V2
        ? new V2Reader(this, files)
        : new V1Reader(this, files);
  }

  /** Returns the content of the file {@code name}, or empty if it or the cgroup is missing. */
  public Optional<String> readFile(String name) {
    Path file = getFile(name);
    try {
      return file == null ? Optional.empty() : Optional.of(Files.readString(file).strip());
    } catch (IOException e) {
      return Optional.empty();
    }
  }

  /** Writes {@code setting}. An optional setting is skipped if the kernel lacks its file. */
  public void writeSetting(CgroupSetting setting) throws IOException {
    Path file = getFile(setting.file());
    if (file == null || !Files.exists(file)) {
      if (setting.optional()) {
        return;
      }
      throw new NoSuchFileException(setting.file(), null, "the cgroup has no such file");
    }
    // The kernel parses one entry per write.
    for (String line : setting.value().strip().split("\\R", -1)) {
      try {
        Files.writeString(file, line + "\n", WRITE, TRUNCATE_EXISTING);
      } catch (IOException e) {
        throw new IOException("write " + setting.file() + ": " + e.getMessage(), e);
      }
    }
  }

  /** Returns the settings that restore the current content of the files of {@code settings}. */
  public List<CgroupSetting> getRollbackSettings(List<CgroupSetting> settings) {
    List<CgroupSetting> rollback = new ArrayList<>();
    for (CgroupSetting setting : settings) {
      readFile(setting.file())
          .ifPresent(current -> rollback.add(new CgroupSetting(setting.file(), current, true)));
    }
    return rollback;
  }

  /** Creates the cgroup and writes {@code settings}, for use before any process is in it. */
  public void createWithSettings(List<CgroupSetting> settings) throws IOException {
    for (CgroupSetting setting : settings) {
      Hierarchy hierarchy = cgroups.findHierarchy(setting.file());
      String controller = Cgroups.getController(setting.file());
      if (hierarchy != null) {
        Files.createDirectories(getDirectory(hierarchy));
        if (hierarchy.unified() && cgroups.getControllers().contains(controller)) {
          enableController(hierarchy, controller);
        }
      }
      writeSetting(setting);
    }
  }

  private void enableController(Hierarchy hierarchy, String controller) throws IOException {
    Path directory = hierarchy.directory();
    for (Path part : Path.of(path)) {
      Path subtreeControl = directory.resolve("cgroup.subtree_control");
      if (!readWords(subtreeControl).contains(controller)) {
        Files.writeString(subtreeControl, "+" + controller, WRITE);
      }
      directory = directory.resolve(part);
    }
  }

  /** Removes the cgroup from every hierarchy. Fails while a process is in it. */
  public void remove() throws IOException {
    for (Hierarchy hierarchy : cgroups.getHierarchies()) {
      Files.deleteIfExists(getDirectory(hierarchy));
    }
  }

  /** Moves {@code pid} into this cgroup for {@code controller}; on v2, for all controllers. */
  public void addProcess(long pid, String controller) throws IOException {
    Hierarchy hierarchy = cgroups.findHierarchy(controller + ".");
    if (hierarchy != null) {
      Path directory = Files.createDirectories(getDirectory(hierarchy));
      Files.writeString(directory.resolve(PROCS_FILE), Long.toString(pid), WRITE);
    }
  }

  /** Returns the PIDs in this cgroup and its descendants. */
  public List<Integer> listProcesses() {
    List<Integer> pids = new ArrayList<>();
    Deque<Path> directories = new ArrayDeque<>();
    Optional.ofNullable(getFile(PROCS_FILE)).map(Path::getParent).ifPresent(directories::add);
    while (!directories.isEmpty()) {
      Path directory = directories.remove();
      try {
        readWords(directory.resolve(PROCS_FILE)).forEach(pid -> pids.add(Integer.valueOf(pid)));
        // A directory without subdirectories has two links, which avoids a stat of each file.
        if (!Files.getAttribute(directory, "unix:nlink").equals(2)) {
          File[] children = directory.toFile().listFiles(File::isDirectory);
          for (File child : children == null ? new File[0] : children) {
            directories.add(child.toPath());
          }
        }
      } catch (IOException e) {
        // The cgroup was removed, or it is threaded and its parent lists its processes.
      }
    }
    return pids;
  }

  @Nullable Path getFile(String name) {
    Hierarchy hierarchy = cgroups.findHierarchy(name);
    return hierarchy == null ? null : getDirectory(hierarchy).resolve(name);
  }

  private Path getDirectory(Hierarchy hierarchy) {
    return hierarchy.directory().resolve(path.substring(1));
  }

  static List<String> readWords(Path file) throws IOException {
    String text = Files.readString(file).strip();
    return text.isEmpty() ? List.of() : List.of(text.replace('\n', ' ').split(" ", -1));
  }

  @Override
  public String toString() {
    return path;
  }
}

package io.dockline.cgroups;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;

/**
 * A root directory with one container's cgroup, recorded from a real machine. The container had a
 * quota of a fifth of a core, 256 MiB of memory and 128 MiB of swap; it wrote 20 MiB and then ran a
 * busy loop.
 */
record FakeHost(Path root, String path, boolean v2) {
  static final String ID = "7abddca40fd292c2355021c2de08649fb2aef944b5aa4182fe052e484be64cc9";
  static final int PID = 578;

  private static final Path RECORDINGS = Path.of("src/test/resources");

  /** From hack/vm: Linux 6.12 with systemd 257, and Docker's systemd driver. */
  static FakeHost createV2(Path root) throws IOException {
    String membership = Files.readString(RECORDINGS.resolve("v2/proc-cgroup"));
    FakeHost host = new FakeHost(root, membership.strip().substring("0::".length()), true);
    host.copyRecording("v2");
    host.writeFile("proc/578/cgroup", membership);
    host.writeFile(
        "sys/fs/cgroup/cgroup.controllers",
        Files.readString(RECORDINGS.resolve("v2/cgroup.controllers")));
    return host;
  }

  /** Docker's cgroupfs driver. */
  static FakeHost createHybrid(Path root) throws IOException {
    FakeHost host = new FakeHost(root, "/kubepods/pod1/" + ID, false);
    host.copyRecording("v1");
    host.writeFile("proc/578/cgroup", "9:name=systemd:/\n4:memory:" + host.path + "\n0::/\n");
    host.writeFile("sys/fs/cgroup/unified/cgroup.subtree_control", "");
    return host;
  }

  private void copyRecording(String layout) throws IOException {
    writeFile(
        "proc/self/mountinfo", Files.readString(RECORDINGS.resolve(layout).resolve("mountinfo")));
    try (Stream<Path> files = Files.list(RECORDINGS.resolve(layout))) {
      for (Path file :
          files.filter(entry -> entry.getFileName().toString().contains(".")).toList()) {
        writeCgroupFile(file.getFileName().toString(), Files.readString(file));
      }
    }
  }

  Cgroups detectCgroups() throws IOException {
    return Cgroups.detect(root);
  }

  Cgroup getCgroup() throws IOException {
    return detectCgroups().findCgroupOfProcess(PID, ID).orElseThrow();
  }

  Path getFile(String name) {
    return root.resolve("sys/fs/cgroup/" + (v2 ? "" : Cgroups.getController(name)) + path)
        .resolve(name);
  }

  void writeCgroupFile(String name, String content) throws IOException {
    writeFile(getFile(name).toString(), content);
  }

  void writeFile(String name, String content) throws IOException {
    Files.createDirectories(root.resolve(name).getParent());
    Files.writeString(root.resolve(name), content);
  }
}

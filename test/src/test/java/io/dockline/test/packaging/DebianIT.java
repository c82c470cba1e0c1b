package io.dockline.test.packaging;

import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Shell;
import java.nio.file.Path;
import org.junit.jupiter.api.Tag;

@Tag("vm")
class DebianIT extends PackageLifecycleContract {
  @Override
  Path findPackage() {
    return Packages.forHost().findDeb();
  }

  @Override
  Path buildNewerPackage() {
    Path directory = Node.createTempDirectory("newer");
    Shell.run("dpkg-deb", "--raw-extract", findPackage().toString(), directory + "/files");
    Shell.run("sed", "-i", "s/^Version: .*/&+1/", directory + "/files/DEBIAN/control");
    Shell.run("dpkg-deb", "-Znone", "--build", directory + "/files", directory + "/newer.deb");
    return directory.resolve("newer.deb");
  }

  @Override
  String installPackage(Path file) {
    return Shell.run("dpkg", "--install", file.toString());
  }

  @Override
  void removePackage() {
    Shell.run("dpkg", "--remove", "dockline");
  }

  @Override
  void purgePackage() {
    Shell.run("dpkg", "--purge", "dockline");
  }
}

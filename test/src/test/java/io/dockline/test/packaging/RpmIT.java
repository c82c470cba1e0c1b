package io.dockline.test.packaging;

import static io.dockline.test.fixture.Shell.runBash;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Shell;
import java.nio.file.Path;
import org.junit.jupiter.api.Tag;

@Tag("vm")
class RpmIT extends PackageLifecycleContract {
  @Override
  Path findPackage() {
    return Packages.forHost().findRpm();
  }

  @Override
  Path buildNewerPackage() {
    Path directory = Node.createTempDirectory("newer");
    runBash(
        """
        dpkg-deb --extract '%2$s' %1$s/root
        rpmbuild -bb -D '_topdir %1$s' -D '_rpmdir %1$s' -D '_rpmfilename newer.rpm' \\
          -D '_tmppath %1$s' -D '_binary_payload w0.ufdio' -D 'staged_root %1$s/root' \\
          -D 'package_version 999' -D 'package_summary newer' -D 'package_description newer' \\
          hack/packaging/rpm/dockline.spec
        """
            .formatted(directory, Packages.forHost().findDeb()));
    return directory.resolve("newer.rpm");
  }

  @Override
  String installPackage(Path file) {
    // On Debian, the RPM database has none of the required packages.
    Shell.Result result = Shell.tryRun("rpm", "--upgrade", "--nodeps", file.toString());
    assertThat(result.exitCode()).as("%s", result).isZero();
    assertThat(result.stderr()).doesNotContain("scriptlet", "Failed");
    assertThat(Shell.run("rpm", "--query", "dockline"))
        .isEqualTo(Shell.run("rpm", "--query", "--package", file.toString()));
    return result.stdout();
  }

  @Override
  void removePackage() {
    Shell.run("rpm", "--erase", "dockline");
  }

  /** rpm has no purge: it retains the state, and a copy of modified settings. */
  @Override
  void purgePackage() {
    if (Shell.tryRun("rpm", "--query", "dockline").exitCode() == 0) {
      removePackage();
    }
    runBash("rm -rf --one-file-system /var/lib/dockline /etc/default/dockline.rpmsave");
  }
}

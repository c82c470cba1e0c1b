package io.dockline.test.arm64;

import io.dockline.test.packaging.PackageContentsContract;
import io.dockline.test.packaging.Packages;
import org.junit.jupiter.api.Tag;

@Tag("arm64")
class Arm64ContentsIT extends PackageContentsContract {
  Arm64ContentsIT() {
    super(Packages.ARM64);
  }
}

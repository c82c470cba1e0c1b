package io.dockline.test.packaging;

import org.junit.jupiter.api.Tag;

@Tag("latest")
class PackageContentsIT extends PackageContentsContract {
  PackageContentsIT() {
    super(Packages.forHost());
  }
}

package io.dockline.test.setup;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Shell;
import java.nio.file.Path;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The installed wrapper, with a server that holds the channel open and never responds. */
@Tag("slow")
@Tag("pinned")
class WrapperTimeoutIT {
  @Test
  void createFailsClosedAfterItsTimeout() {
    Path bundle = Node.createTempDirectory("bundle");
    String script =
        """
        channel=/run/dockline/oci/%s
        mkdir -p -m 700 /run/dockline/oci
        chmod 711 /run/dockline
        trap 'rm $channel.*' EXIT
        mkfifo $channel.request $channel.response
        exec 8<>$channel.request 9<>$channel.response
        /etc/docker/dockline-oci-runtime --log %s/log.json create --bundle %2$s id || echo "exit $?"
        head -n 1 <&8
        """
            .formatted(bundle.getFileName(), bundle);

    assertThat(Shell.runBash(script)).isEqualTo("exit 1\n" + bundle + "\n");
    assertThat(bundle.resolve("log.json")).content().contains("dockline did not edit the OCI spec");
  }
}

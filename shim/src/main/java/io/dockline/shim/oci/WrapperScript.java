package io.dockline.shim.oci;

import com.google.common.io.Resources;
import io.dockline.shim.spec.RuntimeHandlers;
import java.io.IOException;

/** The shell script that Docker runs as the runtime {@link RuntimeHandlers#WRAPPER}. */
public final class WrapperScript {
  private WrapperScript() {}

  public static byte[] readContent() throws IOException {
    return Resources.toByteArray(Resources.getResource(WrapperScript.class, "wrapper.sh"));
  }
}

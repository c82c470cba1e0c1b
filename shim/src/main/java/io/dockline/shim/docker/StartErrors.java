package io.dockline.shim.docker;

import java.util.regex.Pattern;

/** Classifies the errors of Docker's start request that occur before the process can run. */
public final class StartErrors {
  /** The start of the error that the OCI runtime wrapper reports when no server responds. */
  private static final String WRAPPER_WITHOUT_SERVER = "dockline did not edit the OCI spec";

  private static final Pattern SHIM_EXIT =
      Pattern.compile(
          "failed to (create shim task|start shim|create task).*"
              + "(ttrpc: closed|connection reset by peer|connection refused|broken pipe"
              + "|connect: no such file or directory)");

  private StartErrors() {}

  /**
   * Whether the pod's shared shim exited, with its last container, while this start connected.
   *
   * @see <a
   *     href="https://github.com/containerd/containerd/blob/v2.3.4/cmd/containerd-shim-runc-v2/task/service.go">Shutdown</a>
   */
  public static boolean isShimExit(String error) {
    return SHIM_EXIT.matcher(error).find();
  }

  /**
   * Whether the start was aborted for a reason outside the container, which can still be started.
   * Docker aborts a start when its client disconnects, but only before the process runs.
   *
   * @see <a
   *     href="https://github.com/moby/moby/blob/docker-v29.7.2/daemon/start.go">containerStart</a>
   */
  static boolean isAborted(String error) {
    return error.endsWith("context canceled")
        || error.contains(WRAPPER_WITHOUT_SERVER)
        || isShimExit(error);
  }
}

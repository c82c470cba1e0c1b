package io.dockline.shim.cni;

import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;

/** A reason why a CNI config cannot be used. */
public record NetworkProblem(Reason reason, String message) {
  /** The kind of problem, which determines its fix. */
  public enum Reason {
    /** There is no config file, or its content is invalid. */
    INVALID_CONFIG,
    /** A plugin's executable is in no {@code --cni-bin-dir}. */
    PLUGIN_NOT_FOUND,
    /** A plugin requires {@code ipRanges}, and the node has no pod CIDR. */
    NO_POD_CIDR,
    /** A plugin failed the STATUS command. */
    PLUGIN_NOT_READY
  }

  CriException toException() {
    return new CriException(Code.FAILED_PRECONDITION, message);
  }
}

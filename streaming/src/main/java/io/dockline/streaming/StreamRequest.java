package io.dockline.streaming;

import java.util.List;
import java.util.concurrent.Semaphore;

/** The request that a token refers to. */
sealed interface StreamRequest {
  /** The first segment of the URL's path. */
  String verb();

  /** Identifies the container or pod in log lines. */
  String subject();

  record RemoteCommand(String verb, String subject, Stdio stdio, Command command)
      implements StreamRequest {}

  /** {@code socketPermits} limits the forwarded connections of all sessions together. */
  record PortForward(
      String subject,
      List<Integer> ports,
      NetworkNamespaceExecutor namespaceExecutor,
      Semaphore socketPermits)
      implements StreamRequest {
    @Override
    public String verb() {
      return "portforward";
    }
  }
}

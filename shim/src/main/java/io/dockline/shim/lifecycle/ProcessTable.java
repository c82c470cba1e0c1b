package io.dockline.shim.lifecycle;

import io.dockline.shim.linux.Processes;
import io.dockline.shim.state.Entry;
import java.nio.file.Files;
import java.time.Duration;

/** The kernel's view of containers' first processes. */
public interface ProcessTable {
  /** The implementation that reads procfs. */
  ProcessTable PROCFS =
      new ProcessTable() {
        @Override
        public boolean exists(Entry entry) {
          return !Files.notExists(Processes.getProcDirectory(entry.process().getPid()));
        }

        @Override
        public boolean isAlive(Entry entry) {
          return Processes.isAlive(entry.process().getPid(), entry.id());
        }

        @Override
        public boolean kill(Entry entry, Duration timeout) {
          return Processes.kill(entry.process().getPid(), entry.id(), timeout);
        }
      };

  /** A cheaper {@link #isAlive}, which is also true for a zombie and for a reused PID. */
  boolean exists(Entry entry);

  /** Whether the recorded PID of {@code entry} is still its running first process. */
  boolean isAlive(Entry entry);

  /** Sends SIGKILL. Returns whether the process existed, and exited within {@code timeout}. */
  boolean kill(Entry entry, Duration timeout);
}

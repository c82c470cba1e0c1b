package io.dockline.shim.stats;

import io.dockline.cgroups.FileDescriptorLimit;
import io.dockline.shim.linux.DirectoryCursor;
import io.dockline.shim.util.RateLimitedLogger;
import io.dockline.shim.util.Timestamps;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import org.slf4j.LoggerFactory;

/** Sums the disk usage of directory trees incrementally. Not thread-safe. */
final class DiskUsageWalker implements AutoCloseable {
  /** Each level holds a file descriptor and a buffer, also between slices. */
  static final int MAX_DEPTH = FileDescriptorLimit.getShare(16, 512);

  private static final RateLimitedLogger LOG =
      new RateLimitedLogger(LoggerFactory.getLogger(DiskUsageWalker.class));

  private final List<Path> roots;
  private final Deque<DirectoryCursor> openDirectories = new ArrayDeque<>();
  private int nextRootIndex;
  private long entryCount;

  // Each hard link counts as 1/nlink of its file, so no set of visited inodes is needed.
  private double bytes;
  private double inodes;

  DiskUsageWalker(List<Path> roots) {
    this.roots = roots;
  }

  /** Visits up to {@code maxEntries} entries, and returns whether the walk is complete. */
  boolean advance(int maxEntries) {
    for (int i = 0; i < maxEntries; i++) {
      DirectoryCursor directory = openDirectories.peek();
      if (directory == null) {
        if (nextRootIndex == roots.size()) {
          return true;
        }
        DirectoryCursor root = DirectoryCursor.open(roots.get(nextRootIndex++));
        if (root != null) {
          countEntry(root);
          openDirectories.push(root);
        }
      } else if (directory.next()) {
        countEntry(directory);
        if (directory.isDirectory()) {
          enterDirectory(directory);
        }
      } else {
        openDirectories.pop().close();
      }
    }
    return false;
  }

  private void enterDirectory(DirectoryCursor parent) {
    if (openDirectories.size() >= MAX_DEPTH) {
      LOG.warn(
          "disk usage of %s omits directories more than %d levels deep"
              .formatted(roots.get(nextRootIndex - 1), MAX_DEPTH));
      return;
    }
    DirectoryCursor child = parent.enter();
    if (child != null) {
      openDirectories.push(child);
    }
  }

  private void countEntry(DirectoryCursor entry) {
    entryCount++;
    bytes += (double) entry.getAllocatedBytes() / entry.getLinkCount();
    inodes += 1.0 / entry.getLinkCount();
  }

  long getEntryCount() {
    return entryCount;
  }

  DiskUsage getUsage() {
    return new DiskUsage(Timestamps.now(), Math.round(bytes), Math.round(inodes));
  }

  @Override
  public void close() {
    while (!openDirectories.isEmpty()) {
      openDirectories.pop().close();
    }
  }
}

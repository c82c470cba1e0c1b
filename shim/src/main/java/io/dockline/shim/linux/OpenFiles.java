package io.dockline.shim.linux;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.nio.file.DirectoryIteratorException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The number of descriptors that a set of processes has open, and how many are sockets. */
public record OpenFiles(long descriptorCount, long socketCount) {
  private static final Pattern SOFT_LIMIT = Pattern.compile("Max open files +(\\d+)");

  /** Makes one system call for each descriptor. Empty if there are more than {@code maxCount}. */
  public static Optional<OpenFiles> count(List<Integer> pids, long maxCount) {
    long descriptorCount = 0;
    long socketCount = 0;
    for (int pid : pids) {
      try (DirectoryStream<Path> descriptors =
          Files.newDirectoryStream(Processes.getProcDirectory(pid).resolve("fd"))) {
        for (Path descriptor : descriptors) {
          if (++descriptorCount > maxCount) {
            return Optional.empty();
          }
          if (isSocket(descriptor)) {
            socketCount++;
          }
        }
      } catch (IOException | DirectoryIteratorException _) {
        // The process has exited.
      }
    }
    return Optional.of(new OpenFiles(descriptorCount, socketCount));
  }

  /** Returns the soft {@code nofile} limit of {@code pid}; empty if it has exited. */
  public static OptionalLong readSoftLimit(int pid) {
    try {
      Matcher limit =
          SOFT_LIMIT.matcher(
              Files.readString(Processes.getProcDirectory(pid).resolve("limits"), ISO_8859_1));
      return limit.find() ? OptionalLong.of(Long.parseLong(limit.group(1))) : OptionalLong.empty();
    } catch (IOException _) {
      return OptionalLong.empty();
    }
  }

  private static boolean isSocket(Path descriptor) {
    try {
      return Files.readSymbolicLink(descriptor).toString().startsWith("socket:");
    } catch (IOException _) {
      return false;
    }
  }
}

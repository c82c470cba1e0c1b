package io.dockline.shim.logs;

import java.nio.file.Path;

/**
 * The paths of one container's log.
 *
 * @param dockerDirectory the container's directory under Docker's root
 * @param checkpoint the {@link LogCheckpoint} file, which the caller deletes with the container
 */
public record LogFiles(Path dockerDirectory, Path criLog, Path checkpoint) {}

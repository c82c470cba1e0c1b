package io.dockline.shim.image;

import java.time.Duration;
import java.util.List;

/** The values of the image flags. */
public record ImageSettings(
    String sandboxImage, Duration pullProgressDeadline, List<ImagePattern> pinnedImages) {}

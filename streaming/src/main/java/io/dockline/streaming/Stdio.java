package io.dockline.streaming;

/** The streams that an exec or an attach carries. */
public record Stdio(boolean stdin, boolean stdout, boolean stderr, boolean tty) {}

/**
 * Serves Kubernetes' exec, attach and port-forward protocols over SPDY and WebSocket.
 *
 * <p>A {@code Transport} decodes a client's connection into {@code MultiplexedStream}s, and a
 * {@code Session} connects those to a command or to sockets in a pod. All state of one connection
 * is confined to its event loop. A method that takes a {@code ByteBuf} must release it.
 */
@NullMarked
package io.dockline.streaming;

import org.jspecify.annotations.NullMarked;

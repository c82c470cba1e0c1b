/** The gRPC server: its socket, the table of RPCs, their threads, and their status codes. */
@NullMarked
package io.dockline.shim.grpc;

import org.jspecify.annotations.NullMarked;

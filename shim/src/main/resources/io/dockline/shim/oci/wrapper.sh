#!/usr/bin/env -S -C / /bin/sh
# shellcheck shell=sh
# dockline's OCI runtime wrapper, which "dockline setup" installs and registers with Docker.
# "create" waits until the server has edited the bundle. Every other verb works without the server.
#
# env leaves the working directory before sh starts. That of a shared shim is the bundle of its
# first container, and once it is deleted, sh would print a warning into the container's stderr.

verb='' log='' previous='' failure=''
for argument; do
  case $previous in
    --log) log=$argument ;;
    --root | --log-format | --criu) ;;
    *) case $argument in -*) ;; *) verb=$argument && break ;; esac ;;
  esac
  previous=$argument
done

# containerd's shim keeps the runtime's log in the bundle, which is named after the container's ID.
bundle=${log%/*}
channel=/run/dockline/oci/${bundle##*/}

if [ "$verb" = create ] && [ -p "$channel.request" ] && [ -p "$channel.response" ]; then
  # No open blocks. Once 3 is closed, only the server writes the response, so its death ends the read.
  # shellcheck disable=SC2094
  exec 3<>"$channel.response" 4<"$channel.response" 3>&-
  printf '%s\n' "$bundle" 1<>"$channel.request"
  failure=$(timeout 30 head -n 1 <&4)
  exec 4<&-
fi

# The server writes this file after the edit. It runs the container's real runtime with exec.
if [ -n "$log" ] && [ -f "$bundle/dockline-runtime" ]; then
  # shellcheck source=/dev/null
  . "$bundle/dockline-runtime"
fi

case $verb in
  create | run | restore)
    [ -n "$failure" ] ||
      failure='{"level":"error","msg":"dockline did not edit the OCI spec: only dockline can start this container"}'
    printf '%s\n' "$failure" >>"${log:-/dev/stderr}"
    exit 1
    ;;
esac
# Docker asks for the version and features, and the shim deletes a container whose create failed.
exec runc "$@"

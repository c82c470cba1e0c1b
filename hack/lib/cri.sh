# shellcheck shell=bash
# The CRI calls that the scripts make. The gRPC messages are literals, so that curl is the only client required.

cri_socket=/run/dockline.sock

# call_cri METHOD: sends the length-prefixed request that it reads from standard input, and prints the response.
call_cri() {
  curl -sf --noproxy '*' --max-time 60 --unix-socket "$cri_socket" --http2-prior-knowledge \
    -H 'content-type: application/grpc' -H 'te: trailers' --data-binary @- "http://cri/runtime.v1.RuntimeService/$1"
}

is_cri_ready() { printf '\0\0\0\0\0' | call_cri Version >/dev/null; }

# remove_pod_sandbox ID: the message is 0x42 bytes long, and its field 1 is the ID, of 0x40 characters.
remove_pod_sandbox() { printf '\0\0\0\0\x42\x0a\x40%s' "$1" | call_cri RemovePodSandbox >/dev/null; }

# Prints the ID of each sandbox: a string of 0x40 characters after the tag 0x0a, which is a line break.
list_pod_sandboxes() {
  printf '\0\0\0\0\0' | call_cri ListPodSandbox | { LC_ALL=C grep -aoP '^@\K[0-9a-f]{64}(?=\x12)' || true; }
}

# is_sandbox_of_pod ID POD_UID...: the request has the same encoding as that of remove_pod_sandbox.
is_sandbox_of_pod() {
  local status uid
  status=$(printf '\0\0\0\0\x42\x0a\x40%s' "$1" | call_cri PodSandboxStatus | tr -cd '[:alnum:]-')
  for uid in "${@:2}"; do [[ $status != *"$uid"* ]] || return 0; done
  return 1
}

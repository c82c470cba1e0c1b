# shellcheck shell=bash
# Builds images directly into a registry's storage directory, $storage_dir, which the caller sets.
# A LAYER is a subdirectory of the working directory. The create_*_layer functions read programs from ../bin.
# shellcheck source=packages.sh
source "${BASH_SOURCE[0]%/*}/packages.sh"

storage_dir=''

# write_file FILE [MODE]: writes standard input to FILE, and creates its parent directories.
write_file() { install -Dm"${2:-644}" /dev/stdin "$1"; }

# copy_program LAYER SOURCE TARGET: copies a program and its shared libraries. ldd fails for a static program.
copy_program() {
  local library
  install -D "$2" "$1$3"
  for library in $(ldd "$2" 2>/dev/null | grep -o '/\S*'); do install -D "$library" "$1$library"; done
}

# store_blob FILE MEDIA_TYPE: prints the blob's descriptor.
store_blob() {
  local hash
  hash=$(sha256sum <"$1" | cut -c1-64)
  write_file "$storage_dir/blobs/sha256/${hash:0:2}/$hash/data" <"$1"
  printf '{"mediaType": "application/vnd.docker.%s", "size": %d, "digest": "sha256:%s"}\n' "$2" "$(stat -c%s "$1")" "$hash"
}

# store_layer LAYER: stores it once. Writes its diff ID to LAYER.id and its descriptor to LAYER.json.
store_layer() {
  [[ ! -e $1.json ]] || return 0
  tar -C "$1" -cf "$1.tar" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner .
  echo "\"sha256:$(sha256sum <"$1.tar" | cut -c1-64)\"" >"$1.id"
  gzip -1n "$1.tar"
  store_blob "$1.tar.gz" image.rootfs.diff.tar.gzip >"$1.json"
}

# store_image REPOSITORY TAGS CONFIG_JSON_MEMBERS LAYER...
store_image() {
  local repository_dir=$storage_dir/repositories/$1 tags=$2 config=$3 layers=("${@:4}") layer manifest_digest blob_digest tag
  for layer in "${layers[@]}"; do store_layer "$layer"; done
  cat >config.json <<JSON
{"architecture": "$(dpkg --print-architecture)", "os": "linux", "created": "2024-01-01T00:00:00Z",
 "config": {"Env": ["PATH=/usr/sbin:/usr/bin:/bin"], $config},
 "rootfs": {"type": "layers", "diff_ids": [$(cat "${layers[@]/%/.id}" | paste -sd,)]}}
JSON
  cat >manifest.json <<JSON
{"schemaVersion": 2, "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
 "config": $(store_blob config.json container.image.v1+json), "layers": [$(cat "${layers[@]/%/.json}" | paste -sd,)]}
JSON
  manifest_digest=$(store_blob manifest.json '' | grep -o 'sha256:\w*')
  grep -o 'sha256:\w*' manifest.json | while read -r blob_digest; do
    printf %s "$blob_digest" | write_file "$repository_dir/_layers/${blob_digest/://}/link"
  done
  printf %s "$manifest_digest" | write_file "$repository_dir/_manifests/revisions/${manifest_digest/://}/link"
  for tag in $tags; do printf %s "$manifest_digest" | write_file "$repository_dir/_manifests/tags/$tag/current/link"; done
}

# store_pause_image TAG: the label gives each tag its own image ID.
store_pause_image() {
  install -D "$(type -P catatonit)" pause/pause
  store_image pause "$1" '"Entrypoint": ["/pause", "-P"], "User": "65535:65535", "Labels": {"version": "'"$1"'"}' pause
}

create_busybox_layer() {
  local applet
  copy_program busybox ../bin/busybox /bin/busybox
  copy_program busybox "$(type -P pgrep)" /usr/bin/pgrep
  copy_program busybox "$(type -P ipcs)" /usr/bin/ipcs
  for applet in $(../bin/busybox --list | grep -vx -e busybox -e ls); do ln -s busybox "busybox/bin/$applet"; done
  # critest masks /bin/ls. If that were a symbolic link, the mask would cover busybox itself.
  printf '#!/bin/sh\nexec busybox ls "$@"\n' | write_file busybox/bin/ls 755
  printf '%s\n' root:x:0:0::/root:/bin/sh www-data:x:33:33::/var/www:/bin/false nobody:x:65534:65534::/:/bin/false |
    write_file busybox/etc/passwd
  printf '%s\n' root:x:0: www-data:x:33: nogroup:x:65534: | write_file busybox/etc/group
  echo hello | write_file busybox/var/www/index.html
  mkdir -p busybox/{root,var/run}
  mkdir -m1777 busybox/tmp
}

# create_accounts_layer USER_NAME: adds that user to busybox's, with UID 1000 and the supplementary group 50000.
create_accounts_layer() {
  echo "$1:x:1000:1000::/:/bin/sh" | cat busybox/etc/passwd - | write_file accounts/etc/passwd
  printf '%s\n' "$1:x:1000:" "group-defined-in-image:x:50000:$1" | cat busybox/etc/group - | write_file accounts/etc/group
}

# create_nginx_layer PORT: creates the layer nginx-PORT.
create_nginx_layer() {
  copy_program "nginx-$1" ../bin/nginx /usr/sbin/nginx
  mkdir -p "nginx-$1"/var/{lib,log}/nginx
  write_file "nginx-$1/etc/nginx/nginx.conf" <<NGINX
user root; daemon off; pid /var/run/nginx.pid; events {}
http { access_log off; server { listen $1; root /var/www; } }
NGINX
}

# Its command nnp prints the effective UID of a setuid-root program, which reveals no_new_privs.
create_setuid_layer() {
  copy_program setuid "$(type -P id)" /setuid/id
  chmod u+s setuid/setuid/id
  # shellcheck disable=SC2016
  printf '#!/bin/sh\necho "Effective uid: $(/setuid/id -u)"\n' | write_file setuid/usr/bin/nnp 755
}

# shellcheck shell=bash
# Builds the images that the node specs of Kubernetes' e2e suite pull: agnhost around the real program, and stubs.
# E2E_DIR is the directory of binaries that was passed to hack/test --e2e.
# shellcheck source=image-builder.sh
source "${BASH_SOURCE[0]%/*}/image-builder.sh"

# get_e2e_images_dir E2E_DIR: the name has the digest of the build scripts and of the binaries that determine the images.
get_e2e_images_dir() {
  local digest
  digest=$(cat "$repo_root"/hack/lib/{image-builder,e2e-images}.sh "$1"/{agnhost,e2e.test} | cksum | compute_digest)
  echo "$cache_dir/e2e-images-$digest"
}

# ensure_e2e_images E2E_DIR
ensure_e2e_images() {
  local directory
  directory=$(get_e2e_images_dir "$1")
  ensure_packages catatonit curl pgrep:procps nc.openbsd:netcat-openbsd
  ensure_cached "$directory" ready build_e2e_images "$1"
}

# create_agnhost_layer E2E_DIR: specs also run bash, curl and OpenBSD's nc in this image.
create_agnhost_layer() {
  copy_program agnhost "$1/agnhost" /agnhost
  ln -s agnhost agnhost/agnhost-2
  copy_program agnhost "$(type -P bash)" /bin/bash
  copy_program agnhost "$(type -P curl)" /usr/bin/curl
  copy_program agnhost "$(type -P nc.openbsd)" /usr/bin/nc
  # Debian's busybox shell runs its own nc, which has no UDP mode, regardless of PATH.
  ln -s bash agnhost/bin/sh
  mkdir agnhost/uploads
  # The HTTPS lifecycle hook specs serve with this key pair.
  openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=localhost \
    -keyout agnhost/localhost.key -out agnhost/localhost.crt 2>/dev/null
  chmod 644 agnhost/localhost.key
}

# The image volume spec searches these two files for "kitten.jpg" and "Alpine Linux".
create_kitten_layer() {
  echo '{"image": "kitten.jpg"}' | write_file kitten/data.json
  echo 'NAME="Stub of Alpine Linux"' | write_file kitten/etc/os-release
}

# store_e2e_image REPOSITORY TAG: ignores the images that no node spec pulls.
store_e2e_image() {
  # The label gives each image its own ID, as upstream's have.
  local labels="\"Labels\": {\"stub\": \"$1:$2\"}"
  case $1 in
    pause) store_pause_image "$2" ;;
    */agnhost) store_image "$@" "$labels"', "Entrypoint": ["/agnhost"], "Cmd": ["pause"]' busybox accounts agnhost ;;
    */busybox | */glibc-dns-testing | */jessie-dnsutils) store_image "$@" "$labels"', "Cmd": ["sh"]' busybox ;;
    */kitten) store_image "$@" "$labels"', "Cmd": ["sh"]' busybox kitten ;;
    */nginx) store_image "$@" "$labels"', "Cmd": ["nginx"]' busybox nginx-80 ;;
    */nonewprivs) store_image "$@" "$labels"', "Cmd": ["nnp"]' busybox setuid ;;
    */nonroot) store_image "$@" "$labels"', "Cmd": ["sh"], "User": "1234"' busybox ;;
  esac
}

build_e2e_images() {
  local storage_dir=$PWD/registry/docker/registry/v2 image_names image_name
  log_info "building the e2e images"
  umask 022
  extract_debian_programs '' 'busybox nginx nginx-light' busybox nginx
  image_names=$("$1/e2e.test" --list-images | sed -n 's|^registry\.k8s\.io/||p')
  mkdir layers
  (
    cd layers || exit
    create_busybox_layer
    create_accounts_layer user-defined-in-image
    create_nginx_layer 80
    create_setuid_layer
    create_agnhost_layer "$1"
    create_kitten_layer
    for image_name in $image_names; do store_e2e_image "${image_name%:*}" "${image_name##*:}"; done
  )
  rm -rf layers bin
}

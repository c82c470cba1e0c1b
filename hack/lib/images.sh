# shellcheck shell=bash
# Builds stubs of the images that kubelet, critest and the integration tests pull.
# They contain only the distribution's programs, so no public registry is required.
# shellcheck source=image-builder.sh
source "${BASH_SOURCE[0]%/*}/image-builder.sh"

registry_hosts=(registry.k8s.io k8s.gcr.io gcr.io registry-1.docker.io registry.test)
# The name has the digest of the build scripts, so that checkouts of different commits can share the cache.
images_dir=$cache_dir/images-$(cat "$repo_root"/hack/lib/{image-builder,images}.sh | compute_digest)

ensure_images() {
  ensure_packages catatonit jq openssl pgrep:procps
  ensure_cached "$images_dir" ready build_images
}

create_layers() {
  create_busybox_layer
  create_accounts_layer default-user
  create_nginx_layer 80
  create_nginx_layer 12003
  create_setuid_layer
  copy_program registry ../bin/docker-registry /bin/registry
  printf '%s\n' 'version: 0.1' 'storage: {filesystem: {rootdirectory: /var/lib/registry}}' 'http: {addr: ":5000"}' |
    write_file registry/etc/docker/registry/config.yml
}

store_images() {
  local shell_command='"Cmd": ["sh"]' cri_tools=k8s-staging-cri-tools version prefix variant
  for version in 3.2 3.5 3.6 3.8 3.9 3.10 3.10.1 3.10.2; do store_pause_image $version; done
  store_image busybox latest "$shell_command" busybox
  store_image registry latest '"Entrypoint": ["registry"], "Cmd": ["serve", "/etc/docker/registry/config.yml"]' busybox registry
  # critest 1.36 pulls from e2e-test-images, and critest 1.22 from Docker Hub's library.
  for prefix in e2e-test-images library; do
    store_image $prefix/busybox '1.29-2 1.28 latest' "$shell_command"', "Labels": {"from": "'$prefix'/"}' busybox
    store_image $prefix/nginx '1.14-2 1.18 latest' '"Cmd": ["nginx"]' busybox nginx-80
    store_image $prefix/httpd '2.4.39-4 latest' '"Cmd": ["sh", "-c", "echo httpd -D FOREGROUND; exec httpd -f -h /var/www"]' busybox
  done
  for prefix in e2e-test-images kubernetes-e2e-test-images; do
    store_image $prefix/nonewprivs '1.1 1.3' '"Cmd": ["nnp"]' busybox setuid
  done
  store_image "$cri_tools/hostnet-nginx-$(dpkg --print-architecture)" latest '"Cmd": ["nginx"]' busybox nginx-12003
  # Each variant is NAME_SUFFIX=USER.
  for variant in uid=1002 username=www-data uid-group=1003:1004 username-group=www-data:1004; do
    store_image "$cri_tools/test-image-user-${variant%=*}" latest "$shell_command, \"User\": \"${variant#*=}\"" busybox
  done
  store_image $cri_tools/test-image-predefined-group latest "$shell_command"', "User": "1000"' busybox accounts
  # Each variant is NAME_SUFFIX=TAGS. The marker file gives it its own image ID.
  for variant in {1,2,3,latest}=latest tag={test,all} 'tags=1 2 3'; do
    echo "$variant" | write_file "marker-$variant/marker"
    store_image "$cri_tools/test-image-${variant%=*}" "${variant#*=}" "$shell_command" busybox "marker-$variant"
  done
}

build_images() {
  local storage_dir=$PWD/registry/docker/registry/v2 alt_names
  log_info "building the test images"
  umask 022
  extract_debian_programs '' 'busybox docker-registry nginx nginx-light' busybox docker-registry nginx
  alt_names=$(printf 'DNS:%s,' "${registry_hosts[@]}")
  openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=test-registry -addext "subjectAltName=${alt_names%,}" \
    -keyout registry.key -out registry.crt 2>/dev/null
  mkdir layers
  (
    cd layers || exit
    create_layers
    store_images
  )
  rm -rf layers bin/{busybox,nginx}
}

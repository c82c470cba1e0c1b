# shellcheck shell=bash
# Installs programs from the host's apt sources and from conda-forge.
# shellcheck source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

run_apt_get() { DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=300 "$@" >/dev/null </dev/null; }

# A failure is not fatal: one unreachable source fails the update, but the others may have the required packages.
update_apt_index() {
  [[ $EUID != 0 || ${apt_index_updated:-} ]] || run_apt_get update || log_info "apt-get update failed for at least one source"
  apt_index_updated=true
}

is_apt_package_available() {
  has_program apt-get && update_apt_index && [[ $(apt-cache madison "$1") ]]
}

# ensure_packages PROGRAM[:PACKAGE]...: installs the package of each missing PROGRAM, which may be an absolute path.
ensure_packages() {
  local requirement missing_packages=()
  for requirement; do
    has_program "${requirement%:*}" || [[ $requirement == /* && -e ${requirement%:*} ]] || missing_packages+=("${requirement#*:}")
  done
  ((${#missing_packages[@]})) || return 0
  { [[ $EUID == 0 ]] && has_program apt-get; } || exit_with_error "install these packages first: ${missing_packages[*]}"
  log_info "installing ${missing_packages[*]}"
  {
    flock 8
    update_apt_index
    run_apt_get install --no-install-recommends "${missing_packages[@]}" 8<&-
  } 8</etc/apt
}

# Prints DEBIAN_MIRROR if it is set, and otherwise the URL of the host's Debian apt source.
get_debian_mirror() {
  # shellcheck disable=SC2016
  local mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
  [[ $mirror ]] || exit_with_error "this host has no Debian apt source: set DEBIAN_MIRROR to the URL of a Debian mirror"
  echo "$mirror"
}

# download_debian_packages RELEASE PACKAGES [ARCHITECTURE]: downloads a Debian release's PACKAGES into ./work.
# An empty RELEASE selects the host's apt sources.
download_debian_packages() {
  local release=$1 work_dir=$PWD/work apt_options=(-o APT::Sandbox::User=root) packages mirror
  read -ra packages <<<"$2"
  mkdir -p "$work_dir/lists/partial"
  update_apt_index
  if [[ $release ]]; then
    mirror=$(get_debian_mirror)
    ensure_packages /usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $release main" >"$work_dir/sources.list"
    apt_options+=(-o "Dir::Etc::sourcelist=$work_dir/sources.list" -o Dir::Etc::sourceparts=- -o Acquire::Languages=none
      -o "Dir::State::lists=$work_dir/lists" -o "Dir::Cache=$work_dir" -o Dir::State::status=/dev/null)
    [[ ! ${3:-} ]] || apt_options+=(-o "APT::Architecture=$3" -o "APT::Architectures=$3")
    run_apt_get "${apt_options[@]}" update
  fi
  (cd "$work_dir" && run_apt_get "${apt_options[@]}" download "${packages[@]}")
}

# extract_debian_programs RELEASE PACKAGES PROGRAM...: copies each PROGRAM from a Debian release's PACKAGES into ./bin.
# No package is installed, so no service starts.
extract_debian_programs() {
  local work_dir=$PWD/work deb_file program
  download_debian_packages "$1" "$2"
  mkdir -p bin
  for deb_file in "$work_dir"/*.deb; do dpkg -x "$deb_file" "$work_dir/root"; done
  for program in "${@:3}"; do
    find "$work_dir/root" -xtype f -path "*bin/$program" -exec cp -Lt bin {} +
  done
  rm -rf "$work_dir"
}

# install_conda_packages SPEC...: installs conda-forge packages into ./env.
install_conda_packages() {
  has_program micromamba || is_apt_package_available micromamba ||
    exit_with_error "install micromamba first: it is required to download $* from conda-forge"
  ensure_packages micromamba
  log_info "installing $*"
  micromamba create -q -y -p "$PWD/env" --override-channels -c conda-forge "$@" </dev/null
}

# shellcheck shell=bash
# Installs the CNI plugins, and generates the config of a bridge network for pods.
# shellcheck source=packages.sh
source "${BASH_SOURCE[0]%/*}/packages.sh"

cni_plugin_dir=/usr/lib/cni
pod_subnet=10.88.0.0/16

ensure_cni_plugins() { ensure_packages "$cni_plugin_dir/bridge:containernetworking-plugins" iptables; }

# print_bridge_network_config CNI_VERSION NETWORK_NAME BRIDGE_NAME IP_MASQ [EXTRA_PLUGIN_JSON]
print_bridge_network_config() {
  cat <<JSON
{"cniVersion": "$1", "name": "$2", "plugins": [
  {"type": "bridge", "bridge": "$3", "isGateway": true, "hairpinMode": true, "ipMasq": $4,
   "ipam": {"type": "host-local", "subnet": "$pod_subnet", "routes": [{"dst": "0.0.0.0/0"}]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}${5:+, $5}]}
JSON
}

package io.dockline.shim.doctor;

import io.dockline.shim.cni.IpAddresses;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/**
 * Detects an iptables FORWARD policy that drops pod traffic. dockerd sets the policy to DROP if it
 * has to enable IP forwarding itself, and then accepts only its own bridges: see {@code
 * setupIPv4Forwarding} in
 * https://github.com/moby/moby/blob/v28.5.2/libnetwork/drivers/bridge/setup_ip_forwarding.go.
 *
 * @param pluginTypes the plugin chain of the pod network
 * @param bridge the host interface of the bridge plugin, if the chain has it
 * @param subnets the subnets of pod addresses, or empty if they are unknown
 */
record ForwardPolicyCheck(List<String> pluginTypes, Optional<String> bridge, List<String> subnets) {
  /** The firewall plugin accepts each pod's traffic. The other plugins bypass the host's stack. */
  private static final Set<String> UNAFFECTED_PLUGINS =
      Set.of("firewall", "macvlan", "ipvlan", "vlan", "host-device", "sriov");

  /** These rely on the policy, whereas a network add-on's agent may install its own rules. */
  private static final Set<String> BASIC_PLUGINS = Set.of("bridge", "ptp");

  /** These chains accept only Docker's containers, service traffic, or individual pods. */
  private static final String IGNORED_CHAINS = "DOCKER(?!-USER).*|KUBE-FORWARD|CNI-FORWARD";

  private static final String DOCKER_BRIDGES = "docker.*|br-\\p{XDigit}{12}";

  /** Checks each IP family that pods use. A host without iptables has no such policy. */
  List<Finding> run() {
    List<Finding> findings = new ArrayList<>();
    for (String program : List.of("iptables", "ip6tables")) {
      boolean ipv6 = program.equals("ip6tables");
      if (subnets.isEmpty()
          ? !ipv6
          : subnets.stream().anyMatch(s -> IpAddresses.isIpv6(s) == ipv6)) {
        Commands.readOutput(program, "-w", "5", "-S")
            .flatMap(rules -> evaluateRules(program, rules))
            .ifPresent(findings::add);
      }
    }
    return findings;
  }

  /** Evaluates {@code rules}, the output of {@code program -S}. */
  Optional<Finding> evaluateRules(String program, String rules) {
    List<List<String>> parsedRules = rules.lines().map(line -> List.of(line.split(" "))).toList();
    if (!parsedRules.contains(List.of("-P", "FORWARD", "DROP"))
        || !Collections.disjoint(pluginTypes, UNAFFECTED_PLUGINS)
        || acceptsPodTraffic("FORWARD", parsedRules, new HashSet<>())) {
      return Optional.empty();
    }
    String message =
        "the policy of the %s chain FORWARD is DROP, as dockerd sets it, and no rule accepts pod"
                .formatted(program)
            + " traffic: pods cannot reach other pods or other hosts";
    String command =
        bridge
            .filter(name -> name.matches("[\\w.-]+"))
            .map(
                name ->
                    "%1$s -I FORWARD -i %2$s -j ACCEPT; %1$s -I FORWARD -o %2$s -j ACCEPT"
                        .formatted(program, name))
            .orElse(program + " -P FORWARD ACCEPT");
    String fix =
        "append {\"type\": \"firewall\"} to the plugins of the CNI config and recreate the pods, or"
            + " run `%s` after each start of Docker".formatted(command);
    return Optional.of(
        usesBasicPlugin() ? Finding.problem(message, fix) : Finding.warning(message, fix));
  }

  private boolean usesBasicPlugin() {
    return !Collections.disjoint(pluginTypes, BASIC_PLUGINS);
  }

  /** Returns whether {@code chain}, or a chain that it jumps to, may accept a pod's connection. */
  private boolean acceptsPodTraffic(String chain, List<List<String>> rules, Set<String> visited) {
    if (chain.matches(IGNORED_CHAINS) || !visited.add(chain)) {
      return false;
    }
    return rules.stream()
        .filter(rule -> findOption(rule, "-A").equals(Optional.of(chain)) && mayMatchPod(rule))
        .flatMap(rule -> findOption(rule, "-j").or(() -> findOption(rule, "-g")).stream())
        .anyMatch(target -> target.equals("ACCEPT") || acceptsPodTraffic(target, rules, visited));
  }

  /** Returns false if {@code rule} cannot match the first packet of a pod's connections. */
  private boolean mayMatchPod(List<String> rule) {
    return findOption(rule, "-i").map(this::mayBePodInterface).orElse(true)
        && findOption(rule, "-o").filter(name -> name.matches(DOCKER_BRIDGES)).isEmpty()
        && findOption(rule, "-s").map(this::mayBePodSubnet).orElse(true)
        && findOption(rule, "-d").map(this::mayBePodSubnet).orElse(true)
        && findOption(rule, "--ctstate")
            .or(() -> findOption(rule, "--state"))
            .map(states -> states.contains("NEW"))
            .orElse(true)
        && !rule.contains("-p")
        && !(usesBasicPlugin() && rule.contains("--mark"));
  }

  /** In {@code pattern}, a trailing {@code +} matches any suffix. */
  private boolean mayBePodInterface(String pattern) {
    return bridge
        .map(
            name ->
                pattern.endsWith("+")
                    ? name.startsWith(pattern.substring(0, pattern.length() - 1))
                    : name.equals(pattern))
        .orElse(!pattern.matches(DOCKER_BRIDGES));
  }

  private boolean mayBePodSubnet(String cidr) {
    return subnets.isEmpty() || subnets.stream().anyMatch(pods -> IpAddresses.overlaps(pods, cidr));
  }

  /** Returns the value of {@code option}, or empty if the option is absent or negated. */
  private static Optional<String> findOption(List<String> rule, String option) {
    int index = rule.indexOf(option);
    return index < 0 || index + 1 == rule.size() || (index > 0 && rule.get(index - 1).equals("!"))
        ? Optional.empty()
        : Optional.of(rule.get(index + 1));
  }
}

package io.dockline.shim.doctor;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.shim.doctor.Finding.Status;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ForwardPolicyCheckTest {
  private static final String DOCKER_RULES =
      """
      -P FORWARD DROP
      -A FORWARD -j DOCKER-USER
      -A FORWARD -j DOCKER-FORWARD
      -A DOCKER-FORWARD -i custom0 -j ACCEPT
      """;
  private static final ForwardPolicyCheck BRIDGE =
      new ForwardPolicyCheck(List.of("bridge"), Optional.of("cni0"), List.of("10.88.0.0/16"));

  @ParameterizedTest
  @ValueSource(
      strings = {
        "",
        "-A FORWARD -i docker0 ! -o docker0 -j ACCEPT",
        "-A FORWARD -o docker0 -j ACCEPT",
        "-A FORWARD -i virbr0 -j ACCEPT",
        "-A FORWARD -s 10.89.0.0/16 -j ACCEPT",
        "-A FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT",
        "-A FORWARD -m mark --mark 0x4000/0x4000 -j ACCEPT",
        "-A FORWARD -p tcp -m tcp --dport 22 -j ACCEPT",
        "-A FORWARD -j CNI-FORWARD\n-A CNI-FORWARD -s 10.88.0.2/32 -j ACCEPT",
        "-A INPUT -j ACCEPT"
      })
  void evaluateRulesWithoutRuleForPodsReportsProblem(String rule) {
    Finding finding = BRIDGE.evaluateRules("iptables", DOCKER_RULES + rule).orElseThrow();

    assertThat(finding.status()).isEqualTo(Status.PROBLEM);
    assertThat(finding.fix()).contains("firewall", "iptables -I FORWARD -i cni0 -j ACCEPT");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "-A FORWARD -j ACCEPT",
        "-A DOCKER-USER -i cni+ -j ACCEPT",
        "-A FORWARD -s 10.0.0.0/8 -m comment --comment \"pod traffic\" -j ACCEPT",
        "-A FORWARD -j FLANNEL-FWD\n-A FLANNEL-FWD -d 10.88.0.0/16 -j ACCEPT"
      })
  void evaluateRulesWithRuleForPodsReportsNothing(String rule) {
    assertThat(BRIDGE.evaluateRules("iptables", DOCKER_RULES + rule)).isEmpty();
  }

  @Test
  void evaluateRulesWithAcceptPolicyReportsNothing() {
    assertThat(BRIDGE.evaluateRules("iptables", "-P INPUT DROP\n-P FORWARD ACCEPT\n")).isEmpty();
  }

  @Test
  void evaluateRulesForAddOnWarnsUntilItsAgentInstallsRules() {
    ForwardPolicyCheck addOn =
        new ForwardPolicyCheck(List.of("calico"), Optional.empty(), List.of());
    String agentRule = "-A FORWARD -m mark --mark 0x10000/0x10000 -j ACCEPT";

    assertThat(addOn.evaluateRules("iptables", DOCKER_RULES).map(Finding::status))
        .contains(Status.WARNING);
    assertThat(addOn.evaluateRules("iptables", DOCKER_RULES + agentRule)).isEmpty();
  }

  @Test
  void evaluateRulesWithShellSyntaxInBridgeNameOmitsItFromFix() {
    ForwardPolicyCheck check =
        new ForwardPolicyCheck(List.of("bridge"), Optional.of("a;reboot"), List.of());

    assertThat(check.evaluateRules("iptables", DOCKER_RULES).orElseThrow().fix())
        .doesNotContain("reboot");
  }
}

use super::bootstrap_failed::{has_known_cause, never_listens};
use super::{each_member, proxy_fault};
use crate::model::mesh::Member;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "connect-proxy-unconfigured",
    title: "A sidecar does not listen, because it gets no configuration",
    fault: "Envoy opens its port only after Consul has configured it. nclu lists this fault as an \
        effect of the rule that names the cause: the token, the gRPC port or the TLS settings.",
    not_a_fault: "The first seconds after a sidecar starts.",
    fix: "Fix the cause. Envoy then gets its configuration.",
    check: |cluster| each_member(cluster, check),
};

fn check(cluster: &Cluster, member: &Member) -> Seen<Option<Fault>> {
    if member.proxy_task().is_none() || member.is_proposed() {
        return Ok(None);
    }
    proxy_fault::first(cluster, member, |proxy| {
        let cause = State::ProxyUnconfigured((&proxy.member).into());
        let is_unconfigured = proxy.is_not_listening() && has_known_cause(proxy);
        Ok(is_unconfigured.then(|| never_listens(proxy).caused_by([cause])))
    })
}

#[cfg(test)]
mod tests {
    use super::super::testing::settled;
    use super::*;

    #[test]
    fn a_closed_port_is_reported_as_the_effect_of_its_known_cause() {
        for explained in
            ["connect-token-missing-1", "connect-proxy-start-1", "connect-proxy-start-4"]
        {
            assert!(settled(explained).fires(&RULE, &["does not listen"]).is_problem());
            assert!(settled(explained).findings().iter().all(|finding| finding.rule != RULE.id));
        }
    }

    #[test]
    fn a_sidecar_that_listens_is_silent() {
        assert!(settled("connect-proxy-start-2").faults(&RULE).is_empty());
    }
}

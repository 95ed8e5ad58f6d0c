use super::for_each_suspect;
use crate::model::agent::{Sign, Suspect, Target};
use crate::rules::prelude::*;
use crate::snapshot::host::network::Reach;

pub const RULE: Rule = Rule {
    id: "server-address-unreachable",
    title: "A server advertises an address that an agent on this host cannot reach",
    fault: "An agent uses the address in its own files only for the first contact. After that, the \
        agent connects to the address that each server advertises. So the agent joins, and soon \
        loses its servers.",
    not_a_fault: "A server that is down, so that the address in the agent's files does not answer \
        either. An agent that reaches another server.",
    fix: "On the server, advertise an address that the agents can reach, and restart the server.",
    check: |cluster| Ok(for_each_suspect(cluster, check)),
};

fn check<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    if !agent.is_cut_off() || agent.has(Sign::NotRunning) || agent.has(Sign::NoAnswer) {
        return None;
    }
    let is_rpc = !agent.config.gossips();
    let mut advertised = agent.advertised_targets(cluster);
    advertised.retain(|target| target.is_rpc == is_rpc);
    // A loopback address leads a gossiping agent to itself.
    let reach = |target: &Target| {
        let is_self = !is_rpc && target.host.parse().is_ok_and(|ip| agent.is_own(ip));
        let is_self = is_self && target.port == agent.config.gossip_port();
        if is_self { Some(Reach::Refused) } else { agent.reach(cluster, target) }
    };
    let results: Vec<_> = advertised.iter().map(reach).collect::<Option<_>>()?;
    let (wrong, result) = advertised.first().zip(results.first())?;
    if results.contains(&Reach::Open) {
        return None;
    }
    let (configured, right) = agent.configured_targets().into_iter().find_map(|target| {
        let attempt = agent.attempt(cluster, &target).filter(|it| it.result == Reach::Open)?;
        Some((target, attempt.ip.filter(|ip| !agent.is_own(*ip))?))
    })?;
    let server =
        agent.peers(cluster).into_iter().find(|it| it.gossip.ip().to_string() == wrong.host);
    let key = agent.config.advertise_keys(is_rpc)[0];
    let fault = agent
        .kept_out(format!("cannot reach its server at {wrong}"))
        .cause(format!(
            "the server at {} advertises {}, which this host cannot reach. {key} on that server \
             decides the address, or else bind_addr",
            configured.host, wrong.host
        ))
        .seen("this host", format!("a connection to {wrong} {}", result.describe()))
        .seen("this host", format!("a connection to {configured} succeeds"))
        .with(agent.error_about(&wrong.host, wrong.port), |it, error| it.logged_by(agent, error))
        .with(server, |fault, server| fault.explains(agent.absence_of(server.name)))
        .caused_by([State::AddressWrong(agent.product(), wrong.host.clone())]);
    let server = AgentSteps::named(cluster, agent.product(), &configured.host);
    let steps = [server.set(key, right.to_string()), server.restart_server()];
    let text = format!("on the server at {}, set {key} to {right}, restart it", configured.host);
    // The address may also be that of a server that has since moved or died.
    Some(fault.likely().fix_and_restart(agent, text, steps))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the configured address does not answer either.
    #[test]
    fn the_server_must_answer_at_the_configured_address() {
        let cut_off = Fixture::recorded("paths-nomad-11");
        cut_off.fires(&RULE, &["10.0.0.2 advertises 172.17.0.1", "advertise.rpc"]);
        let down = cut_off.edit("network connect", |it| it["result"] = "timed_out".into());
        assert!(down.faults(&RULE).is_empty());
    }
}

use std::collections::HashSet;

use super::fixes::diagnose_on;
use super::for_each_agent;
use crate::model::agent::{MAX_PEERS, Peer, Suspect, Target, agents_here};
use crate::model::quorum::consul_agent;
use crate::parse::error::agent_log::{Activity, AgentError};
use crate::parse::error::{ErrorKind, Part};
use crate::rules::firewall::{self, BlockedPort};
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::host::network::Reach;
use crate::snapshot::host::sockets::Protocol;

pub const RULE: Rule = Rule {
    id: "gossip-protocol-blocked",
    title: "A gossip port is open for only one of TCP and UDP",
    fault: "Gossip needs both protocols. Without UDP, members learn of changes late, and fail \
        whenever the TCP fallback is slow. Without TCP, members cannot exchange their state, and a \
        restarted agent cannot join. Every member stays alive meanwhile, so nclu needs the log \
        of a member on this host. From another host, nclu gives a note for a Consul member whose \
        coordinate shows that none of its UDP probes was ever answered.",
    not_a_fault: "A probe that is lost now and then. Errors that have stopped.",
    fix: "Allow the gossip port for both TCP and UDP, in both directions.",
    check: |cluster| {
        let here = for_each_agent(cluster, check);
        match here.is_empty() {
            true => for_each::cluster(cluster, |it| it.if_recorded(|| check_coordinates(it))),
            false => Ok(here),
        }
    },
};

/// In a larger cluster, the list of coordinates costs more than this check is worth in every run.
const MAX_MEMBERS: usize = 500;

fn check_coordinates(cluster: &Cluster) -> Seen<Vec<Fault>> {
    if consul_agent(cluster).is_none() {
        return Ok(Vec::new());
    }
    let alive = cluster.get(consul::members())?.iter().filter(|member| member.is_alive());
    let alive: HashSet<_> = alive.map(|member| &member.name).collect();
    // An agent on this host would have logged its failed probes.
    let gossips_here = agents_here(cluster)
        .into_iter()
        .any(|agent| agent.product() == Product::Consul && agent.with_log(cluster).log.is_some());
    if gossips_here || !(2..=MAX_MEMBERS).contains(&alive.len()) {
        return Ok(Vec::new());
    }
    let coordinates = cluster.find(consul::coordinates())?.into_iter().flatten();
    let unmeasured = coordinates.filter(|it| it.is_unmeasured() && alive.contains(&it.node));
    let faults = unmeasured.map(|coordinate| {
        let name = &coordinate.node;
        let summary = format!("the Consul agent {name} has got no answer to its UDP probes");
        let fault = Fault::note(Subject::node(name).part("consul"), summary)
            .merge((), "the Consul agents {names} have got no answer to their UDP probes")
            .cause("unless a member has just joined, the gossip port passes TCP, and not UDP")
            .likely()
            .same_cause(())
            .seen(consul::coordinates(), format!("{name} still has its first coordinate"));
        fault.look_on(name, "")
    });
    Ok(faults.collect())
}

fn check<'s>(cluster: &Cluster<'s>, agent: Suspect<'s>) -> Option<Fault> {
    let mut peers =
        (agent.config.gossips() && !agent.is_cut_off()).then(|| agent.peers(cluster))?;
    peers.retain(|peer| peer.is_alive && !agent.is_own(peer.gossip.ip()));
    let agent = (!peers.is_empty()).then(|| agent.with_log(cluster))?;
    let (protocol, peer, logged) =
        without_udp(cluster, &agent, &peers).or_else(|| without_tcp(cluster, &agent, &peers))?;
    let (target, name) = (Target::at(peer.gossip, false), firewall::name(protocol));
    let fault = agent
        .fault(Severity::Warning, format!("cannot gossip with {} over {name}", peer.name))
        .logged_by(&agent, logged)
        .caused_by([State::AgentRefused(agent.product(), agent.name.clone())])
        .explains(
            [&agent.name, peer.name].map(|it| State::MemberFlaps(agent.product(), it.into())),
        );
    let blocked = BlockedPort::of(cluster, &agent, peer.gossip.ip(), &target);
    if let Some(blocked) = blocked.filter(|blocked| blocked.drops(protocol)) {
        // Without both protocols, the members drop each other before their lists show that.
        let cut_off = peers.iter().take(MAX_PEERS).filter(|peer| {
            let target = Target::at(peer.gossip, false);
            BlockedPort::of(cluster, &agent, peer.gossip.ip(), &target)
                .is_some_and(|it| it.drops(Protocol::Tcp) && it.drops(Protocol::Udp))
        });
        let absent = cut_off.flat_map(|peer| agent.absence_of(peer.name));
        return Some(blocked.describe(&agent, &target, fault.explains(absent)));
    }
    let other =
        firewall::name(if protocol == Protocol::Tcp { Protocol::Udp } else { Protocol::Tcp });
    let cause = format!(
        "a firewall or a port mapping between this host and {target} passes {other}, and not {name}"
    );
    let fix = format!(
        "allow {name} port {} between this host and {}, in both directions. If the rule is on {1}, \
         nclu shows the rule when it runs there as root",
        target.port, peer.name
    );
    Some(fault.cause(cause).likely().fix(Risk::MayInterrupt, fix).step(diagnose_on(peer.name)))
}

type Found<'a, 's> = (Protocol, &'a Peer<'s>, &'s AgentError);

fn without_udp<'a, 's>(
    cluster: &Cluster,
    agent: &Suspect<'s>,
    peers: &'a [Peer<'s>],
) -> Option<Found<'a, 's>> {
    let logged = agent.ongoing(cluster, &[ErrorKind::UdpProbeFailed])?;
    // An agent probes the members in turn, so a blocked member fails once in each round.
    let probe_seconds = if agent.product() == Product::Nomad { 5 } else { 1 };
    let round = probe_seconds * peers.len() as i64;
    let name = logged.error.parts(Part::Name).next()?;
    let is_named = |peer: &&Peer| {
        name.strip_prefix(peer.name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let peer = peers.iter().find(is_named)?;
    (logged.interval()?.as_secs() <= 2 * round).then_some((Protocol::Udp, peer, logged))
}

fn without_tcp<'a, 's>(
    cluster: &Cluster<'s>,
    agent: &Suspect<'s>,
    peers: &'a [Peer<'s>],
) -> Option<Found<'a, 's>> {
    agent.errors(Activity::Gossip).find_map(|logged| {
        let (host, port) = logged.error.socket()?;
        let address = (host.parse::<std::net::IpAddr>().ok()?, port?).into();
        let peer = peers.iter().find(|peer| peer.gossip == address)?;
        let target = Target::at(address, false);
        let reach = agent.reach(cluster, &target).filter(|reach| *reach != Reach::Open)?;
        // A member that has just died is still listed as alive.
        let runs = || {
            peer.rpc
                .is_some_and(|it| agent.reach(cluster, &Target::at(it, true)) == Some(Reach::Open))
        };
        let is_rejected = || {
            BlockedPort::of(cluster, agent, address.ip(), &target)
                .is_some_and(|it| it.drops(Protocol::Tcp))
        };
        let is_lasting = reach.is_silent() && logged.repeats > 0;
        (is_lasting || runs() || is_rejected()).then_some((Protocol::Tcp, peer, logged))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;
    use crate::snapshot::endpoints::local;
    use serde_json::{Value, json};

    /// Edited: the healthy client has logged this error five times in five seconds, some time ago.
    fn logged(error: Value, seconds_ago: i64) -> Fixture {
        let fixture = Fixture::recorded("paths-consul-5");
        let read_at = fixture.ask(|cluster| cluster.get(local::host()).unwrap().read_at.unwrap().0);
        let ago = |seconds| read_at - jiff::SignedDuration::from_secs(seconds);
        let (time, since) = (ago(seconds_ago), ago(seconds_ago + 4));
        let entry = json!({
            "activity": "gossip", "error": error, "time": time, "since": since, "repeats": 4,
        });
        fixture.edit("agent log?of=consul", |log| log["errors"] = json!([entry]))
    }

    #[test]
    fn failed_udp_probes_count_only_while_they_go_on() {
        let error = json!({"kinds": ["UdpProbeFailed"], "parts": [["name", "node-1"]]});
        logged(error.clone(), 1).fires(&RULE, &["with node-1 over UDP"]);
        logged(error, 30).silent(&RULE);
    }

    #[test]
    fn a_failed_tcp_connection_counts_only_if_it_still_fails() {
        let error = json!({"kinds": ["Timeout"], "parts": [["address", "10.0.0.2:8301"]]});
        let now = |result: &str| {
            logged(error.clone(), 20)
                .answer(local::connect("10.0.0.2:8301"), json!({"result": result}))
        };
        now("timed_out").fires(&RULE, &["with node-1 over TCP"]);
        now("open").silent(&RULE);
    }

    /// Edited: nclu runs on another host, and a member has this coordinate.
    #[test]
    fn from_another_host_a_coordinate_that_never_moved_is_a_note() {
        let at = |x: f64| {
            let coordinate = json!({"Node": "app-1", "Coord": {"Error": 1.5, "Vec": [x, 0.0]}});
            Fixture::recorded("consul-alone-1")
                .edit("host agents", |host| host["agents"] = json!([]))
                .answer(consul::coordinates(), json!([coordinate]))
        };
        assert!(!at(0.0).fires(&RULE, &["run nclu on app-1"]).is_problem());
        at(0.001).silent(&RULE);
    }
}

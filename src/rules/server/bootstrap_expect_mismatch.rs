use std::net::{IpAddr, SocketAddr};

use itertools::Itertools;

use crate::model::agent::{Suspect, connected_suspect};
use crate::model::quorum::{Quorum, Server, quorums};
use crate::model::settings::AgentSettings;
use crate::parse::error::ErrorKind::SeveralBootstrap;
use crate::parse::error::agent_log::Activity;
use crate::rules::agent::fixes::start_on;
use crate::rules::agent::for_each_agent;
use crate::rules::prelude::*;
use crate::snapshot::{Product, Time};

pub const RULE: Rule = Rule {
    id: "bootstrap-expect-mismatch",
    title: "The servers' bootstrap_expect prevents a cluster from forming, or splits the cluster",
    fault: "The servers elect no first leader, because their `bootstrap_expect` values differ or \
        too few servers have joined. If several servers have the value 1, each server leads its \
        own cluster.",
    not_a_fault: "A cluster that has already formed and has grown past `bootstrap_expect`. Servers \
        in other regions.",
    fix: "Set the same `bootstrap_expect` on every server, and join that number of servers. A \
        lower value can split the cluster, if further servers start later.",
    check: |cluster| {
        let by_members = for_each::cluster(cluster, |it| for_each::of(quorums(it), check))?;
        Ok([by_members, for_each_agent(cluster, check_log)].concat())
    },
};

const SPLIT: &str = "is split into several clusters";
/// A leader tries to add the other servers once a minute, and logs the error each time.
const LOGGED_WITHIN_SECONDS: i64 = 70;

/// A server that has elected itself knows none of the cluster's tokens, so it lists no members.
fn check_log<'s>(cluster: &Cluster<'s>, agent: Suspect<'s>) -> Option<Fault> {
    let (product, config) = (agent.product(), agent.config.clone());
    let is_one = |key| config.get(key).is_some_and(|it| it.value == 1 || it.value == true);
    let keys = ["server.bootstrap_expect", "bootstrap_expect", "bootstrap"];
    let key = keys.into_iter().find(|key| is_one(key)).filter(|_| config.is_server())?;
    let quorum = Quorum { cluster, product, has_leader: true };
    if cluster.without_gaps(|| quorum.servers()).is_some_and(|servers| !servers.is_empty()) {
        return None;
    }
    let agent = agent.with_log(cluster);
    let logged = agent.error(&[Activity::Other], &[SeveralBootstrap])?;
    if agent.host.age(Time(logged.time?), cluster.snapshot).as_secs() > LOGGED_WITHIN_SECONDS {
        return None;
    }
    let fault = Fault::error(Subject::cluster(product), format!("{product} {SPLIT}"))
        .also([Subject::node(&agent.name)])
        .cause(format!(
            "{key} makes {} elect itself, and another server does the same. Each server has its \
             own state and its own ACL tokens",
            agent.name
        ))
        .logged_by(&agent, logged)
        .written_in(&agent, [key])
        .explains((product == Product::Consul).then(|| State::CatalogRefuses(agent.name.clone())));
    // The server that was there first logs the same error, and must keep its state.
    let is_other = |host: &&str| !host.parse().is_ok_and(|ip| agent.is_own(ip));
    let others = config.join_hosts().into_iter().filter(is_other).collect_vec();
    if others.is_empty() {
        let text = "run nclu with a token that may list the members, to find the other server";
        return Some(fault.fix(Risk::Safe, text).look(quorum.members_command()));
    }
    let text = format!(
        "if {} has the cluster's state, start {} without {key} and without state. If it is meant \
         to be a client, also remove its server setting",
        list(others),
        agent.name
    );
    let steps = agent.steps();
    let steps = [steps.stop(), steps.remove(key), steps.move_raft_state(), steps.start()];
    Some(fault.fix(Risk::Safe, text).steps(steps))
}

fn check(quorum: Quorum) -> Seen<Option<Fault>> {
    let (product, voters) = (quorum.product, quorum.peers()?);
    let alive = quorum.servers()?.into_iter().filter(|server| server.is_alive()).collect_vec();
    let values = alive.iter().filter_map(|server| server.expects).unique().collect_vec();
    let self_elected = alive.iter().filter(|server| server.expects == Some(1)).collect_vec();
    let is_forming = !quorum.has_leader && voters.is_empty();
    let regions = incomplete_regions(&quorum)?;
    let steps_of = |name: &str| AgentSteps::named(quorum.cluster, product, name);
    let key =
        if product == Product::Nomad { "server.bootstrap_expect" } else { "bootstrap_expect" };
    let strays = self_elected.iter().filter(|it| !voters.contains(&it.address)).collect_vec();
    let (summary, cause, fix, steps) = match values[..] {
        _ if self_elected.len() > 1 && !strays.is_empty() => (
            SPLIT,
            format!(
                "{} each have bootstrap_expect = 1, so each server elected itself",
                list(self_elected.iter().map(|server| server.name))
            ),
            format!(
                "start {} without bootstrap_expect and without state. This keeps only the state of \
                 the server that nclu talks to",
                list(strays.iter().map(|server| server.name))
            ),
            (strays.iter().map(|server| steps_of(server.name)))
                .flat_map(|it| [it.stop(), it.remove(key), it.move_raft_state(), it.start()])
                .collect_vec(),
        ),
        [_, _, ..] if is_forming => {
            let largest = values.iter().copied().fold(0, usize::max);
            let wanted = if values.contains(&alive.len()) { alive.len() } else { largest };
            let others = alive.iter().filter(|server| server.expects != Some(wanted));
            let steps = others.flat_map(|server| {
                let steps = steps_of(server.name);
                let mut restart = steps.restart_server();
                // Servers that are still to come could form a second cluster.
                if server.expects > Some(wanted) {
                    restart.risk = Risk::RisksData;
                }
                [steps.set(key, wanted), restart]
            });
            (
                "cannot form a cluster",
                format!("the servers have different bootstrap_expect values: {}", list(&values)),
                format!(
                    "if the cluster is to have {wanted} servers, set that value on each server"
                ),
                steps.collect(),
            )
        }
        [expected] if is_forming && alive.len() < expected && regions.len() > 1 => (
            "cannot form a cluster",
            format!(
                "bootstrap_expect is {expected}, but counts only the {} with the same region. The \
                 servers have the regions {}",
                count(alive.len(), "server"),
                list(&regions)
            ),
            "set the same region on the servers of one cluster, and restart those servers".into(),
            join_region(&quorum, &regions)?,
        ),
        [expected] if is_forming && alive.len() < expected => (
            "cannot form a cluster",
            format!("bootstrap_expect is {expected}, but only {} joined", alive.len()),
            "start the other servers, and check their retry_join".into(),
            start_missing(&quorum, &alive),
        ),
        _ => return Ok(None),
    };
    let are_too_few = matches!(values[..], [expected] if alive.len() < expected);
    let expectations = alive.iter().map(|server| {
        format!(
            "{} expects {}",
            server.name,
            server.expects.map_or("no number".to_owned(), |n| n.to_string())
        )
    });
    let fault = Fault::error(Subject::cluster(product), format!("{product} {summary}"))
        .cause(cause)
        .seen(quorum.source("/v1/agent/members"), list(expectations))
        .set_by(
            &AgentSettings::of_connected(quorum.cluster, product),
            ["bootstrap_expect", "server.bootstrap_expect"]
                .into_iter()
                .chain((regions.len() > 1).then_some("region")),
        )
        .fix(Risk::Safe, fix)
        .steps(steps)
        .caused_by(are_too_few.then_some(State::ServersApart(product)))
        .explains(
            (strays.iter().filter(|_| summary == SPLIT && product == Product::Consul))
                .map(|server| State::CatalogRefuses(server.name.to_owned())),
        )
        .explains([State::NoLeader(product)]);
    Ok(Some(fault))
}

/// Moves the servers of the other incomplete regions into the region that nclu talks to.
fn join_region(quorum: &Quorum, incomplete: &[&String]) -> Seen<Vec<Step>> {
    let (cluster, own) = (quorum.cluster, quorum.cluster.region()?);
    let members = cluster.get(nomad::members())?.members.iter();
    let others =
        members.filter(|it| it.tags.region != own && incomplete.contains(&&it.tags.region));
    let steps = others.flat_map(|member| {
        let name = member.name.rsplit_once('.').map_or(&*member.name, |(name, _)| name);
        let steps = AgentSteps::named(cluster, Product::Nomad, name);
        [steps.set("region", own), steps.restart_server()]
    });
    Ok(steps.collect())
}

/// The servers that the files of this host name, and that have not joined.
fn start_missing(quorum: &Quorum, alive: &[Server]) -> Vec<Step> {
    let Some(agent) = connected_suspect(quorum.cluster, quorum.product) else { return Vec::new() };
    // A name may stand for a server that has joined.
    let addresses = agent.config.join_hosts().into_iter().filter(|it| it.parse::<IpAddr>().is_ok());
    let has_joined = |ip: &&str| {
        let mut joined = alive.iter().filter_map(|it| it.address.parse::<SocketAddr>().ok());
        joined.any(|address| address.ip().to_string() == *ip)
    };
    addresses.filter(|ip| !has_joined(ip)).map(|ip| start_on(quorum.product, ip)).collect()
}

/// The Nomad regions that have fewer live servers than those servers expect.
fn incomplete_regions<'s>(quorum: &Quorum<'s>) -> Seen<Vec<&'s String>> {
    if quorum.product != Product::Nomad {
        return Ok(Vec::new());
    }
    let members = &quorum.cluster.get(nomad::members())?.members;
    let alive = members.iter().filter(|it| it.status == "alive").map(|it| &it.tags);
    let sizes = alive.clone().counts_by(|tags| &tags.region);
    let incomplete =
        alive.filter(|it| it.expect.parse().is_ok_and(|n: usize| sizes[&it.region] < n));
    Ok(incomplete.map(|tags| &tags.region).sorted().dedup().collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;
    use serde_json::json;

    fn expecting(values: [&str; 3]) -> Fixture {
        Fixture::recorded("raft-1").edit("nomad /v1/agent/members", |pool| {
            pool["Members"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .zip(values)
                .for_each(|(member, value)| member["Tags"]["expect"] = value.into());
        })
    }

    fn never_formed(fixture: Fixture) -> Fixture {
        fixture
            .edit("nomad /v1/status/leader", |leader| *leader = json!(""))
            .edit("nomad /v1/status/peers", |peers| *peers = json!([]))
    }

    #[test]
    fn distinguishes_three_reasons_for_not_forming() {
        let lowered = never_formed(expecting(["3", "3", "5"]))
            .fires(&RULE, &["different bootstrap_expect values"]);
        assert_eq!(lowered.fix.risk, Risk::RisksData);
        never_formed(expecting(["5", "5", "5"])).fires(&RULE, &["is 5, but only 3"]);
        expecting(["1", "1", "1"])
            .edit("nomad /v1/status/peers", |peers| *peers = json!(["10.0.0.2:4647"]))
            .fires(&RULE, &["each server elected itself"]);
    }

    #[test]
    fn the_value_does_not_matter_after_the_cluster_has_formed() {
        expecting(["1", "3", "3"]).silent(&RULE);
    }

    /// Edited: one server names another region.
    #[test]
    fn servers_count_only_within_their_region() {
        never_formed(expecting(["3", "3", "3"]))
            .edit("nomad /v1/agent/members", |it| it["Members"][2]["Tags"]["region"] = "eu".into())
            .fires(&RULE, &["only the 2 servers", "regions eu and global"]);
    }

    /// Edited: the error is older than the leader's next attempt, or the file has another value.
    #[test]
    fn a_server_that_knows_no_token_is_found_by_its_log() {
        let split = Fixture::recorded("joining-consul-leftovers-6");
        split.fires(&RULE, &["bootstrap_expect makes worker-1 elect itself", "consul.hcl:"]);
        let findings = split.findings();
        assert_eq!((findings.len(), findings[0].effects[0].rule), (1, "agent-token-refused"));
        let old = split.clone().edit("agent log?", |log| {
            let errors = log["errors"].as_array_mut().unwrap().iter_mut();
            errors.for_each(|error| error["time"] = "2020-01-01T00:00:00Z".into());
        });
        let waiting = split.with_file("/etc/consul.d/z.hcl", "bootstrap_expect = 3");
        assert!(old.faults(&RULE).is_empty() && waiting.faults(&RULE).is_empty());
    }
}

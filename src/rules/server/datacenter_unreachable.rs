use itertools::Itertools;

use crate::model::quorum::{Quorum, consul_agent};
use crate::model::settings::AgentSettings;
use crate::rules::agent::fixes::start_on;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::consul::Agent;

pub const RULE: Rule = Rule {
    id: "consul-datacenter-unreachable",
    title: "Consul cannot reach a federated datacenter",
    fault: "Queries, failover and mesh calls to that datacenter fail. If it is the primary \
        datacenter, ACLs, intentions and the mesh's CA get no updates either. This includes a \
        `primary_datacenter` that the servers have never joined.",
    not_a_fault: "A datacenter whose servers have all left, if nclu talks to a server. One failed \
        server in a datacenter that still answers.",
    fix: "Restore the datacenter's servers, and open ports 8302 (TCP and UDP) and 8300 between the \
        servers of all datacenters. List the other servers in `retry_join_wan`.",
    check: |cluster| for_each::cluster(cluster, check),
};

const LEFT: i64 = 3;
const FAILED: i64 = 4;

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let Some(agent) = consul_agent(cluster) else { return Ok(Vec::new()) };
    // An older snapshot has neither this setting nor the reads below.
    let Some(primary) = &agent.debug_config.primary_datacenter else { return Ok(Vec::new()) };
    let (own, known) = (&agent.config.datacenter, cluster.get(consul::datacenters())?);
    let remote = known.iter().filter(|name| *name != own);
    let mut faults = for_each::of(remote, |name| check_known(cluster, agent, name))?;
    if !primary.is_empty() && primary != own && !known.contains(primary) {
        let settings = AgentSettings::of_connected(cluster, Product::Consul);
        let fault = unreachable(agent, primary)
            .cause(format!(
                "primary_datacenter is {primary}, but the servers have joined no server of a \
                 datacenter with that name"
            ))
            .seen(consul::datacenters(), format!("lists only {}", list(known)))
            .set_by(&settings, ["primary_datacenter", "retry_join_wan"])
            .fix(
                Risk::Safe,
                "if primary_datacenter is right, list a server of that datacenter in \
                 retry_join_wan, and restart one server at a time. Port 8302 must be open for \
                 TCP and UDP",
            )
            .steps(join_primary(cluster));
        faults.push(fault);
    }
    Ok(faults)
}

fn join_primary(cluster: &Cluster) -> Vec<Step> {
    const PRIMARY: &str = "<PRIMARY_SERVER>";
    let quorum = Quorum { cluster, product: Product::Consul, has_leader: true };
    let servers = cluster.optionally(|| quorum.servers()).unwrap_or_default();
    let steps = servers.iter().filter(|server| server.is_alive()).flat_map(|server| {
        let steps = AgentSteps::named(cluster, Product::Consul, server.name);
        let edit = steps.set("retry_join_wan", json!([PRIMARY]));
        let edit = edit.blank(PRIMARY, "the address of a server of the primary datacenter");
        [edit, steps.restart(), Step::wait(format!("{} has a leader again", server.name), 10)]
    });
    steps.collect()
}

fn check_known(cluster: &Cluster, agent: &Agent, name: &str) -> Seen<Option<Fault>> {
    let pool =
        if agent.config.server { cluster.get(consul::wan_members())?.as_slice() } else { &[] };
    let servers =
        pool.iter().filter(|it| it.tags.datacenter.as_deref() == Some(name)).collect_vec();
    let fault = unreachable(agent, name);
    if !servers.is_empty() && servers.iter().all(|it| [LEFT, FAILED].contains(&it.status)) {
        let failed = servers.iter().filter(|server| server.status == FAILED).collect_vec();
        let states = failed.iter().map(|it| format!("{} ({}) has failed", it.name, it.addr));
        let fault = fault
            .cause_not_found("no server of that datacenter answers gossip", ["a graceful leave"])
            .seen(consul::wan_members(), list(states))
            .fix(Risk::Safe, "start the datacenter's servers, or open port 8302 for TCP and UDP")
            .steps(failed.iter().map(|server| start_on(Product::Consul, &server.addr)));
        return Ok((!failed.is_empty()).then_some(fault));
    }
    let source = consul::leader_of(name);
    Ok(match cluster.find(consul::leader_of(name))? {
        Some(leader) if !leader.is_empty() => None,
        Some(_) => Some(
            fault
                .cause(format!("datacenter {name} has no leader"))
                .seen(source, format!("the leader address of {name} is empty"))
                .fix(
                    Risk::Safe,
                    "run nclu with CONSUL_HTTP_ADDR set to a server of that datacenter",
                ),
        ),
        None => Some(
            fault
                .cause_not_found(
                    "the servers get no RPC connection to that datacenter",
                    (!servers.is_empty()).then_some("a closed gossip port"),
                )
                .seen(source, format!("the request for {name} reaches no server"))
                .fix(Risk::Safe, "check that the servers can reach port 8300 of the other servers"),
        ),
    })
}

fn unreachable(agent: &Agent, name: &str) -> Fault {
    let summary = format!("Consul in {} cannot use datacenter {name}", agent.config.datacenter);
    Fault::warning(Subject::new(Kind::Server, Product::Consul.program()).part(name), summary)
        .look(["consul", "members", "-wan"])
        .explains([State::DatacenterUnreachable(name.to_owned())])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::Fixture;
    use crate::snapshot::Outcome;

    #[test]
    fn a_primary_that_was_never_joined_explains_the_missing_ca() {
        let alone = Fixture::recorded("consul-federation-1");
        alone.fires(&RULE, &["primary_datacenter is dc1", "lists only dc2"]);
        assert!(alone.findings()[0].effects.iter().any(|it| it.rule == "mesh-ca-missing"));
    }

    /// Edited: the server has left instead.
    #[test]
    fn servers_that_failed_are_named_and_servers_that_left_are_no_fault() {
        let failed = Fixture::recorded("consul-federation-6");
        failed.fires(&RULE, &["secondary.dc2 (10.0.0.3) has failed"]);
        failed
            .edit_each("consul /v1/agent/members?wan", |it| it["Status"] = 3.into())
            .silent(&RULE);
    }

    /// Edited: gossip works, and the other datacenter has no leader or takes no connection.
    #[test]
    fn a_datacenter_must_answer_with_its_leader() {
        let well = Fixture::recorded("consul-federation-3");
        well.silent(&RULE);
        let leaderless = well.clone().answer(consul::leader_of("dc1"), json!("\"\""));
        leaderless.fires(&RULE, &["dc1 has no leader"]);
        well.outcome(consul::leader_of("dc1"), Outcome::Absent).fires(&RULE, &["port 8300"]);
    }
}

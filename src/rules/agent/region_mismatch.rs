use itertools::Itertools;

use super::{for_each_agent, for_each_suspect};
use crate::model::agent::{Sign, Suspect};
use crate::parse::error::agent_log::Activity::{Incoming, Joining, Rpc, Starting};
use crate::parse::error::{ErrorKind, Part};
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "agent-region-mismatch",
    title: "An agent names another region or datacenter than its cluster",
    fault: "Nomad's servers refuse a client whose `region` they do not know. Consul's agents \
        refuse to gossip with an agent whose `datacenter` differs from theirs.",
    not_a_fault: "A Nomad client in another datacenter than its servers, which is normal.",
    fix: "Set the region or datacenter of the servers, and restart the agent.",
    check: |cluster| {
        Ok([for_each_suspect(cluster, check), for_each_agent(cluster, lone_server)].concat())
    },
};

fn check<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    let (key, default, logged, theirs) = match agent.product() {
        Product::Nomad if agent.is_cut_off() && !agent.config.is_server() => {
            let theirs = agent.server(cluster).map(|server| server.config.region.as_str());
            ("region", "global", agent.error(&[Rpc], &[ErrorKind::NoPath]), theirs)
        }
        Product::Consul if agent.is_cut_off() => {
            let logged = agent.error(&[Joining, Starting, Rpc], &[ErrorKind::WrongDatacenter]);
            // With auto_encrypt, the agent calls a server before it gossips.
            let unknown = || agent.error(&[Rpc], &[ErrorKind::NoPath]);
            let logged = logged
                .or_else(|| unknown().filter(|it| it.error.is(ErrorKind::OwnUpdateFailed)))?;
            ("datacenter", "dc1", Some(logged), logged.error.parts(Part::Name).last())
        }
        _ => return None,
    };
    let own = agent.config.text(key).unwrap_or(default);
    let is_shown = logged.is_some() || agent.has(Sign::NotJoined);
    if theirs == Some(own) || !is_shown || !agent.is_complete() {
        return None;
    }
    let (cause, text, edit) = match theirs {
        Some(theirs) => (
            format!("the agent's {key} is {own}, but the cluster's {key} is {theirs}"),
            format!("set {key} = \"{theirs}\""),
            agent.steps().set(key, theirs),
        ),
        None => (
            logged.map(|_| format!("the agent's {key} is {own}, which its servers do not know"))?,
            format!("set {key} to the {key} of the servers"),
            agent.steps().ask(key, "<NAME>", format!("the {key} of the servers")),
        ),
    };
    let fault = agent
        .kept_out(format!("is in another {key} than its cluster"))
        .cause(cause)
        .with(theirs.filter(|_| key == "region"), |fault, theirs| {
            fault.seen(nomad::agent(), format!("the server has region {theirs}"))
        })
        .with(logged, |fault, logged| fault.logged_by(agent, logged))
        .written_in(agent, [key])
        .fix_and_restart(agent, text, [edit]);
    // Servers pass a client's calls on to a federated region.
    Some(if logged.is_some() { fault } else { fault.likely() })
}

/// A Consul server that leads only itself, and turns the other agents away.
fn lone_server<'s>(cluster: &Cluster<'s>, agent: Suspect<'s>) -> Option<Fault> {
    let is_server = agent.product() == Product::Consul && agent.config.is_server();
    let is_alone = || agent.is_connected && agent.peers(cluster).iter().all(|it| !it.is_alive);
    let agent =
        (is_server && !agent.is_cut_off() && is_alone()).then(|| agent.with_log(cluster))?;
    let logged = agent.error(&[Incoming], &[ErrorKind::WrongDatacenter])?;
    let (member, theirs) = logged.error.parts(Part::Name).collect_tuple()?;
    let own = agent.config.text("datacenter").unwrap_or("dc1");
    let fix = format!(
        "if the server's file has changed, set datacenter = \"{theirs}\" there and restart the \
         server. Otherwise correct datacenter on {member}"
    );
    let fault = agent
        .fault(Severity::Warning, "has no other member, and refuses agents of another datacenter")
        .cause(format!(
            "the server's datacenter is {own}, but {member} tries to join with {theirs}"
        ))
        .likely()
        .logged_by(&agent, logged)
        .written_in(&agent, ["datacenter"])
        .fix(Risk::MayInterrupt, fix)
        .explains([State::ServersApart(Product::Consul)]);
    Some(fault)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{consul_client, nomad_client};
    use super::*;
    use crate::rules::testing::Fixture;

    const WRONG: &str = "agent: Failed to join 10.0.0.2: Member 'a' part of wrong datacenter";

    #[test]
    fn a_member_names_the_datacenter_of_the_cluster() {
        consul_client()
            .logging(&format!("{WRONG} 'west'"))
            .fires(&RULE, &["datacenter = \"west\""]);
        assert!(consul_client().logging(&format!("{WRONG} 'dc1'")).faults(&RULE).is_empty());
    }

    /// Edited in the second case: the server has logged nothing.
    #[test]
    fn a_lone_server_that_refuses_another_datacenter_is_named() {
        let lone = || Fixture::recorded("sweep-9092299b");
        lone().fires(&RULE, &["datacenter is dc, but worker-1 tries to join with dc1"]);
        assert!(lone().edit("agent log?", |it| it["errors"] = json!([])).faults(&RULE).is_empty());
    }

    /// Edited: the server has another region.
    #[test]
    fn a_client_is_compared_with_its_server() {
        let refused = nomad_client().logging("client.rpc: rpc error: No path to region");
        assert!(refused.faults(&RULE).is_empty());
        refused
            .edit("nomad http://", |server| server["config"]["Region"] = "west".into())
            .fires(&RULE, &["is global, but the cluster's region is west"]);
    }
}

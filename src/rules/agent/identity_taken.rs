use itertools::Itertools;

use super::fixes::diagnose_on;
use super::for_each_suspect;
use crate::model::agent::{Sign, Suspect, evidence, suspects};
use crate::model::quorum::consul_agent;
use crate::parse::error::ErrorKind::{
    NameConflict, NameReserved, NodeIdConflict, NodeSecretDiffers,
};
use crate::parse::error::Part;
use crate::parse::error::agent_log::Activity::{Gossip, Joining, Rpc, Starting};
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::consul::Member;

pub const RULE: Rule = Rule {
    id: "agent-identity-taken",
    title: "Another agent has an agent's name or node ID",
    fault: "Each Consul agent and each Nomad server needs a name and a node ID of its own. A \
        copied data directory repeats the ID. An emptied data directory gives a new ID, while \
        Consul's catalog keeps the name for the old ID. Nomad refuses a client that has a known \
        node ID with another secret ID. Consul's catalog ignores the case of a name.",
    not_a_fault: "Nomad clients with the same name. A conflict that has ended.",
    fix: "Give the agent its own name, or remove its ID file so that it makes a new ID.",
    check: |cluster| {
        let of_servers = for_each::cluster(cluster, |it| it.optionally(|| check_servers(it)))?;
        let of_members = for_each::cluster(cluster, |it| it.optionally(|| check_members(it)))?;
        Ok([for_each_suspect(cluster, check), of_servers, of_members].concat())
    },
};

fn check<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    let checks = [name_conflict, id_conflict, secret_differs];
    let is_outside = agent.is_cut_off() || agent.has(Sign::NotInCatalog);
    let conflict = checks.iter().filter(|_| is_outside).find_map(|check| check(agent));
    let fault = conflict.or_else(|| name_reserved(cluster, agent))?;
    Some(fault.explains([State::CatalogRefuses(agent.name.clone())]))
}

fn name_conflict(agent: &Suspect) -> Option<Fault> {
    let logged = agent.error(&[Gossip], &[NameConflict])?;
    let other = logged.error.socket().map_or("another address", |(host, _)| host);
    let key = agent.config.name_key();
    let origin = if agent.config.get(key).is_some() { key } else { "the host name" };
    let edit = match agent.host.name.eq_ignore_ascii_case(&agent.name) {
        true => agent.steps().ask(key, "<NAME>", "a name that no other agent has"),
        false => agent.steps().set(key, agent.host.name.as_str()),
    };
    let fault = agent
        .kept_out("has the name of another agent")
        .cause(format!("{origin} is {}, and the agent at {other} has the same name", agent.name))
        .logged_by(agent, logged)
        .written_in(agent, [key])
        .fix_and_restart(agent, format!("set {key} to a name that no other agent has"), [edit]);
    Some(fault)
}

fn id_conflict(agent: &Suspect) -> Option<Fault> {
    let logged = agent.error(&[Joining, Starting], &[NodeIdConflict])?;
    let names = logged.error.parts(Part::Name).collect_vec();
    if let [one, other] = names[..]
        && !names.contains(&agent.name.as_str())
    {
        let fault = agent
            .kept_out("cannot join, because two other agents have one node ID")
            .cause(format!("{one} and {other} have the same node ID"))
            .logged_by(agent, logged)
            .fix(Risk::Safe, format!("run nclu on {one} and on {other}"))
            .steps([one, other].map(diagnose_on));
        return Some(fault);
    }
    let other = names.iter().find(|name| **name != agent.name).unwrap_or(&"another agent");
    let (steps, path) = (agent.steps(), agent.config.state_path("node-id"));
    let file = path.clone().unwrap_or("the file node-id".into());
    let uses_host_id = agent.config.get("disable_host_node_id").is_some_and(|it| it.value == false);
    let has_own = agent.config.get("node_id").is_some();
    let origin = if has_own { "node_id" } else { &file };
    // Consul also saves an ID that its settings or the host have given it.
    let edits = (has_own.then(|| steps.remove("node_id")).into_iter())
        .chain(uses_host_id.then(|| steps.set("disable_host_node_id", true)))
        .chain([steps.move_away(Risk::MayInterrupt, path, "node-id")]);
    let fault = agent
        .kept_out("has the node ID of another agent")
        .cause(format!("the cluster knows the ID in {origin} as the ID of {other}"))
        .logged_by(agent, logged)
        .written_in(agent, ["node_id", "disable_host_node_id"])
        .fix_and_restart(agent, format!("remove {origin}, so that Consul makes a new ID"), edits);
    Some(fault)
}

fn name_reserved<'s>(cluster: &Cluster<'s>, agent: &Suspect<'s>) -> Option<Fault> {
    let logged = agent.error(&[Rpc], &[NameReserved]).filter(|_| agent.has(Sign::NotInCatalog))?;
    // The entry of a live member is not old, and `consul leave` would remove that entry.
    let members = evidence(cluster, consul::members).into_iter().flatten().flatten();
    let has_name = |it: &&Member| it.is_alive() && it.name.eq_ignore_ascii_case(&agent.name);
    if members.filter(has_name).count() > 1 {
        return None;
    }
    let listed = cluster.optionally(|| cluster.get(consul::node(&agent.name, "")).ok());
    let old_id = listed.map_or("the old ID", |listed| &listed.node.id);
    let file = agent.config.state_path("node-id").unwrap_or("the file node-id".into());
    let fault = agent
        .fault(Severity::Error, "cannot update the catalog, which keeps its name for another ID")
        .permanent()
        .cause(format!(
            "the agent has a new ID in {file}, and the catalog keeps {} for {old_id}",
            agent.name
        ))
        .logged_by(agent, logged)
        .written_in(agent, ["node_id", "node_name"])
        .fix(Risk::Safe, "make the agent leave, which removes the old entry, and start it again")
        .step(agent.consul_command(Risk::MayInterrupt, &["leave"], &[]).to("make the agent leave"))
        .step(Step::wait("the agent has exited", 10))
        .step(agent.steps().start());
    Some(fault)
}

fn secret_differs(agent: &Suspect) -> Option<Fault> {
    const KEY: &str = "client.no_host_uuid";
    let logged = agent.error(&[Rpc], &[NodeSecretDiffers])?;
    let (steps, path) = (agent.steps(), agent.config.client_state_path("client-id"));
    let file = path.clone().unwrap_or("client-id".into());
    let uses_host_id = agent.config.get(KEY).is_some_and(|it| it.value == false);
    let edits = (uses_host_id.then(|| steps.set(KEY, true)).into_iter()).chain([steps.move_away(
        Risk::RestartsTasks,
        path,
        "client/client-id",
    )]);
    let fault = agent
        .kept_out("has the node ID of a node that is registered with another secret")
        .cause(format!("the servers know the ID in {file}, but not with this client's secret-id"))
        .logged_by(agent, logged)
        .written_in(agent, [KEY])
        .fix_and_restart(agent, format!("remove {file}, to register as a new node"), edits);
    Some(fault)
}

/// Consul's gossip takes two names that differ only in case, but its catalog counts them as one.
fn check_members(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let mut locals = suspects(cluster)?;
    locals.retain(|agent| agent.product() == Product::Consul);
    if locals.is_empty() && consul_agent(cluster).is_none() {
        return Ok(Vec::new());
    }
    let alive = evidence(cluster, consul::members)?.into_iter().flatten();
    let alive = alive.filter(|it| it.is_alive()).into_group_map_by(|it| it.name.to_lowercase());
    let mut faults = Vec::new();
    for (_, mut twins) in alive.into_iter().filter(|(_, twins)| twins.len() > 1) {
        let catalog = evidence(cluster, || consul::nodes("")).ok().flatten();
        let is_listed = |it: &Member| catalog.into_iter().flatten().any(|n| n.name == it.name);
        // A server keeps its name, or else the member that the catalog has.
        twins.sort_by_key(|it| (it.tags.role != "consul", !is_listed(it)));
        faults.extend(twins[1..].iter().map(|member| {
            let local = locals.iter().find(|agent| agent.name == member.name);
            name_in_use(cluster, member, twins[0], local)
        }));
    }
    faults.sort_by(|a, b| a.summary.cmp(&b.summary));
    Ok(faults)
}

fn name_in_use(
    cluster: &Cluster,
    member: &Member,
    holder: &Member,
    local: Option<&Suspect>,
) -> Fault {
    const KEY: &str = "node_name";
    let name = &member.name;
    let [own, other] = [member, holder].map(|it| format!("{} ({})", it.name, it.addr));
    let elsewhere = || AgentSteps::named(cluster, Product::Consul, &member.addr);
    let steps = local.map_or_else(elsewhere, Suspect::steps);
    let id_file = steps.state_path().map(|folder| folder + "/node-id");
    let summary = format!("the Consul agent {own} has the name of another live member");
    Fault::error(Subject::node(name).part("consul"), summary)
        .permanent()
        .cause(format!(
            "Consul's catalog ignores case, so the name {name} clashes with the live member {other}"
        ))
        .seen(consul::members(), format!("{own} and {other} are alive"))
        .with(local, |fault, agent| fault.written_in(agent, [KEY]))
        .fix(
            Risk::Safe,
            format!(
                "rename the agent at {}, and remove its old name from the members. The catalog may \
                 be without {} for up to a minute",
                member.addr, holder.name
            ),
        )
        .steps([
            steps.stop(),
            steps.ask(KEY, "<NAME>", "a name that no other agent has, even in upper or lower case"),
            // Gossip refuses a known ID with a new name.
            steps.move_away(Risk::Safe, id_file, "node-id"),
            steps.start(),
            Step::wait("the agent has joined", 10),
            Step::run(Risk::MayInterrupt, ["consul", "force-leave", "-prune", name])
                .to(format!("remove the old name, for which the leader removes {}", holder.name)),
            Step::wait(format!("the leader has registered {} again", holder.name), 65),
        ])
        .explains([name, &holder.name].map(|it| State::CatalogRefuses(it.clone())))
}

/// Nomad's gossip takes two servers with one ID, but Raft counts them as one.
fn check_servers(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let members = cluster.get(nomad::members())?.members.iter().filter(|it| it.status == "alive");
    let with_id = members.filter_map(|it| Some(((it.tags.id.as_ref()?, &it.tags.region), it)));
    let twins = with_id.into_group_map().into_iter().filter(|(_, servers)| servers.len() > 1);
    let faults = twins.sorted_by_key(|(key, _)| *key).map(|((id, region), servers)| {
        let names = servers.iter().map(|it| it.name.trim_end_matches(&format!(".{region}")));
        let names = names.sorted().collect_vec();
        // Raft knows the ID at one address. That server keeps its state.
        let peers = cluster.get(nomad::peers()).map_or(&[][..], Vec::as_slice);
        let is_peer = |name: &&&str| {
            let server = servers.iter().find(|it| it.name == format!("{name}.{region}"));
            server.is_some_and(|it| peers.contains(&format!("{}:{}", it.addr, it.tags.port)))
        };
        let kept = names.iter().find(is_peer).unwrap_or(&names[0]);
        let copies = names.iter().filter(|name| *name != kept).collect_vec();
        let steps = copies.iter().flat_map(|name| {
            let server = AgentSteps::named(cluster, Product::Nomad, name);
            let move_state = server.move_away(Risk::RisksData, server.state_path(), "server");
            [server.stop(), move_state, server.start()]
        });
        let subject = Subject::new(Kind::Server, names[0]).part(Product::Nomad.program());
        Fault::error(subject, format!("the Nomad servers {} have one node ID", list(&names)))
            .permanent()
            .cause("the file server/node-id was copied from one data directory to another")
            .seen(nomad::members(), format!("{} have the ID {id}", list(&names)))
            .fix(Risk::Safe, format!("start {} without the copied state", list(&copies)))
            .steps(steps)
            .explains([State::NoLeader(Product::Nomad), State::ServersApart(Product::Nomad)])
    });
    Ok(faults.collect())
}

#[cfg(test)]
mod tests {
    use super::super::testing::{consul_client, nomad_client};
    use super::*;
    use crate::rules::testing::Fixture;

    const JOIN: &str = "agent: Failed to join 10.0.0.2: Member 'db' has conflicting node ID 'a1'";

    #[test]
    fn a_conflict_in_the_log_leads_to_the_name_or_the_file() {
        let name =
            "agent.client.serf.lan: serf: Node name conflicts with another node at 10.0.0.9:8301.";
        consul_client().logging(name).fires(&RULE, &["the host name", "10.0.0.9", "node_name"]);
        consul_client()
            .logging(&format!("{JOIN} with this agent's ID"))
            .fires(&RULE, &["remove /run/consul/node-id", "the ID of db"]);
        nomad_client()
            .logging("client: error registering: node secret ID does not match")
            .fires(&RULE, &["/run/nomad/client/client-id"]);
        assert!(consul_client().faults(&RULE).is_empty());
    }

    #[test]
    fn a_conflict_of_two_other_agents_is_not_blamed_on_this_one() {
        consul_client().logging(&format!("{JOIN} with member 'web'")).fires(&RULE, &["db and web"]);
    }

    #[test]
    fn a_name_may_be_kept_for_an_old_id() {
        Fixture::recorded("joining-consul-secured-6")
            .logging("agent: Syncing node info failed.: Node name a is reserved by node b")
            .fires(&RULE, &["a new ID in /run/consul/node-id", "consul leave"]);
    }

    /// Edited: both servers have one ID.
    #[test]
    fn servers_with_one_id_are_named() {
        let servers = Fixture::recorded("joining-servers-8");
        assert!(servers.faults(&RULE).is_empty());
        servers
            .edit("nomad /v1/agent/members", |pool| {
                (0..2).for_each(|at| pool["Members"][at]["Tags"]["id"] = "a1".into())
            })
            .fires(&RULE, &["server-1 and server-2"]);
    }

    /// Edited: another member has the agent's name in upper case, and this status.
    #[test]
    fn a_name_that_a_live_member_has_in_another_case_is_not_old() {
        let with_twin = |status: u8| {
            Fixture::recorded("joining-consul-secured-6")
                .logging("agent: Syncing node info failed.: Node name a is reserved by node b")
                .edit_each("consul /v1/agent/members", |member| {
                    if member["Name"] == "server" {
                        (member["Name"], member["Status"]) = ("WORKER-1".into(), status.into());
                    }
                })
        };
        with_twin(1).fires(&RULE, &["clashes with the live member WORKER-1", "node_name"]);
        with_twin(4).fires(&RULE, &["a new ID"]);
    }
}

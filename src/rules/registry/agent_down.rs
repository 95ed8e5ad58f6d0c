use super::{consul_agent, examine_on_host};
use crate::model::registry::Pairing;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::consul::Check;
use crate::snapshot::nomad::{Node, NodeStub};

pub const RULE: Rule = Rule {
    id: "consul-agent-down",
    title: "A Nomad client runs without its Consul agent",
    fault: "The node's Consul agent has died, is cut off from gossip, or has left. Nomad keeps the \
        node ready and its tasks running. But Consul does not return the services of those tasks, \
        and their templates and sidecars get no updates.",
    not_a_fault: "A node that is also down in Nomad is reported as one fault. A dead agent on a \
        machine that is not a Nomad client is a note here, and `member-failed` is its effect.",
    fix: "Start the Consul agent, or run nclu on its node to see why it cannot join. Nomad \
        registers the services again automatically.",
    check: |cluster| {
        Ok([for_each::cluster(cluster, failed)?, for_each::cluster(cluster, left)?].concat())
    },
};

/// The state of the Nomad client on the Consul agent's machine.
#[derive(Hash)]
enum Client {
    Ready,
    Gone,
}

/// Why the Consul agent is missing.
#[derive(Hash)]
enum Agent {
    Failed,
    Left,
    Unlisted,
}

/// The gossip status of an agent that has left gracefully.
const LEFT: i64 = 3;

/// The rule's faults in any scope. Only the services of the jobs in scope are read.
pub fn on_any_node(cluster: &Cluster) -> Vec<Fault> {
    [failed(cluster), left(cluster)].into_iter().flatten().flatten().collect()
}

/// An agent that dies stays in the catalog, with a failing node check.
fn failed(cluster: &Cluster) -> Seen<Vec<Fault>> {
    cluster.consul()?;
    let checks = cluster.get_some(consul::critical_checks(""))?;
    for_each::of(checks.iter().filter(|check| check.is_of_gossip()), |check: &Check| {
        let name = &check.node;
        let nomad_nodes = Pairing::of(cluster)?.nomad_nodes(cluster, name);
        let fault = match nomad_nodes.iter().find(|node| node.is_ready()) {
            Some(node) => without_agent(cluster, node, "is down")?,
            None => Fault::note(Subject::node(name), format!("the Consul agent on {name} is down"))
                .merge(Client::Gone, "the Consul agents on {names} are gone")
                .fix(
                    Risk::Safe,
                    format!(
                        "start the Consul agent. If the machine is permanently gone, remove the \
                         agent with `consul force-leave {name}`"
                    ),
                )
                .caused_by(nomad_nodes.iter().map(|node| State::NodeDown(node.id.clone()))),
        };
        let is_up = nomad_nodes.iter().any(|node| node.is_ready());
        let fault = fault
            .cause_not_found(
                "the other Consul agents get no answer from this agent's gossip port",
                ["a graceful leave"].into_iter().chain(is_up.then_some("a machine that is down")),
            )
            .same_cause(Agent::Failed)
            .steps(start_or_examine(cluster, name))
            .seen(consul::critical_checks(""), format!("serfHealth of {name} is critical"));
        let fault = fault.caused_by([State::AgentMissing(Product::Consul, name.clone())]);
        Ok(Some(
            fault
                .explains([State::ConsulAgentDown(name.clone())])
                .caused_by([State::MemberFlaps(Product::Consul, name.clone())]),
        ))
    })
}

/// An agent that leaves gracefully removes its node from the catalog.
fn left(cluster: &Cluster) -> Seen<Vec<Fault>> {
    if !cluster.uses_consul() {
        return Ok(Vec::new());
    }
    let pairing = Pairing::of(cluster)?;
    for_each::of(pairing.suspects(cluster)?, |node: &Node| {
        let Some(stub) = cluster.node_stub(&node.id)? else { return Ok(None) };
        let (source, seen) = match node.consul_name() {
            Some(name) => {
                let dc = cluster.consul()?.used_by(node)?.dc;
                if cluster.find(consul::node(name, dc))?.is_some() {
                    return Ok(None);
                }
                (consul::node(name, dc).to_string(), format!("the catalog has no node {name}"))
            }
            // Older clients drop the attribute when their agent stops answering.
            None if pairing.unlisted.contains(&node.id) => (
                nomad::node(&node.id).to_string(),
                format!("{} has no unique.consul.name", node.name),
            ),
            None => return Ok(None),
        };
        let fault = without_agent(cluster, stub, "is not in the cluster")?.seen(source, seen);
        let members = cluster.get(consul::members()).map_or(&[][..], Vec::as_slice);
        let name = node.consul_name().unwrap_or(&node.name);
        let fault = fault.caused_by([State::AgentMissing(Product::Consul, name.to_owned())]);
        Ok(Some(if members.iter().any(|member| member.name == name && member.status == LEFT) {
            fault
                .cause("the agent was told to leave the cluster, and has not joined again")
                .seen(consul::members(), format!("{name} has the status left"))
                .same_cause(Agent::Left)
                .step(consul_agent(cluster, name).start())
        } else {
            fault
                .cause_not_found(
                    "the Consul servers do not list the agent",
                    ["a Nomad node that is down"],
                )
                .same_cause(Agent::Unlisted)
                .steps(start_or_examine(cluster, name))
        }))
    })
}

/// Starting an agent that already runs changes nothing.
fn start_or_examine(cluster: &Cluster, name: &str) -> [Step; 2] {
    let agent = consul_agent(cluster, name);
    let examine = examine_on_host(&agent).to("if Consul still does not join, run this as root");
    [agent.start(), examine]
}

fn without_agent(cluster: &Cluster, node: &NodeStub, state: &str) -> Seen<Fault> {
    let running = cluster.allocs_on(&node.id)?.into_iter().filter(|alloc| alloc.is_running());
    let groups = running.filter_map(|alloc| cluster.group_of(alloc).ok()?);
    let affected: Vec<_> = groups.filter(|group| group.uses_consul()).collect();
    let severity = match affected.len() {
        1.. => Severity::Error,
        0 if node.takes_work() && cluster.uses_consul() => Severity::Warning,
        0 => Severity::Note,
    };
    let seen = format!(
        "{} is ready, and runs {} with a dependency on Consul",
        node.name,
        count(affected.len(), "allocation")
    );
    Ok(Fault::new(severity, node, format!("the Consul agent of {} {state}", node.name))
        .also(affected)
        .merge(Client::Ready, "the Consul agents of {names} are down")
        .seen(nomad::nodes(), seen)
        .fix(
            Risk::Safe,
            format!(
                "start Consul on {0}. If Consul runs or does not start, run nclu on {0} as root",
                node.name
            ),
        )
        .explains([State::ConsulUnusable(node.id.clone())]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_dead_agent_explains_the_service_that_it_held() {
        let dead = Fixture::recorded("consul-agent-down-1").later(60);
        assert_eq!(dead.fires(&RULE, &["worker-1", "serfHealth"]).severity, Severity::Error);
        let problems: Vec<_> = dead
            .findings()
            .into_iter()
            .filter(|finding| finding.severity > Severity::Note)
            .collect();
        assert_eq!(
            (problems.len(), problems[0].effects[0].rule),
            (1, "service-no-passing-instances")
        );
    }

    #[test]
    fn an_agent_that_has_left_is_missed_in_the_catalog() {
        Fixture::recorded("consul-agent-down-3")
            .later(60)
            .fires(&RULE, &["the catalog has no node worker-1", "was told to leave"]);
        Fixture::recorded("address-loopback-1").silent(&RULE);
    }

    #[test]
    fn a_dead_agent_on_a_down_node_is_only_an_effect() {
        let down = Fixture::recorded("consul-agent-down-1")
            .edit_each("nomad /v1/nodes", |node| node["Status"] = "down".into());
        let fault = down.fires(&RULE, &[]);
        assert!(!fault.is_problem() && matches!(fault.caused_by[..], [State::NodeDown(_), ..]));
    }
}

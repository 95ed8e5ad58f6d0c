//! Why a Consul agent's changes do not reach the catalog.

use crate::parse::version::at_least;
use crate::rules::agent_setting::in_consul_file;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::consul::{Agent, Node};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Registration,
    Removal,
}

/// The node's own agent, which is at `url`. `None` if another agent answers there.
pub fn agent_of<'a>(
    cluster: &Cluster<'a>,
    node: &Node,
    url: Option<&str>,
) -> Seen<Option<&'a Agent>> {
    Ok(Some(cluster.get(consul::agent().at(url))?).filter(|it| it.config.node_name == node.name))
}

/// Sets the cause and the fix. `node` is the catalog's entry for the agent.
pub fn with_cause(
    fault: Fault,
    cluster: &Cluster,
    (node, agent): (&Node, &Agent),
    change: Change,
) -> Fault {
    let (name, own_id, listed_id) = (&node.name, &agent.config.node_id, &node.id);
    let source = format!("{} of {name}", consul::agent());
    if agent.stats.consul.known_servers.as_deref() == Some("0") {
        in_consul_file(fault.seen(source, "known_servers is 0"), cluster, name, "retry_join")
            .cause("the agent knows no Consul server")
            .fix(
                Risk::Safe,
                format!("run nclu on {name} as root, to see why the agent cannot join"),
            )
            .caused_by([State::AgentMissing(Product::Consul, name.clone())])
    } else if !listed_id.is_empty() && own_id != listed_id {
        let ids = format!(
            "the agent's node ID is {own_id}, but {name} has node ID {listed_id} in the catalog"
        );
        in_consul_file(fault.seen(source, ids), cluster, name, "node_name")
            .permanent()
            .caused_by([State::CatalogRefuses(name.clone())])
            .cause("another node ID has the agent's node_name, so the servers refuse its updates")
            .fix(
                Risk::MayInterrupt,
                "give the agent a unique name. If the old node is gone, remove the old node \
                 instead",
            )
            .command(["consul", "force-leave", "-prune", name])
    } else if agent.debug_config.acls_enabled {
        refused(fault.seen(source, "ACLs are enabled").likely(), cluster, agent, change)
    } else {
        fault
            .cause_not_found(
                "the agent's updates do not arrive in the catalog",
                ["Consul's ACLs", "a node ID conflict", "an agent that knows no server"],
            )
            .fix(Risk::Safe, format!("on {name}, look for \"failed to sync\" in the agent's log"))
            .command(["consul", "monitor", "-log-level=warn"])
    }
}

fn refused(fault: Fault, cluster: &Cluster, agent: &Agent, change: Change) -> Fault {
    const LOG: &str = "The agent's log shows which update is \"blocked by ACLs\"";
    let name = &agent.config.node_name;
    // From 1.15, an agent removes entries with its own token alone.
    if change == Change::Removal && at_least(&agent.config.version, [1, 15, 0]) {
        return in_consul_file(fault, cluster, name, "acl.tokens.agent")
            .cause(
                "the Consul agent removes catalog entries with its acl.tokens.agent, and that \
                 token does not have node:write on the agent's node",
            )
            .fix(
                Risk::Safe,
                format!("create a token for the node, and set it on the agent of {name}. {LOG}"),
            )
            .command(["consul", "acl", "token", "create", "-node-identity", &node_identity(agent)])
            .command(["consul", "acl", "set-agent-token", "agent", "SECRET_ID"]);
    }
    fault.cause("the token that registered the service no longer has service:write").fix(
        Risk::Safe,
        format!(
            "give service:write to the token that registers the service, and node:write on \
                 {name} to the agent's own token. {LOG}"
        ),
    )
}

fn node_identity(agent: &Agent) -> String {
    format!("{}:{}", agent.config.node_name, agent.config.datacenter)
}

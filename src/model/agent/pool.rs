//! The nodes in Consul's catalog that are not members of the servers' LAN gossip pool.

use std::collections::HashSet;

use super::evidence;
use crate::facts::{Cluster, Seen, all_seen};
use crate::snapshot::consul::{Check, Node};
use crate::snapshot::endpoints::consul;

/// Each costs a request.
const MAX_NODES_READ: usize = 16;

/// The nodes of the agents that write to the catalog, although they are not members. Nothing
/// checks whether such an agent lives.
pub fn outsiders<'s>(cluster: &Cluster<'s>) -> Seen<Vec<Node>> {
    let own = cluster.get(consul::agent())?;
    let (catalog, members) = (cluster.get(consul::nodes(""))?, cluster.get(consul::members())?);
    let names: HashSet<_> = members.iter().map(|member| member.name.to_lowercase()).collect();
    let is_member = |node: &&Node| names.contains(&node.name.to_lowercase());
    // In any other pool, such as the WAN pool, the servers have other names than in the catalog.
    let mut servers = members.iter().filter(|member| member.tags.role == "consul").peekable();
    let is_other_pool = servers.peek().is_some()
        && servers.all(|server| catalog.iter().all(|node| node.name != server.name));
    if is_other_pool && !own.config.server && !catalog.is_empty() {
        // The leader removes the node again, if the agent was a member once and has left.
        let (name, address) =
            (own.config.node_name.clone(), own.debug_config.advertise_addr.as_str().into());
        return Ok(vec![Node { name, address, ..Node::default() }]);
    }
    let unlisted = catalog.iter().filter(|node| node.is_synced_by_agent() == Some(true));
    // A check that no agent runs is a member's gossip check, or shows that a program manages the
    // node through the catalog.
    let confirm = |node: &'s Node| {
        let checks = evidence(cluster, || consul::node_checks(&node.name))?;
        Ok(checks.filter(|checks| checks.iter().all(Check::is_run_by_agent)).map(|_| node.clone()))
    };
    let confirmed = unlisted.filter(|node| !is_member(node)).take(MAX_NODES_READ).map(confirm);
    Ok(all_seen(confirmed)?.into_iter().flatten().collect())
}

/// What cannot be read is left to the rule that reports these nodes.
pub fn is_outsider(cluster: &Cluster, name: &str) -> bool {
    let outsiders = cluster.without_gaps(|| outsiders(cluster));
    outsiders.into_iter().flatten().any(|node| node.name == name)
}

/// Whether nclu has seen that no agent runs this node, inside or outside the pool.
pub fn has_no_agent(cluster: &Cluster, name: &str) -> bool {
    let members = cluster.without_gaps(|| cluster.get(consul::members()));
    // The leader gives each member a gossip check, also in a segment that this agent does not see.
    let checks = || cluster.without_gaps(|| cluster.get(consul::node_checks(name)));
    members.is_some_and(|all| all.iter().all(|member| !member.name.eq_ignore_ascii_case(name)))
        && checks().is_some_and(|checks| !checks.iter().any(Check::is_of_gossip))
        && !is_outsider(cluster, name)
}

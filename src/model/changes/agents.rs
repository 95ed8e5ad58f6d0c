//! The starts of agents, the elections of their servers, and the files of this host's agents.

use jiff::SignedDuration;

use super::{Event, EventKind, nodes};
use crate::facts::Cluster;
use crate::model::config::{Identity, Local};
use crate::model::history::History;
use crate::model::quorum::Quorum;
use crate::parse::error::agent_log::events::Change;
use crate::snapshot::host::ConfigFile;
use crate::snapshot::{Product, Time};

/// `node worker-1` for a Nomad client, and `Consul on worker-1` for any other agent.
pub fn subject(cluster: &Cluster, local: &Local) -> String {
    let node = local.node_id().and_then(|id| cluster.node_if_read(id));
    let name = local.config.text(local.config.name_key()).unwrap_or(&local.host.name);
    match (node, local.identity) {
        (Some(node), _) => nodes::subject(&node.name),
        (None, Identity::Node(node)) => nodes::subject(&node.name),
        _ => member(local.agent.product, name),
    }
}

pub fn member(product: Product, name: &str) -> String {
    format!("{product} on {name}")
}

/// A time of this host, on the cluster's clock.
pub fn on_cluster_clock(cluster: &Cluster, local: &Local, time: Time) -> Time {
    let taken = cluster.snapshot.taken;
    taken.0.checked_sub(local.host.age(time, cluster.snapshot)).map_or(time, Time)
}

pub fn started(cluster: &Cluster, local: &Local) -> Option<Time> {
    /// The start time of a process is rounded down.
    const ROUNDING: SignedDuration = SignedDuration::from_millis(100);
    let started = local.agent.process.as_ref()?.started?.0.checked_add(ROUNDING).ok()?;
    Some(on_cluster_clock(cluster, local, Time(started)))
}

pub fn version<'s>(local: &Local<'s>) -> Option<&'s str> {
    match local.identity {
        Identity::ConnectedNomad(agent) => Some(&agent.config.version.version),
        Identity::ConnectedConsul(agent) => Some(&agent.config.version),
        Identity::Node(node) => Some(&node.version),
        _ => None,
    }
}

/// The last edit of one of the agent's files.
pub fn edit(cluster: &Cluster, local: &Local, file: &ConfigFile) -> Option<Event> {
    let time = on_cluster_clock(cluster, local, file.edited?);
    let when = match started(cluster, local) {
        Some(started) if started < time => ", after the agent started",
        _ => "",
    };
    let summary = format!("{} was edited{when}", file.path);
    Some(Event::new(time, EventKind::Config, subject(cluster, local), summary))
}

/// What the log of an agent on this host says. Without such a log, autopilot still dates the last
/// election, and the last return of each server.
pub fn of_servers(quorum: &Quorum) -> Vec<Event> {
    let (cluster, product) = (quorum.cluster, quorum.product);
    let health = quorum.has_leader.then(|| quorum.autopilot().ok()).flatten();
    let elected = health.and_then(|health| health.leader_since());
    let election = |time| Event::new(time, EventKind::Leader, product, "a leader was elected");
    let mut events = Vec::new();
    if let Some(history) = History::of(quorum) {
        events.extend(history.events.iter().filter_map(|event| {
            let time = Time(cluster.snapshot.taken.0.checked_sub(history.age(event.time)).ok()?);
            let summary = match event.change {
                Change::Elected => return (product == Product::Consul).then(|| election(time)),
                Change::Joined(_) => "joined the cluster",
                Change::Left(_) => "left the cluster",
                Change::Failed(_) => "stopped answering",
            };
            // An agent that starts logs every member as joining.
            let is_own = |name| name == history.author;
            let start = history
                .events
                .iter()
                .rfind(|it| it.time <= event.time && history.member(it).is_some_and(is_own));
            let is_at_start =
                start.is_some_and(|it| event.time.duration_since(it.time).as_secs() < 5);
            let subject = member(product, history.member(event)?);
            (!is_at_start).then(|| Event::new(time, EventKind::Agent, subject, summary))
        }));
    }
    if !events.iter().any(|event| event.kind == EventKind::Leader) {
        events.extend(elected.map(election));
    }
    let servers = quorum.servers().unwrap_or_default();
    for health in health.iter().flat_map(|health| &health.servers) {
        let is_later = elected.is_some_and(|it| health.stable_since.since(it).as_secs() > 0);
        let Some(server) = servers.iter().find(|it| is_later && it.address == health.address)
        else {
            continue;
        };
        let summary = match health.healthy {
            true => format!("the server became healthy, and runs version {}", server.version),
            false => "the server became unhealthy".to_owned(),
        };
        let subject = member(product, server.name);
        events.push(Event::new(health.stable_since, EventKind::Agent, subject, summary));
    }
    events
}

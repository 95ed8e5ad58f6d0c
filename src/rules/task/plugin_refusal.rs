//! The faults for features that a driver's plugin config does not allow.

use itertools::Itertools;

use crate::model::placement::Placement;
use crate::model::task::failure::{TaskFailure, task_failures};
use crate::model::task::plugin::{Feature, FeatureKind};
use crate::rules::prelude::*;
use crate::snapshot::nomad::{Node, Task};

/// nclu connects to the agents of at most this many nodes for one feature.
const MAX_AGENTS: usize = 3;

pub fn refused_features(cluster: &Cluster, group: Group, task: &Task) -> Seen<Vec<Fault>> {
    let mut failures = task_failures(cluster, group)?;
    failures.retain(|failure| failure.task == task.name);
    let is_reported = |kind| failures.iter().any(|failure| failure.last().message.is(kind));
    for_each::of(Feature::all_of(task, is_reported), |feature| {
        let nodes = refusing_nodes(cluster, group, &feature, &failures)?;
        Ok((!nodes.is_empty()).then(|| fault(cluster, group, task, &feature, &nodes)))
    })
}

/// The nodes that have refused the feature and still would. For a job file, the nodes that would.
fn refusing_nodes<'s>(
    cluster: &Cluster<'s>,
    group: Group,
    feature: &Feature,
    failures: &[TaskFailure],
) -> Seen<Vec<&'s Node>> {
    let refusals = failures.iter().filter(|it| it.last().message.is(feature.refusal()));
    let mut ids = refusals.map(|failure| failure.alloc.node_id.clone()).unique().collect_vec();
    if group.job.proposed {
        let placement = Placement::of(cluster, group)?;
        let rows = placement.iter().flat_map(|placement| &placement.rows);
        ids.extend(rows.filter(|row| row.room > 0).map(|row| row.id.clone()));
    }
    if feature.attribute().is_none() {
        ids.truncate(MAX_AGENTS);
    }
    let mut nodes = all_seen(ids.iter().map(|id| cluster.node(id)))?;
    // If the agent is out of reach, only its error is proof.
    nodes.retain(|node| !feature.is_allowed(cluster, node).unwrap_or(group.job.proposed));
    Ok(nodes)
}

fn allow(cluster: &Cluster, task: &Task, feature: &Feature, node: &Node) -> [Step; 2] {
    let agent = AgentSteps::of_node(cluster, &node.id, &node.name);
    let key = format!("plugin.{}.config.{}", task.driver, feature.plugin_key());
    // A list replaces the default list, so the new list must repeat the allowed values.
    let extend = |allowed: Vec<String>| {
        let missing = feature.missing_from(&allowed);
        agent.set(&key, [allowed, missing].concat())
    };
    let edit = match feature.attribute().is_none().then(|| feature.allowed_on(cluster, node)) {
        None => agent.set(&key, true),
        Some(Ok(allowed)) => extend(allowed),
        Some(Err(_)) => extend(feature.allowed_by_default()).to("keep any values that are there"),
    };
    [edit, agent.restart()]
}

fn fault(
    cluster: &Cluster,
    group: Group,
    task: &Task,
    feature: &Feature,
    nodes: &[&Node],
) -> Fault {
    let (names, key, plugin) = (list(nodes.iter().map(|it| &it.name)), feature.key, &task.driver);
    let read = feature.attribute().is_none().then(|| feature.allowed_on(cluster, nodes[0]).ok());
    let read = read.flatten();
    let allowed = read.clone().unwrap_or_else(|| feature.allowed_by_default());
    let missing = feature.missing_from(&allowed);
    let values = list(&feature.values);
    let needed = match feature.kind {
        FeatureKind::Volumes if feature.values.is_empty() => "volumes from the host".into(),
        FeatureKind::Volumes => format!("volumes from the host ({values})"),
        FeatureKind::Privileged => "privileged mode".into(),
        FeatureKind::NamespaceMode => format!("{key} = \"{values}\""),
        FeatureKind::Capabilities if missing.is_empty() => format!("the capability {values}"),
        FeatureKind::Capabilities => format!("the capability {}", list(&missing)),
        FeatureKind::Runtime => format!("the runtime \"{values}\""),
    };
    let change = match feature.attribute() {
        Some(_) => format!("set {} to true", feature.plugin_key()),
        None => format!("add {:?} to {}", missing, feature.plugin_key()),
    };
    let (source, seen) = match (feature.attribute(), read) {
        (Some(attribute), _) => ("/v1/node/:id", format!("{names}: {attribute} is not true")),
        (None, Some(allowed)) => {
            let key = feature.plugin_key();
            ("/v1/agent/self", format!("{}: {key} is {allowed:?}", nodes[0].name))
        }
        (None, None) => ("/v1/allocations", format!("{names}: the driver refuses {key}")),
    };
    // Release 0.1 names every refused mount `volumes` in the fingerprint.
    let part = if feature.kind == FeatureKind::Volumes { "volumes" } else { key };
    Fault::error(
        Subject::from(group).part(&task.name).part(part),
        format!(
            "task \"{}\" of {group} needs {needed}, but the {plugin} plugin on {names} does not \
             allow this",
            task.name
        ),
    )
    .also(nodes.iter().copied())
    .cause(format!(
        "{} in the plugin's config does not allow it. The scheduler does not check this setting, \
         so the task is placed and then fails",
        feature.plugin_key()
    ))
    .seen(source, seen)
    .in_job_file(group.job, format!("{}/Tasks/{}/Config/{key}", group.path(), task.name))
    .fix(
        Risk::RestartsClient,
        format!(
            "stop using the feature, or {change} in the config block of plugin \"{plugin}\" and \
             restart the client"
        ),
    )
    .steps(nodes.iter().flat_map(|node| allow(cluster, task, feature, node)))
    .permanent()
    .caused_by(nodes.iter().map(|it| State::setting_missing(&it.id, format!("plugin.{plugin}"))))
    .explains([State::TasksCannotRun(group.into())])
}

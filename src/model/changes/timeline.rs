//! All the changes that the cluster and this host remember, in one list.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Event, EventKind, Records, agents, jobs, nodes};
use crate::facts::{Cluster, Group, JobKey, Seen, Unknown};
use crate::model::config::{local_agents, local_nomad_agents};
use crate::model::quorum::Quorum;
use crate::parse::template::Function;
use crate::snapshot::endpoints::{consul, nomad};
use crate::snapshot::nomad::{Deployment, Job, Node, Variable};
use crate::snapshot::{Failure, FailureKind, Product, Time};
use crate::text::prose::count;

/// A node's events cost a request, so only those of the nodes that changed last are read.
const MAX_NODES: usize = 100;
const MAX_NODES_OF_JOB: usize = 8;

/// The earlier and the later version of the agents that were upgraded, by their subject.
pub type Upgrades = BTreeMap<String, [String; 2]>;

/// Reads only what may have changed after `start`, but returns older events too. Oldest first.
pub fn records(cluster: &Cluster, start: Time, upgrades: &Upgrades) -> Records {
    let mut records = of_jobs(cluster, start);
    let nodes = nodes_in_scope(cluster).unwrap_or_default();
    nodes.iter().for_each(|node| records.add(nodes::records(node)));
    records.events.extend(of_agents(cluster, &nodes, upgrades));
    if !cluster.scope.is_about_jobs() {
        let quorums = quorums(cluster);
        records.events.extend(quorums.iter().flat_map(agents::of_servers));
    }
    records.events.extend(of_variables(cluster).unwrap_or_default());
    records.events.retain(|event| event.time.is_set());
    records.events.sort_by_key(|event| (event.time, event.kind));
    records
}

/// The jobs that the scope names.
pub fn named_jobs<'s>(cluster: &Cluster<'s>) -> Vec<&'s Job> {
    cluster.scope.jobs.iter().filter_map(|key| cluster.job(key).ok()?).collect()
}

/// A run of a periodic or parameterized job is no change, unless the scope names that run.
fn of_jobs(cluster: &Cluster, start: Time) -> Records {
    let scope = cluster.scope;
    let deployments = cluster.get_some(nomad::deployments()).into_iter().flatten();
    let deployments = deployments.sorted_by_key(|it| it.create_index);
    let deployments = deployments.into_group_map_by(|it| JobKey::new(&it.namespace, &it.job_id));
    let deployments_of = |key: &JobKey| deployments.get(key).map_or(&[][..], Vec::as_slice);
    let mut jobs = named_jobs(cluster);
    if scope.jobs.is_empty() {
        cluster.sees_namespace(scope.namespace.as_deref()).ok();
        // After Nomad's own revert, the job has an old submit time.
        let is_recent = |it: &&Deployment| {
            let deadlines = it.task_groups.values().map(|group| group.require_progress_by);
            it.status != "successful" || deadlines.chain(it.modify_time).any(|time| time >= start)
        };
        let stubs = cluster.job_stubs_in_scope().filter(|job| job.parent_id.is_empty());
        let changed = stubs.filter(|&job| {
            job.submit_time >= start || deployments_of(&job.into()).iter().any(is_recent)
        });
        jobs.extend(changed.filter_map(|job| cluster.job(&job.into()).ok()?));
    }
    let mut records = Records::default();
    for job in jobs {
        records.add(jobs::records(cluster, job, deployments_of(&job.into())));
    }
    records
}

/// For a job, the nodes of the allocations that changed last. For a namespace, no nodes.
pub fn nodes_in_scope<'s>(cluster: &Cluster<'s>) -> Seen<Vec<&'s Node>> {
    let scope = cluster.scope;
    let (ids, limit) = match scope.is_about_jobs() {
        true => {
            let allocs = scope.jobs.iter().flat_map(|key| cluster.allocs_of_key(key)).flatten();
            let allocs = allocs.sorted_by_key(|it| (Reverse(it.modify_time), &it.id));
            (allocs.map(|alloc| &alloc.node_id).unique().collect_vec(), MAX_NODES_OF_JOB)
        }
        false => {
            let nodes = cluster.visible_nodes()?.iter();
            let nodes = nodes.sorted_by_key(|node| (Reverse(node.modify_index), &node.id));
            (nodes.map(|node| &node.id).collect(), MAX_NODES)
        }
    };
    let (asked, others) = ids.split_at(match scope.asks_every_node {
        true => ids.len(),
        false => limit.min(ids.len()),
    });
    // A snapshot has every node.
    let (saved, unread): (Vec<_>, Vec<()>) =
        others.iter().map(|id| cluster.node_if_read(id).ok_or(())).partition_result();
    if !unread.is_empty() {
        let reason = format!("nclu reads only the {limit} nodes that changed last");
        let failure = Failure::new(FailureKind::Other, reason).remedy("use --strict to read all");
        cluster.mark_not_checked(count(unread.len(), "more node"), failure);
    }
    let asked = asked.iter().filter_map(|id| cluster.node_if_exists(id).ok()?);
    Ok(asked.chain(saved).collect())
}

/// Nomad's servers, and Consul's if they are shown to be the ones that Nomad uses.
pub fn quorums<'s>(cluster: &'s Cluster<'s>) -> Vec<Quorum<'s>> {
    let nomad = Some((Product::Nomad, nomad::leader()));
    let consul = cluster.consul().ok().map(|_| (Product::Consul, consul::leader()));
    let quorums = nomad.into_iter().chain(consul).filter_map(|(product, leader)| {
        Some(Quorum { cluster, product, has_leader: !cluster.get(leader).ok()?.is_empty() })
    });
    quorums.collect()
}

/// The last start of each client and of each agent on this host, and the edits of their files.
fn of_agents(cluster: &Cluster, nodes: &[&Node], upgrades: &Upgrades) -> Vec<Event> {
    let start = |time, subject: String, version: Option<&str>| {
        let (kind, detail) = match (upgrades.get(&subject), version) {
            (Some([old, new]), _) => {
                (EventKind::Upgrade, format!(" with version {new}, after {old}"))
            }
            (None, Some(version)) => (EventKind::Agent, format!(" with version {version}")),
            (None, None) => (EventKind::Agent, String::new()),
        };
        Event::new(time, kind, subject, format!("the agent started{detail}"))
    };
    let is_about_jobs = cluster.scope.is_about_jobs();
    let agents_here = if is_about_jobs { local_nomad_agents } else { local_agents };
    let mut locals = cluster.optionally(|| agents_here(cluster)).unwrap_or_default();
    if is_about_jobs {
        locals.retain(|local| nodes.iter().any(|node| local.node_id() == Some(&node.id)));
    }
    let mut events = Vec::new();
    for local in &locals {
        if local.agent.loaded().any(|file| file.changed.is_some() && file.edited.is_none()) {
            from_older_snapshot(cluster, "when config files were edited");
        }
        events.extend(local.agent.loaded().filter_map(|file| agents::edit(cluster, local, file)));
        let (subject, version) = (agents::subject(cluster, local), agents::version(local));
        events.extend(agents::started(cluster, local).map(|time| start(time, subject, version)));
    }
    let is_here = |node: &Node| {
        locals.iter().any(|it| it.node_id() == Some(&node.id) && it.agent.process.is_some())
    };
    events.extend(nodes.iter().filter(|node| !is_here(node)).filter_map(|node| {
        let version = node.attribute("nomad.version");
        Some(start(nodes::restarted(node)?, nodes::subject(&node.name), version))
    }));
    events
}

pub fn variable_subject(variable: &Variable) -> String {
    match variable.namespace.as_str() {
        "default" => format!("variable {}", variable.path),
        namespace => format!("variable {} ({namespace})", variable.path),
    }
}

/// For a job, the variables under its own path and those that its templates name.
pub fn variables_in_scope<'s>(cluster: &Cluster<'s>) -> Seen<Vec<&'s Variable>> {
    let (scope, jobs) = (cluster.scope, named_jobs(cluster));
    let is_for = |job: &Job, variable: &Variable| {
        let own = format!("nomad/jobs/{}/", JobKey::origin(job).id);
        let path = format!("{}/", variable.path);
        let tasks = Group::all_of(job).flat_map(|group| &group.spec.tasks);
        let mut queries = tasks.flat_map(|task| &task.templates).flat_map(|it| &it.scan.queries);
        let is_named = queries.any(|query| {
            [Function::NomadVar, Function::NomadVarExists].contains(&query.function)
                && query.written.split(['"', '`', '@']).any(|part| part == variable.path)
        });
        variable.namespace == job.namespace
            && (path == "nomad/jobs/" || path.starts_with(&own) || is_named)
    };
    // Nomad has variables from 1.4.
    let variables = cluster.find(nomad::variables())?.into_iter().flatten().filter(|it| {
        scope.namespace.as_ref().is_none_or(|only| *only == it.namespace)
            && (scope.jobs.is_empty() || jobs.iter().any(|job| is_for(job, it)))
    });
    Ok(variables.collect())
}

fn of_variables(cluster: &Cluster) -> Seen<Vec<Event>> {
    let mut events = Vec::new();
    for variable in variables_in_scope(cluster)? {
        let Some((created, modified)) = variable.create_time.zip(variable.modify_time) else {
            return Err(from_older_snapshot(cluster, "when variables changed"));
        };
        let event = |time, summary| {
            Event::new(time, EventKind::Variable, variable_subject(variable), summary)
        };
        events.push(event(created, "the variable was created"));
        events.extend((modified > created).then(|| event(modified, "the variable was changed")));
    }
    Ok(events)
}

fn from_older_snapshot(cluster: &Cluster, what: &str) -> Unknown {
    let failure = Failure::new(FailureKind::NotRecorded, "the snapshot does not contain this data");
    cluster.mark_not_checked(what, failure.remedy("save a new snapshot with `nclu snapshot`"))
}

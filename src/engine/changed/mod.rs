//! Adds to the faults of any rule when they began, and what changed just before.

mod providers;

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;

use super::Session;
use crate::facts::{Cluster, Gaps, Group, JobKey, Scope, Seen, Weight};
use crate::finding::{
    ChangedField, Fault, Graph, JobLocation, Kind, Moment, RecentChange, State, Subject,
};
use crate::model::changes::field::{self, FieldChange};
use crate::model::changes::release::{self, JUST_BEFORE, RECENT};
use crate::model::changes::{Event, agents, nodes, onset};
use crate::model::config::local_agents;
use crate::rules::deployment::revert;
use crate::snapshot::host::ConfigFile;
use crate::snapshot::nomad::Job;
use crate::snapshot::{FailureKind, Time};

/// These two bound the requests: a fault costs two for its job, and one for each node.
const MAX_FAULTS: usize = 16;
const MAX_NODES: usize = 2;

/// Reads nothing unless there is a problem. The gaps never change the exit code.
pub(super) fn add(session: &mut Session, scope: &Scope, faults: &mut [Fault]) -> Gaps {
    let chosen = choose(faults);
    let is_hypothetical = !scope.overlay.is_empty() || scope.overlay.what_if.is_some();
    if chosen.is_empty() || is_hypothetical {
        return Gaps::default();
    }
    let (dated, mut gaps) = session.ask(scope, |cluster| {
        let dated = chosen.iter().map(|related| {
            let related = related.iter().map(|&at| &faults[at]).collect_vec();
            date(cluster, &related)
        });
        (dated.collect_vec(), cluster.gaps())
    });
    chosen.iter().zip(dated).for_each(|(related, fault)| faults[related[0]] = fault);
    gaps.retain(|gap| {
        gap.weight = Weight::Optional;
        // An older snapshot does not have the history, and that is not worth a line.
        !matches!(gap.failure.kind, FailureKind::NotRecorded | FailureKind::Skipped)
    });
    gaps
}

/// The root causes of problems, each followed by its effects. Every rule gets its turn.
fn choose(faults: &[Fault]) -> Vec<Vec<usize>> {
    let matters = |at: &usize| faults[*at].is_problem() || faults[*at].unsettled;
    let graph = Graph::new(faults);
    let causes = graph.with_causes((0..faults.len()).filter(matters));
    let mut turns = HashMap::<&str, usize>::new();
    let roots = graph.roots().into_iter().filter(|at| causes.contains(at)).map(|at| {
        let turn = turns.entry(faults[at].rule).or_default();
        *turn += 1;
        (*turn, Reverse(faults[at].severity), at)
    });
    roots.k_smallest(MAX_FAULTS).map(|(_, _, at)| graph.with_effects([at])).collect()
}

/// The first of `related`, with `since` and `changed`. The others are its effects.
fn date(cluster: &Cluster, related: &[&Fault]) -> Fault {
    let mut fault = related[0].clone();
    let job = job_of(cluster, &fault);
    let since = match (fault.subjects[0].kind, job) {
        (Kind::Node, _) => since_of_node(cluster, &fault).ok().flatten(),
        (Kind::File, _) => since_of_files(cluster, &fault),
        (_, Some(job)) => since_of_job(cluster, job, related),
        _ => None,
    };
    let dating = Dating { cluster, since: since.filter(|time| time.is_set()) };
    fault.since = dating.since.map(|time| dating.moment(time));
    fault.changed = [dating.node_events(&fault), dating.edits(&fault, job)].concat();
    // A periodic or dispatched run changes with its parent.
    let written = job.and_then(|job| cluster.job(&JobKey::origin(job)).ok()?);
    let release = written.and_then(|job| Some((job, dating.release(job, &fault).ok()??)));
    let own_change = release.as_ref().map(|(_, it)| it).filter(|it| it.just_before);
    let own_change = own_change.filter(|it| !it.fields.is_empty()).map(|it| it.time.time);
    let fault = fault.with(release, |fault, (job, change)| {
        revert::offer(cluster, fault, job, change, related.iter().any(|it| it.is_problem()))
    });
    let of_provider = written.and_then(|job| providers::change(&dating, job, &fault));
    let of_provider = of_provider.filter(|it| Some(it.time.time) > own_change);
    fault.with(of_provider, providers::name_change)
}

/// The job that has the setting at fault, or else the job that the fault is about.
fn job_of<'s>(cluster: &Cluster<'s>, fault: &Fault) -> Option<&'s Job> {
    let is_of_agent = matches!(fault.subjects[0].kind, Kind::Cluster | Kind::Server | Kind::File);
    let named = fault.subjects.iter().find_map(Subject::job).filter(|_| !is_of_agent);
    let key = fault.job_location.as_ref().map(|at| at.job.clone()).or(named)?;
    cluster.job(&key).ok()?
}

/// The states that a fault and its effects name say which of the group's failures is theirs.
fn since_of_job(cluster: &Cluster, job: &Job, related: &[&Fault]) -> Option<Time> {
    let of_group = |group: Group| {
        let explains = |state: fn(_) -> State| {
            related.iter().any(|fault| fault.explains.contains(&state(group.into())))
        };
        let is_not_running =
            related.iter().any(|fault| fault.caused_by.contains(&State::NotRunning(group.into())));
        let is_down = explains(State::NotRunning) || explains(State::TasksCannotRun);
        let is_unplaced = explains(State::Unplaced);
        let fails = is_down || is_unplaced || is_not_running || explains(State::Unhealthy);
        let times = [
            fails.then(|| onset::of_release(cluster, group)),
            (is_down && !is_unplaced).then(|| onset::of_tasks(cluster, group)),
            is_unplaced.then(|| onset::of_placement(cluster, group)),
        ];
        times.into_iter().flatten().flatten().flatten().min()
    };
    Group::all_of(job).filter_map(of_group).min()
}

fn since_of_node(cluster: &Cluster, fault: &Fault) -> Seen<Option<Time>> {
    let id = fault.explains.iter().find_map(|state| match state {
        State::NodeTakesNoWork(id) => Some(id),
        _ => None,
    });
    let Some(id) = id else { return Ok(None) };
    let node = cluster.node_stub(id)?.zip(cluster.node_if_exists(id)?);
    Ok(node.and_then(|(stub, node)| onset::of_node(stub, node)))
}

/// The fault has been there for as long as the agent and its files are as they are now.
fn since_of_files(cluster: &Cluster, fault: &Fault) -> Option<Time> {
    let locals = cluster.without_gaps(|| local_agents(cluster))?;
    let local = locals.iter().find(|it| it.agent.files.iter().any(|f| cites(fault, &f.path)))?;
    let files =
        local.agent.files.iter().filter(|it| it.skipped.is_none() || cites(fault, &it.path));
    let changes = files.filter_map(|file| file.changed);
    let changes = changes.map(|time| agents::on_cluster_clock(cluster, local, time));
    changes.chain(agents::started(cluster, local)).max()
}

fn cites(fault: &Fault, file: &str) -> bool {
    let mut lines = fault.evidence.iter().flat_map(|seen| &seen.location);
    lines.any(|at| at.file == file)
        || fault.subjects.iter().any(|it| it.kind == Kind::File && it.name == file)
}

struct Dating<'a> {
    cluster: &'a Cluster<'a>,
    since: Option<Time>,
}

impl Dating<'_> {
    fn moment(&self, time: Time) -> Moment {
        Moment { time, age: self.cluster.age(time) }
    }

    /// `None` unless the change came just before the fault. If nclu does not know when the fault
    /// began, any recent change counts.
    fn change(&self, time: Time, subject: Subject, summary: &str) -> Option<RecentChange> {
        let counts = match self.since {
            Some(since) => time <= since && since.since(time) <= JUST_BEFORE,
            None => self.cluster.age(time) <= RECENT,
        };
        counts.then(|| RecentChange::new(self.moment(time), subject, summary, self.since.is_some()))
    }

    /// The job's current version, compared with the last good version or else with the one before.
    fn release(&self, job: &Job, fault: &Fault) -> Seen<Option<RecentChange>> {
        let (cluster, key) = (self.cluster, JobKey::from(job));
        // Only a change that counts is worth a request.
        let is_reverted = release::reverted(cluster, job)?.is_some();
        if !is_reverted && self.change(job.submit_time, job.into(), "").is_none() {
            return Ok(None);
        }
        if job.version == 0 {
            let summary = format!("version 0 of {key}, a new job");
            return Ok(self.change(job.submit_time, job.into(), &summary));
        }
        // Nomad's own revert follows a failure. The change is the version before the revert.
        let number = job.version - u64::from(is_reverted);
        let Some(history) = cluster.history_of(job)? else { return Ok(None) };
        let Some(current) = history.version(number) else { return Ok(None) };
        let undone = if is_reverted { ", which Nomad has reverted" } else { "" };
        let summary = format!("version {number} of {key}{undone}");
        let Some(change) = self.change(current.submit_time, job.into(), &summary) else {
            return Ok(None);
        };
        let good = release::last_good(cluster, job, history, current)?;
        let previous = history.versions.iter().find(|it| it.version < number);
        let Some(old) = good.or(previous) else { return Ok(None) };

        let changes = field::between(old, current);
        let location = fault.job_location.as_ref().filter(|_| fault.ruled_out.is_none());
        let edits = fault.fix.steps.iter().filter(|step| step.place.job().is_some());
        let edited = edits.filter_map(|step| Some(step.edit.as_ref()?.changed_path()));
        let places = location.map(|at| at.path.clone()).into_iter().chain(edited).collect_vec();
        let fields = changes.iter().map(|change| ChangedField {
            is_involved: places.iter().any(|place| is_involved(place, change, &changes)),
            at_fault: location.is_some_and(|at| is_at_fault(at, change, &changes)),
            ..change.into()
        });
        let fields = fields.sorted_by_key(|field| !field.at_fault).collect();
        let (compared_with, was_good) = (Some(old.version), good.is_some());
        Ok(Some(RecentChange { compared_with, was_good, fields, ..change }))
    }

    /// The last event or restart of the fault's first nodes. A first registration is no change.
    fn node_events(&self, fault: &Fault) -> Vec<RecentChange> {
        let subjects = fault.subjects.iter().filter(|it| it.kind == Kind::Node);
        // Without a time, an event on one of a job's nodes is too far from the fault.
        let is_close = self.since.is_some() || fault.subjects[0].kind == Kind::Node;
        let subjects = subjects.filter(|_| is_close).map(Subject::whole).unique().take(MAX_NODES);
        let last_event = |subject: Subject| {
            let stubs = self.cluster.without_gaps(|| self.cluster.nodes())?.iter();
            let stub =
                stubs.filter(|it| it.name == subject.name).max_by_key(|it| it.modify_index)?;
            let node = self.cluster.node_if_exists(&stub.id).ok()??;
            let events = node.events.iter().skip(usize::from(nodes::registered(node).is_some()));
            let events = events.map(|event| (event.timestamp, event.message.to_string()));
            let restart = nodes::restarted(node).map(|time| (time, "the agent started".into()));
            // The event that dates the fault is the fault itself.
            let is_earlier = |time: Time| self.since.is_none_or(|it| it.since(time).as_secs() > 0);
            let (time, text) = events.chain(restart).filter(|(time, _)| is_earlier(*time)).max()?;
            self.change(time, subject, &format!("{}: {text}", nodes::subject(&node.name)))
        };
        subjects.filter_map(last_event).collect()
    }

    /// The edits of the agent files that the fault points at.
    fn edits(&self, fault: &Fault, job: Option<&Job>) -> Vec<RecentChange> {
        let cluster = self.cluster;
        let has_files = fault.subjects[0].kind == Kind::File
            || fault.evidence.iter().any(|seen| seen.location.is_some());
        let locals = has_files.then(|| cluster.without_gaps(|| local_agents(cluster))).flatten();
        let edits = locals.iter().flatten().flat_map(|local| {
            let files = local.agent.files.iter().filter(|file| cites(fault, &file.path));
            let edits = files.filter_map(|file| Some((file, agents::edit(cluster, local, file)?)));
            // For a job that came after the agent's start, the files have always been as they are.
            let start = agents::started(cluster, local);
            let start = start.filter(|start| job.is_some_and(|job| self.is_newer(job, *start)));
            edits.filter(move |(_, edit)| start.is_none_or(|start| edit.time > start))
        });
        let change = |(file, edit): (&ConfigFile, Event)| {
            self.change(edit.time, Subject::new(Kind::File, &file.path), &edit.summary)
        };
        edits.filter_map(change).collect()
    }

    fn is_newer(&self, job: &Job, time: Time) -> bool {
        let allocs = self.cluster.allocs_of_job(job).unwrap_or_default();
        job.submit_time > time && allocs.iter().all(|alloc| alloc.create_time > time)
    }
}

fn is_within(inner: &str, outer: &str) -> bool {
    inner.starts_with(&format!("{outer}/"))
}

/// A new entry moves the later entries of a list.
fn has_moved(change: &FieldChange, all: &[FieldChange]) -> bool {
    change.path.contains("Constraints/")
        && all.iter().any(|other| other.from.is_some() && other.from == change.to)
}

/// Whether the change is at this place in the job, inside it or around it.
fn is_involved(place: &str, change: &FieldChange, all: &[FieldChange]) -> bool {
    let path = change.path.as_str();
    (place == path && !has_moved(change, all)) || is_within(place, path) || is_within(path, place)
}

/// Whether the change set what the fault points at. A change next to that place, or somewhere in
/// the same block or text, is not enough.
fn is_at_fault(at: &JobLocation, change: &FieldChange, all: &[FieldChange]) -> bool {
    let [from, to] = [&change.from, &change.to].map(|it| it.as_deref().unwrap_or_default());
    let is_new_block = change.from.is_none() && change.to.as_deref() == Some("");
    let sets_the_text = at.text.as_ref().is_some_and(|it| to.contains(it) && !from.contains(it));
    match () {
        _ if at.path == change.path => !has_moved(change, all),
        _ if is_within(&at.path, &change.path) => is_new_block || sets_the_text,
        _ => is_within(&change.path, &at.path) && sets_the_text,
    }
}

#[cfg(test)]
mod tests;

//! Which jobs could run on a node, by the scheduler's own requirements.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::json;

use super::{Outcome, Step};
use crate::facts::{Cluster, Group, JobKey, Seen, all_seen};
use crate::model::placement::{Dependency, Need, Row, Unmet};
use crate::parse::job::UNKNOWN;
use crate::snapshot::nomad::{Job, NodeStub};
use crate::text::prose::count;

/// The groups that no step has ruled out so far.
pub struct Candidates<'a>(Vec<Candidate<'a>>);

struct Candidate<'a> {
    group: Group<'a>,
    /// Empty for a group that runs on the node.
    unmet: Vec<Unmet>,
    runs_here: bool,
}

fn step_of(need: &Need) -> Step {
    match need {
        Need::Distinct(_) => Step::Room,
        need if need.selects() => Step::Eligible,
        Need::Driver(_) | Need::NetworkMode(_) | Need::Dependency(Dependency::CniPlugins) => {
            Step::Drivers
        }
        Need::Dependency(_) => Step::ConsulAndVault,
        _ => Step::Room,
    }
}

impl<'a> Candidates<'a> {
    pub fn of(cluster: &'a Cluster<'a>, node: &NodeStub) -> Seen<Self> {
        cluster.job_stubs()?;
        let live = cluster.allocs_on(&node.id)?.into_iter().filter(|alloc| alloc.is_live());
        let live: HashSet<_> =
            live.map(|alloc| (JobKey::from(alloc), &*alloc.task_group)).collect();
        let groups = cluster.groups().filter(|group| group.count > 0).map(|group| {
            let runs_here = live.contains(&(group.job_key(), &group.spec.name));
            let unmet = if runs_here { Vec::new() } else { Row::of(cluster, group, node)?.unmet };
            Ok(Candidate { group, unmet, runs_here })
        });
        Ok(Self(all_seen(groups)?))
    }

    /// Drops the groups that this step rules out. The step fails if no group is left.
    pub fn pass(&mut self, step: Step) -> Outcome {
        const SHOWN: usize = 3;
        let obstacle = |candidate: &Candidate| {
            let unmet = candidate.unmet.iter().find(|unmet| step_of(&unmet.need) == step)?;
            Some(format!("{} needs {} (the node: {})", candidate.group, unmet.need, unmet.has))
        };
        let mut lines = self.0.iter().filter_map(obstacle).collect_vec();
        self.0.retain(|candidate| obstacle(candidate).is_none());
        if lines.len() > SHOWN + 1 {
            let more = lines.split_off(SHOWN).len();
            lines.push(format!("and {more} more"));
        }
        match self.0.is_empty() && !lines.is_empty() {
            true => Outcome::Failed(lines),
            // Jobs select other nodes on purpose.
            false if step == Step::Eligible => Outcome::Ok(Vec::new()),
            false => Outcome::Ok(lines),
        }
    }

    /// Also fails if the node is too full for a task of the default size, and for every job.
    pub fn room(&mut self, cluster: &Cluster, node: &NodeStub) -> Seen<Outcome> {
        let mut lines = match self.pass(Step::Room) {
            Outcome::Ok(lines) => lines,
            failed => return Ok(failed),
        };
        let job = default_job();
        let Some(group) = Group::all_of(&job).next() else { return Ok(Outcome::Ok(lines)) };
        let row = Row::of(cluster, group, node)?;
        let is_resource = |unmet: &&Unmet| matches!(unmet.need, Need::Resource(..));
        let state =
            |it: &Unmet| format!("a task of the default size needs {} ({})", it.need, it.has);
        let exhausted = row.unmet.iter().filter(is_resource).map(state).collect_vec();
        let is_full = !exhausted.is_empty() && self.0.iter().all(|it| it.runs_here);
        let room = (row.room > 0)
            .then(|| format!("room for {} of the default size", count(row.room, "more task")));
        lines.splice(..0, exhausted.into_iter().chain(room));
        Ok(if is_full { Outcome::Failed(lines) } else { Outcome::Ok(lines) })
    }
}

/// One task with Nomad's default resources, which needs nothing else of a node.
fn default_job() -> Job {
    let task = json!({"Driver": UNKNOWN.to_string(), "Resources": {"CPU": 100, "MemoryMB": 300}});
    let group = json!({"Count": 1, "EphemeralDisk": {"SizeMB": 300}, "Tasks": [task]});
    let job = json!({"Datacenters": ["*"], "NodePool": "all", "TaskGroups": [group]});
    serde_json::from_value(job).unwrap_or_default()
}

//! The steps of a job's life, and the fault that stops the job.

use itertools::Itertools;

use crate::facts::{Cluster, JobKey, Seen};
use crate::finding::{Fault, Graph, Subject, Table};
use crate::rules::registry::{self, instances_failing, no_passing_instances};
use crate::rules::{
    Family, address, connect, csi, host_network, node, placement, server, task, template,
};
use crate::snapshot::nomad::Job;
use crate::text::prose::{count, list};

pub const COLUMNS: &[&str] = &["step", "result", "because"];
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Placed,
    Started,
    Rendered,
    Healthy,
    Registered,
    Deployed,
}

impl Step {
    const ALL: [Self; 6] = [
        Self::Placed,
        Self::Started,
        Self::Rendered,
        Self::Healthy,
        Self::Registered,
        Self::Deployed,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Placed => "placed",
            Self::Started => "started",
            Self::Rendered => "templates rendered",
            Self::Healthy => "healthy",
            Self::Registered => "registered",
            Self::Deployed => "deployed",
        }
    }

    /// The step at which a fault of the job shows.
    fn of(fault: &Fault) -> Self {
        let is_in = |families: &[Family]| families.iter().any(|family| family.has(fault.rule));
        let check_rules = [no_passing_instances::RULE.id, instances_failing::RULE.id];
        if check_rules.contains(&fault.rule) || is_in(&[address::FAMILY, connect::FAMILY]) {
            Self::Healthy
        } else if is_in(&[
            placement::FAMILY,
            host_network::FAMILY,
            csi::FAMILY,
            node::FAMILY,
            server::FAMILY,
        ]) {
            Self::Placed
        } else if is_in(&[task::FAMILY]) {
            Self::Started
        } else if is_in(&[template::FAMILY]) {
            Self::Rendered
        } else if is_in(&[registry::FAMILY]) {
            Self::Registered
        } else {
            Self::Deployed
        }
    }
}

pub fn table(cluster: &Cluster, job: &Job, faults: &[Fault]) -> Seen<Table> {
    let (key, subject) = (JobKey::from(job), Subject::from(job));
    let own: Vec<_> = (0..faults.len())
        .filter(|&at| {
            (faults[at].is_problem() || faults[at].unsettled) && faults[at].is_about(&subject)
        })
        .collect();
    let Some(&first) =
        Step::ALL.iter().find_map(|step| own.iter().find(|&&at| Step::of(&faults[at]) == *step))
    else {
        return Ok(Table::new("job-life", format!("{key} {}", state(cluster, job)?), COLUMNS));
    };

    let mut table = Table::new("job-life", format!("{key}, version {}", job.version), COLUMNS);
    let failed = Step::of(&faults[first]);
    let is_waiting =
        cluster.allocs_of_job(job)?.iter().any(|alloc| alloc.is_live() && !alloc.is_running());
    for passed in Step::ALL.into_iter().take_while(|step| *step != failed) {
        // A task whose template blocks has not started, so the template is the failed step.
        table.row([
            passed.name(),
            if passed == Step::Started && is_waiting { "waiting" } else { "ok" },
            "",
        ]);
    }
    let graph = Graph::new(faults);
    let causes = graph.with_causes([first]);
    let root =
        &faults[graph.roots().into_iter().find(|root| causes.contains(root)).unwrap_or(first)];
    let result = if faults[first].is_problem() { "failed" } else { "not yet" };
    table.row([failed.name(), result, &format!("{} [{}]", root.summary, root.rule)]);
    Ok(table)
}

/// Describes the state of a job that has no fault.
fn state(cluster: &Cluster, job: &Job) -> Seen<String> {
    if job.is_parent() {
        return Ok(format!(
            "only launches child jobs, and has {} in progress",
            count(cluster.jobs().len().saturating_sub(1), "run")
        ));
    }
    let allocs = cluster.allocs_of_job(job)?;
    if cluster.job_stub(&job.into())?.is_some_and(|stub| stub.has_ended()) {
        let outcomes = allocs.iter().map(|alloc| &alloc.client_status).sorted().dedup_with_count();
        let outcomes = list(outcomes.map(|(number, status)| format!("{number} {status}")));
        return Ok(format!("has ended. Its allocations: {outcomes}"));
    }
    let running = allocs
        .iter()
        .filter(|alloc| alloc.is_running() && alloc.job_version == job.version)
        .count();
    let wanted: usize = job.task_groups.iter().map(|group| group.count).sum();
    let is_deploying = cluster.deployment_of(job)?.is_some_and(|deployment| deployment.is_active());
    let is_partly_seen = cluster.gaps().iter().any(|(gap, _)| gap.is_core());
    let state = match () {
        _ if wanted == 0 => {
            return Ok("is scaled to zero, so no allocations should run".to_owned());
        }
        _ if is_partly_seen => "shows no fault in the data that nclu could read",
        _ if is_deploying => "is being deployed",
        _ if running < wanted && !job.is_system() && !job.is_batch() => "is starting",
        _ => "runs as written",
    };
    Ok(format!("{state}: {} of version {}", count(running, "allocation"), job.version))
}

//! The steps of a job's life, and the fault at which it stops.

use itertools::Itertools;

use crate::facts::{Cluster, JobKey, Seen};
use crate::finding::{Fault, Graph, Subject, Table};
use crate::rules::family_of;
use crate::snapshot::nomad::Job;
use crate::text::prose::{count, list};

pub const COLUMNS: &[&str] = &["step", "result", "because"];
const STEPS: [&str; 6] =
    ["placed", "started", "templates rendered", "healthy", "registered", "deployed"];

/// The step of a job's life at which a fault of that job shows.
fn step(fault: &Fault) -> &'static str {
    match (family_of(fault.rule).map_or("", |family| family.name), fault.rule) {
        (_, "service-no-passing-instances" | "service-instances-failing")
        | ("address" | "connect", _) => "healthy",
        ("placement" | "host-network" | "csi" | "node" | "server", _) => "placed",
        ("task", _) => "started",
        ("template", _) => "templates rendered",
        ("registry", _) => "registered",
        _ => "deployed",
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
        STEPS.iter().find_map(|name| own.iter().find(|&&at| step(&faults[at]) == *name))
    else {
        return Ok(Table::new("job-life", format!("{key} {}", state(cluster, job)?), COLUMNS));
    };

    let mut table = Table::new("job-life", format!("{key}, version {}", job.version), COLUMNS);
    let failed = step(&faults[first]);
    let is_waiting =
        cluster.allocs_of_job(job)?.iter().any(|alloc| alloc.is_live() && !alloc.is_running());
    for passed in STEPS.iter().take_while(|name| **name != failed) {
        // A task whose template blocks has not started, and that is the template's doing.
        table.row([*passed, if *passed == "started" && is_waiting { "waiting" } else { "ok" }, ""]);
    }
    let graph = Graph::new(faults);
    let causes = graph.with_causes([first]);
    let root =
        &faults[graph.roots().into_iter().find(|root| causes.contains(root)).unwrap_or(first)];
    let result = if faults[first].is_problem() { "failed" } else { "not yet" };
    table.row([failed, result, &format!("{} [{}]", root.summary, root.rule)]);
    Ok(table)
}

/// What there is to say of a job that has no fault.
fn state(cluster: &Cluster, job: &Job) -> Seen<String> {
    if job.is_parent() {
        return Ok(format!(
            "runs nothing itself, and has {} under way",
            count(cluster.jobs().len().saturating_sub(1), "run")
        ));
    }
    let allocs = cluster.allocs_of_job(job)?;
    if cluster.job_stub(&job.into())?.is_some_and(|stub| stub.has_ended()) {
        let outcomes = allocs.iter().map(|alloc| &alloc.client_status).sorted().dedup_with_count();
        let outcomes = list(outcomes.map(|(number, status)| format!("{number} {status}")));
        return Ok(format!("has ended; its allocations: {outcomes}"));
    }
    let running = allocs
        .iter()
        .filter(|alloc| alloc.is_running() && alloc.job_version == job.version)
        .count();
    let wanted: usize = job.task_groups.iter().map(|group| group.count).sum();
    let is_rolling = cluster.deployment_of(job)?.is_some_and(|deployment| deployment.is_active());
    let is_partly_seen = cluster.gaps().iter().any(|(gap, _)| gap.core);
    let state = match () {
        _ if wanted == 0 => {
            return Ok("is scaled to zero, so nothing of it is meant to run".to_owned());
        }
        _ if is_partly_seen => "shows no fault in what could be seen",
        _ if is_rolling => "is being deployed",
        _ if running < wanted && !job.is_system() && !job.is_batch() => "is starting",
        _ => "runs as written",
    };
    Ok(format!("{state}: {} of version {}", count(running, "allocation"), job.version))
}

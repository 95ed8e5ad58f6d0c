mod destination;
#[cfg(test)]
mod tests;

use itertools::Itertools;

use super::{Case, for_each_displaced};
use crate::facts::{Overlay, Scope};
use crate::finding::{Confidence, Key, Purpose};
use crate::model::placement::{Displaced, Replacement};
use crate::model::what_if::FailedVersion;
use crate::rules::prelude::*;
use crate::rules::{connect, identity, registry, task, template};
use crate::snapshot::nomad::Job;

pub const RULE: Rule = Rule {
    id: "what-if-cannot-start",
    title: "The replacements of running allocations would not start",
    fault: "An allocation still runs, but a new one would not. A Nomad variable, a Consul key or \
            a secret is gone, a login would fail, or Vault is sealed. nclu finds these with the \
            rules of `nclu doctor`. Or the replacement would run a version whose deployment has \
            failed, or on a node whose Consul or Vault does not work.",
    not_a_fault: "An allocation that does not run now. A job that has no allocation on the nodes. \
                  The finding is a warning if the cause is only likely, or if the scheduler may \
                  also choose a node that works.",
    fix: "Fix the cause before the step. After a failed deployment, run `nomad job revert`.",
    check,
};

/// The rules that explain [`State::CannotStart`] or [`State::VaultOutOfReach`].
const START_RULES: &[Rule] = &[
    template::key_missing::RULE,
    template::variable_missing::RULE,
    template::token_missing::RULE,
    template::secret_unreadable::RULE,
    connect::login_broken::RULE,
    identity::vault_identity_missing::RULE,
    identity::vault_renewal_denied::RULE,
    task::vault_unavailable::RULE,
];

/// Whether no replacement of this version of the group would start.
pub fn is_certain(cluster: &Cluster, group: Group) -> bool {
    RULE.run(cluster).iter().any(|fault| fault.explains.contains(&State::cannot_start(group)))
}

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let Some(outage) = cluster.outage() else { return Ok(Vec::new()) };
    let all = Displaced::by(cluster, outage)?;
    let groups = all.iter().filter(|it| has_to_start_again(it)).map(|it| it.group).collect_vec();
    let jobs = groups.iter().map(|group| group.job);
    let known = start_faults(cluster, jobs.chain(destination::vault_users(cluster, &groups)));
    for_each_displaced(cluster, |case| {
        if !has_to_start_again(case.displaced) {
            return Ok(Vec::new());
        }
        let state = State::cannot_start(case.group);
        let own = known.iter().filter(|fault| fault.explains.contains(&state));
        let mut faults = own.map(|cause| of_group(case, cause)).collect_vec();
        if faults.is_empty() {
            faults.extend(of_failed_version(case).ok().flatten());
            faults.extend(destination::check(case, &known).unwrap_or_default());
        }
        Ok(faults)
    })
}

fn has_to_start_again(displaced: &Displaced) -> bool {
    displaced.replacement == Replacement::OnAnotherNode
        && displaced.allocs.iter().any(|alloc| alloc.is_running())
}

/// Runs the doctor's rules on these versions of these jobs, and on no other job.
fn start_faults<'a>(cluster: &Cluster, jobs: impl Iterator<Item = &'a Job>) -> Vec<Fault> {
    let jobs = jobs.unique_by(|job| (&job.namespace, &job.id, job.version)).cloned().collect_vec();
    if jobs.is_empty() {
        return Vec::new();
    }
    let scope =
        Scope { overlay: Overlay { jobs, ..Overlay::default() }, ..cluster.scope.widened() };
    cluster.in_scope(&scope, |cluster| {
        let of_jobs = START_RULES.iter().flat_map(|rule| rule.run(cluster));
        let of_nodes = cluster.uses_consul().then(|| registry::agent_down::on_any_node(cluster));
        of_jobs.chain(of_nodes.into_iter().flatten()).collect()
    })
}

fn of_group(case: &Case, cause: &Fault) -> Fault {
    let is_certain = cause.confidence == Confidence::Proven && !cause.unsettled;
    let mut fault = because_of(not_starting(case, is_certain), case, cause);
    fault.subjects[0] = cause.subjects[0].clone();
    Fault { confidence: cause.confidence, job_location: cause.job_location.clone(), ..fault }
}

fn of_failed_version(case: &Case) -> Seen<Option<Fault>> {
    let Some(failed) = FailedVersion::of(case.cluster, case.displaced)? else { return Ok(None) };
    let version = case.group.job.version;
    let fault = not_starting(case, failed.is_certain).cause(format!(
        "the allocations run version {}, but a replacement gets version {version}, whose \
         deployment has not succeeded",
        failed.working
    ));
    let fault = match failed.progress {
        Some(it) => fault.seen(
            nomad::deployments(),
            format!(
                "version {version}: {} placed, {} healthy, {} unhealthy",
                it.placed_allocs, it.healthy_allocs, it.unhealthy_allocs
            ),
        ),
        None => fault.likely().seen(case.job_source(), format!("version {version} is not stable")),
    };
    Ok(Some(case.with_revert(fault, failed.working)))
}

fn not_starting(case: &Case, is_certain: bool) -> Fault {
    let Case { outage, group, .. } = *case;
    let (severity, verb) =
        if is_certain { (Severity::Error, "would") } else { (Severity::Warning, "may") };
    case.fault(severity, format!("after {outage}, the replacements of {group} {verb} not start"))
        .explains(is_certain.then(|| State::cannot_start(group)))
}

/// Takes the cause, the evidence and the fix from a fault that the doctor reports.
fn because_of(mut fault: Fault, case: &Case, cause: &Fault) -> Fault {
    fault.evidence.extend(cause.evidence.iter().cloned());
    fault.fix = cause.fix.clone();
    fault.fix.change_steps(|steps| steps.retain(|step| step.purpose != Purpose::Check));
    let verb = if fault.severity == Severity::Error { "would" } else { "may" };
    let merged =
        format!("after {}, the replacements of jobs {{names}} {verb} not start", case.outage);
    let diagnosis = cause.cause_key.unwrap_or_else(|| Key::of((&cause.cause, &cause.fix.text)));
    let fault = fault.same_cause(diagnosis).with(cause.merge.as_ref(), |fault, merge| {
        fault.merge((cause.rule, merge.key, verb), merged)
    });
    match cause.ruled_out {
        Some(_) => fault.cause(&cause.summary),
        None => fault.cause(format!("{}; {}", cause.summary, cause.cause)),
    }
}

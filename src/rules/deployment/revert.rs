//! Offers the way back to a job's last good version.

use crate::facts::JobKey;
use crate::finding::{ChangedField, Confidence, Purpose, RecentChange};
use crate::model::changes::release;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Job;

/// Adds the change to the fault, with the revert if the fault may lie in the job's new version.
///
/// The revert becomes the fix if the fault has no steps of its own that change something, and
/// if `is_problem`, which also counts the fault's effects.
pub fn offer(
    cluster: &Cluster,
    mut fault: Fault,
    job: &Job,
    mut change: RecentChange,
    is_problem: bool,
) -> Fault {
    let is_close = change.just_before || change.fields.iter().any(|field| field.at_fault);
    // The good version has a known cause too, unless it differs in what the cause rests on.
    let is_in_job = fault.ruled_out.is_some() || change.fields.iter().any(|it| it.is_involved);
    let is_reverted = release::reverted(cluster, job).is_ok_and(|it| it.is_some());
    let may_help = change.was_good && is_close && is_in_job && !is_reverted;
    let good = change.compared_with.filter(|_| may_help);
    // Nothing dates a check that has begun to fail, so a change of the last minutes counts too.
    if is_close || (fault.since.is_none() && change.time.age <= release::JUST_BEFORE) {
        fault = name_change(fault, &change);
    }
    let Some(version) = good else {
        fault.changed.insert(0, change);
        return fault;
    };
    let (key, number) = (JobKey::from(job), version.to_string());
    let command = key.command(&["job", "revert"], &["-detach", &key.id, &number]);
    let revert = Step::run(Risk::RestartsTasks, command)
        .to(format!("go back to version {version}. The job's file still has the change"));
    change.revert.clone_from(&revert.command);
    fault.changed.insert(0, change);

    let acts = |step: &Step| step.purpose == Purpose::Fix && !step.is_retry();
    // A deployment that is only slow may still succeed.
    let is_deploying = fault.rule == super::stuck::RULE.id
        && cluster.deployment_of(job).is_ok_and(|it| it.is_some_and(|it| it.is_active()));
    let has_own_fix = fault.ruled_out.is_none() && fault.fix.steps.iter().any(acts);
    if has_own_fix || is_deploying || !is_problem {
        return fault;
    }
    fault.fix.change_steps(|steps| steps.retain(|step| step.purpose == Purpose::Look));
    let text = format!("{}. Or go back to the last version that worked", fault.fix.text);
    super::with_check(fault.fix(Risk::Safe, text).step(revert).steps(skip_delay(cluster, job)))
}

/// Sends the operator to the settings that changed, unless the cause is proven and lies elsewhere.
pub fn name_change(mut fault: Fault, change: &RecentChange) -> Fault {
    let changed = |fields: &[&ChangedField]| {
        format!("{}, which {} changed", list(fields.iter().map(|it| &it.name)), change.summary)
    };
    let all: Vec<_> = change.fields.iter().collect();
    let involved: Vec<_> = change.fields.iter().filter(|field| field.is_involved).collect();
    let rest = &fault.fix.text;
    // A check may be right, and the new version of the application may no longer pass it.
    let fails_a_check = fault.explains.iter().any(|state| matches!(state, State::Unhealthy(_)));
    let may_be_elsewhere = fault.confidence == Confidence::Likely || fails_a_check;
    fault.fix.text = match () {
        _ if all.is_empty() => return fault,
        _ if fault.ruled_out.is_some() => format!("check {}. Then {rest}", changed(&all)),
        _ if involved.is_empty() && may_be_elsewhere => {
            format!("{rest}. If that is not the cause, check {}", changed(&all))
        }
        _ if involved.is_empty() => return fault,
        _ => format!("{rest}. Or restore {}", changed(&involved)),
    };
    fault
}

/// Even after a new version, a failed allocation is replaced only when its reschedule delay ends.
pub fn skip_delay(cluster: &Cluster, job: &Job) -> Option<Step> {
    let key = JobKey::from(job);
    let allocs = cluster.allocs_of_job(job).ok().filter(|_| !job.is_system())?;
    let has_failed = allocs.iter().any(|it| it.job_version == job.version && it.has_failed());
    let command = key.command(&["job", "eval"], &["-force-reschedule", "-detach", &key.id]);
    has_failed.then(|| Step::run(Risk::Safe, command).to("skip the reschedule delay"))
}

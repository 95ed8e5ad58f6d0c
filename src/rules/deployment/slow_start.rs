//! The cause of a failed deployment whose allocation is well now.

use jiff::SignedDuration;

use crate::model::task::slow_start::SlowStart;
use crate::rules::prelude::*;

pub fn explain(fault: Fault, group: Group, start: &SlowStart) -> Fault {
    let (deadline, needed) = (duration(group.healthy_deadline()), duration(start.needed));
    let (task, after) = (start.last_task.0, duration(start.last_task.1));
    let fault = match start.is_proven(group) {
        true => fault.cause(format!(
            "task \"{task}\" started after {after}, and must then run for min_healthy_time ({}). \
             That is longer than healthy_deadline ({deadline})",
            duration(group.min_healthy_time())
        )),
        // Something that the checks need may have been repaired since.
        false => fault.likely().cause(format!(
            "the allocation passes its checks now, but needed longer than healthy_deadline \
             ({deadline}) to become healthy"
        )),
    };
    let measured = match start.has_checks {
        true => format!(
            "the allocation needed at most {needed}. The time at which a check began to pass is \
             not recorded"
        ),
        false => format!("the allocation needed {needed}"),
    };
    let minutes = start.enough_minutes(group);
    let mut settings = json!({"healthy_deadline": format!("{minutes}m")});
    // Nomad refuses a progress_deadline that is not above healthy_deadline, unless it is 0.
    let is_too_short = |it: SignedDuration| !it.is_zero() && it.as_mins() <= minutes;
    if group.progress_deadline().is_none_or(is_too_short) {
        settings["progress_deadline"] = format!("{}m", minutes * 2).into();
    }
    let written = settings.as_object().into_iter().flatten();
    let written = list(written.map(|(key, value)| format!("{key} = {value}")));
    fault
        .seen(nomad::allocs(), measured)
        .with(start.longest_step.as_ref(), |fault, (step, lasted)| {
            fault.seen(nomad::allocs(), format!("{step} took {}", duration(*lasted)))
        })
        .in_job_file(group.job, format!("{}/Update/HealthyDeadline", group.path()))
        .without_fix()
        .fix(Risk::RestartsTasks, format!("in the update block, set {written}"))
        .edit_job(group.job, &format!("{}/Update", group.path()), Edit::set(settings))
}

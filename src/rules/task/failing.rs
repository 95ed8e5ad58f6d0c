use itertools::Itertools;

use crate::model::health::Trouble;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "task-failing",
    title: "A task keeps exiting, or cannot start",
    fault: "The task exits, its driver or an artifact fails, or `check_restart` keeps restarting \
        it. A fast crash loop shows in Nomad only as a pending allocation of a running job.",
    not_a_fault: "Old restarts, restarts by a template or an operator, and lifecycle tasks that \
        have finished. A first or second failure is a note until it has had time to settle.",
    fix: "Read the task's log, and address the first error.",
    check: |cluster| each::group(cluster, check),
};

fn check(cluster: &Cluster, group: Group) -> Seen<Vec<Fault>> {
    let by_task = cluster.troubles(group)?.into_iter().into_group_map_by(|trouble| trouble.task);
    all_seen(
        by_task
            .into_iter()
            .sorted_by_key(|(task, _)| *task)
            .map(|(_, troubles)| fault(cluster, group, &troubles)),
    )
}

fn fault(cluster: &Cluster, group: Group, troubles: &[Trouble]) -> Seen<Fault> {
    let latest = troubles
        .iter()
        .fold(&troubles[0], |a, b| std::cmp::max_by_key(a, b, |trouble| trouble.last().time));
    let (task, event, job) = (latest.task, latest.last(), group.job_key());
    let is_troubled = |id: &str| troubles.iter().any(|trouble| trouble.alloc.id == id);
    let others_run =
        cluster.allocs_of(group)?.iter().any(|alloc| alloc.is_running() && !is_troubled(&alloc.id));
    let severity =
        if others_run || group.job.is_batch() { Severity::Warning } else { Severity::Error };
    let has_started = event.r#type == "Terminated" || event.r#type == "Restart Signaled";
    let (what, cause) = match event.r#type.as_str() {
        "Terminated" if event.exit_code == 0 && !event.is_out_of_memory() => (
            "keeps ending",
            "it exits with code 0, and a task of this job is meant to stay up".to_owned(),
        ),
        "Terminated" if latest.alloc.has_ended() => {
            ("has failed", format!("it exited with code {}", event.exit_code))
        }
        "Terminated" => ("keeps failing", format!("it exits with code {}", event.exit_code)),
        "Restart Signaled" => ("keeps being restarted", event.message.clone()),
        _ => ("cannot start", event.message.clone()),
    };
    let is_given_up = latest.alloc.has_ended() && !cluster.is_planned(group)?;
    let fix = match has_started {
        true => "read the task's log, and mend what it reports",
        false => "mend what the event reports",
    };
    let fault = Fault::new(
        severity,
        Subject::from(group).part(task),
        format!("task \"{task}\" of {group} {what}"),
    )
    .also(troubles.iter().map(|trouble| Subject::node(&trouble.alloc.node_name)))
    .cause(cause)
    .in_job(group.job, format!("{}/Tasks/{task}", group.path()))
    .fix(
        Risk::Safe,
        if is_given_up {
            format!("{fix}; then have it placed again, as Nomad has given up")
        } else {
            fix.to_owned()
        },
    )
    .run(match has_started {
        true => job.command(&["alloc", "logs"], &["-stderr", latest.alloc.short_id(), task]),
        false => job.command(&["alloc", "status"], &[latest.alloc.short_id()]),
    })
    .with(is_given_up.then(|| super::alloc_not_replaced::place_again(group)), Fault::run)
    .settling(troubles.iter().all(|trouble| trouble.is_settling(cluster)))
    .caused_by([State::TaskHindered(group.into())])
    .caused_by(troubles.iter().map(|trouble| State::DiskFull(trouble.alloc.node_id.clone())))
    .caused_by((event.r#type == "Restart Signaled").then(|| State::CheckHindered(group.into())))
    .explains([State::NotRunning(group.into())]);
    Ok(troubles
        .iter()
        .fold(fault, |fault, trouble| fault.seen(nomad::allocs(), trouble.describe(cluster))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_crash_loop_is_an_error_with_its_exit_code() {
        let fault = Fixture::recorded("workloads-1")
            .fires(&RULE, &["ledger-sync", "code 173", "alloc logs -stderr"]);
        assert_eq!(fault.severity, Severity::Error);
    }

    #[test]
    fn a_first_failure_is_a_note_until_it_has_had_time_to_settle() {
        let dead = Fixture::recorded("workloads-3");
        assert_eq!(dead.fires(&RULE, &["log-shipper"]).severity, Severity::Note);
        assert_eq!(
            dead.later(60).fires(&RULE, &["nomad job eval log-shipper"]).severity,
            Severity::Error
        );
    }

    #[test]
    fn one_old_restart_and_a_replaced_allocation_are_history() {
        Fixture::recorded("healthy-but-odd-1").silent(&RULE);
        Fixture::recorded("workloads-7").silent(&RULE);
    }
}

//! Why a deployment failed, from what is left of its allocations.

use itertools::Itertools;

use crate::facts::JobKey;
use crate::model::task::failure::suspected_checks;
use crate::parse::error::{ErrorKind, EventKind};
use crate::rules::prelude::*;
use crate::snapshot::nomad::{Alloc, Deployment, Job, TaskEvent};

/// Sets the cause. `job` and `allocs` are those of the deployment's version. The cause is only
/// likely if the tasks ran, and a check is suspected.
pub fn explain(
    fault: Fault,
    job: Option<&Job>,
    deployment: &Deployment,
    allocs: &[&Alloc],
) -> Fault {
    let key = JobKey::new(&deployment.namespace, &deployment.job_id);
    let unhealthy = allocs.iter().filter(|alloc| alloc.deployment_status.healthy != Some(true));
    let failures = unhealthy.filter_map(|alloc| Some((alloc, first_failure(alloc)?)));
    let failures = failures.unique_by(|(_, text)| text.clone()).collect_vec();
    let suspected =
        failures.iter().map(|(alloc, _)| suspected_checks(Group::of_alloc(job?, alloc)?, alloc));
    let suspected = suspected.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().next());
    let fault = match (suspected, failures.first()) {
        _ if deployment.status_description.is(ErrorKind::FailedByOperator) => {
            fault.cause("an operator failed the deployment with `nomad deployment fail`")
        }
        (Some(cause), _) => fault.cause(cause).likely(),
        (None, Some((_, text))) => fault.cause(text),
        (None, None) => fault.cause_not_found("the deployment has failed", ["a task that failed"]),
    };
    failures.iter().fold(fault, |fault, (alloc, text)| {
        let seen = format!("{} on {}: {text}", alloc.short_id(), alloc.node_name);
        fault
            .seen(nomad::job_allocs(&key.id, &key.namespace), seen)
            .look(key.command(&["alloc", "status"], &[alloc.short_id()]))
    })
}

/// The allocation's first failure. A task's own failure is more useful than "unhealthy".
fn first_failure(alloc: &Alloc) -> Option<String> {
    use EventKind::*;
    let is_failure = |event: &TaskEvent| match event.kind() {
        Exited => event.exit_code != 0,
        kind => matches!(kind, WaitingForTemplate | StartFailed | SiblingFailed | RestoreFailed),
    };
    let before_the_stop = alloc.task_states.iter().flat_map(|(task, state)| {
        state
            .events
            .iter()
            .take_while(|event| !matches!(event.kind(), Killing | KillingForFailure))
            .map(move |event| (task, event))
    });
    let relevant =
        before_the_stop.filter(|(_, event)| is_failure(event) || event.kind() == AllocUnhealthy);
    let (task, event) = relevant.min_by_key(|(_, event)| (!is_failure(event), event.time))?;
    Some(format!("task \"{task}\": {}", event.message))
}

use itertools::Itertools;
use jiff::SignedDuration;

use super::{nomad_steps, vault_steps};
use crate::model::login::VaultRole;
use crate::parse::error::{ErrorKind, EventKind};
use crate::rules::prelude::*;
use crate::snapshot::endpoints::vault;
use crate::snapshot::nomad::{Alloc, Task};

pub const RULE: Rule = Rule {
    id: "vault-token-restarts-task",
    title: "A task keeps restarting because it keeps getting a new Vault token",
    fault: "When a token reaches its maximum TTL, Nomad logs in again. By default it then restarts \
        the task. nclu reports this if the last two such restarts were less than an hour apart.",
    not_a_fault: "A single new token, and new tokens that have stopped coming.",
    fix: "Give the role a `token_period` and no `token_explicit_max_ttl`, so that its tokens can \
        be renewed without end.",
    check: |cluster| {
        for_each::group(cluster, |cluster, group| {
            let tasks = group.spec.tasks.iter().filter(|task| task.vault.is_some());
            for_each::of(tasks, |task| check(cluster, group, task))
        })
    },
};

const LONGEST_PERIOD: SignedDuration = SignedDuration::from_hours(1);

fn check(cluster: &Cluster, group: Group, task: &Task) -> Seen<Option<Fault>> {
    let mut live = cluster.allocs_of(group)?.into_iter().filter(|alloc| alloc.is_live());
    let Some((alloc, period)) = live.find_map(|it| Some((it, period(cluster, it, task)?))) else {
        return Ok(None);
    };
    let summary = format!("task \"{}\" of {group} restarts every {}", task.name, duration(period));
    let fault = Fault::warning(Subject::from(group).part(&task.name), summary)
        .seen(nomad::allocs(), format!("{} restarts for each new Vault token", alloc.short_id()))
        .in_job_file(group.job, format!("{}/Tasks/{}/Vault", group.path(), task.name));
    let role = cluster.optionally(|| VaultRole::of_task(cluster, group, task)).ok().flatten();
    let limited = role.as_ref().and_then(|role| Some((role, limit(role, period)?)));
    Ok(Some(match limited {
        Some((role, setting)) => fault
            .cause(format!("role \"{}\" has {setting}, so Nomad must log in again", role.name))
            .seen(vault::role(role.method, &role.name), setting)
            .fix(
                Risk::Safe,
                format!(
                    "in role \"{}\", set token_period = 30m, and set token_max_ttl and \
                     token_explicit_max_ttl to 0. Then replace the allocations",
                    role.name
                ),
            )
            .steps(vault_steps::set_in_role(
                role,
                json!({"token_period": "30m", "token_explicit_max_ttl": 0, "token_max_ttl": 0}),
            ))
            .steps(nomad_steps::replace_all(cluster, group)),
        None => fault
            .cause_not_found("Nomad keeps replacing the task's Vault token", ["a refused login"])
            .fix(Risk::Safe, "read in the client's log why the renewal fails")
            .look(["nomad", "monitor", "-log-level=WARN", "-node-id", &alloc.node_id]),
    }))
}

/// The time between the last two restarts for a new token, if the next one is still to be expected.
fn period(cluster: &Cluster, alloc: &Alloc, task: &Task) -> Option<SignedDuration> {
    let restarts = alloc.task_states.get(&task.name)?.events.iter().filter(|event| {
        event.kind() == EventKind::RestartByRequest && event.message.is(ErrorKind::NewVaultToken)
    });
    let (last, before) = restarts.rev().next_tuple()?;
    let period = last.time.since(before.time);
    (period < LONGEST_PERIOD && cluster.age(last.time) < period * 2).then_some(period)
}

/// The role's setting that ends a token after about this time.
fn limit(role: &VaultRole, period: SignedDuration) -> Option<String> {
    let max_ttl = if role.role.token_period > 0 { 0 } else { role.role.token_max_ttl };
    let limits =
        [("token_explicit_max_ttl", role.role.token_explicit_max_ttl), ("token_max_ttl", max_ttl)];
    let (name, seconds) = limits.into_iter().filter(|it| it.1 > 0).min_by_key(|it| it.1)?;
    let limit = SignedDuration::from_secs(seconds);
    (limit < period * 2).then(|| format!("{name} = {}", duration(limit)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn capped() -> Fixture {
        Fixture::recorded("vault-renewal-1").about("capped")
    }

    #[test]
    fn the_roles_maximum_ttl_is_the_cause() {
        capped().fires(&RULE, &["restarts every", "token_max_ttl = 20 s"]);
        capped().deny(vault::role("jwt-nomad", "capped")).fires(&RULE, &["not found"]);
    }

    #[test]
    fn restarts_that_have_stopped_are_history() {
        capped().later(300).silent(&RULE);
    }
}

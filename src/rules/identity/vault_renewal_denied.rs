use serde_json::Value;

use super::vault_steps;
use crate::model::login::VaultRole;
use crate::model::vault::{SecretRequest, has_token};
use crate::rules::prelude::*;
use crate::snapshot::endpoints::vault;
use crate::snapshot::nomad::Task;

pub const RULE: Rule = Rule {
    id: "vault-renewal-denied",
    title: "A task's Vault token may not renew itself, so the task does not start",
    fault: "Nomad renews a new token once before it starts the task. If Vault refuses that, Nomad \
        logs in again without end, and the task stays pending with no event. To see the role, \
        nclu needs VAULT_ADDR and VAULT_TOKEN.",
    not_a_fault: "A batch token, and a task with `allow_token_expiration`. A role without the \
        default policy, if another policy allows `auth/token/renew-self`.",
    fix: "Change the role's setting that the finding names.",
    check: |cluster| match has_token(cluster) {
        true => cluster.optionally(|| {
            for_each::group(cluster, |cluster, group| {
                for_each::of(&group.spec.tasks, |task| check(cluster, group, task))
            })
        }),
        false => Ok(Vec::new()),
    },
};

fn check(cluster: &Cluster, group: Group, task: &Task) -> Seen<Option<Fault>> {
    let role =
        VaultRole::of_task(cluster, group, task)?.filter(|role| role.not_renewed().is_none());
    let Some(role) = role else { return Ok(None) };
    let Some((setting, key, value)) = refusal(cluster, &role)? else { return Ok(None) };
    let allocs = if group.job.proposed { Vec::new() } else { cluster.allocs_of(group)? };
    let mut states = allocs.iter().filter_map(|alloc| alloc.task_states.get(&task.name));
    let waits = states.any(|state| state.state == "pending" && !state.started_at.is_set());
    let (severity, what) = match waits {
        true => (Severity::Error, "cannot start"),
        false => (Severity::Warning, "would not start"),
    };
    let summary =
        format!("task \"{}\" of {group} {what}: its Vault token cannot be renewed", task.name);
    let fault = Fault::new(severity, Subject::from(group).part(&task.name), summary)
        .cause(format!(
            "role \"{}\" has {setting}. Nomad starts a task only after it has renewed its token",
            role.name
        ))
        .seen(vault::role(role.method, &role.name), setting)
        .fix(Risk::Safe, format!("in role \"{}\", set {key} = {value}", role.name))
        .steps(vault_steps::set_in_role(&role, json!({key: value})))
        .in_job_file(group.job, format!("{}/Tasks/{}/Vault", group.path(), task.name))
        .explains([State::cannot_start(group)])
        .explains(waits.then(|| State::TasksCannotRun(group.into())));
    Ok(Some(fault.permanent()))
}

/// The setting that makes Vault refuse the renewal, with its key and the right value.
fn refusal(
    cluster: &Cluster,
    role: &VaultRole,
) -> Seen<Option<(&'static str, &'static str, Value)>> {
    if role.role.token_num_uses == Some(1) {
        return Ok(Some(("token_num_uses = 1", "token_num_uses", 0.into())));
    }
    if !role.role.token_no_default_policy {
        return Ok(None);
    }
    let Some(further) = role.entity_policies(cluster)? else { return Ok(None) };
    let request = SecretRequest {
        path: "auth/token/renew-self".into(),
        mount: "auth/token/".into(),
        kv_version: None,
        capabilities: &["update"],
    };
    let is_denied = matches!(role.allows(cluster, &request, &further)?, Err(Some(_)));
    Ok(is_denied.then_some((
        "token_no_default_policy = true, and no policy that allows auth/token/renew-self",
        "token_no_default_policy",
        false.into(),
    )))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn job(name: &str) -> Fixture {
        Fixture::recorded("vault-renewal-1").about(name)
    }

    #[test]
    fn the_setting_that_stops_the_renewal_is_named() {
        job("once").fires(&RULE, &["cannot start", "token_num_uses = 1"]);
        job("bare").fires(&RULE, &["cannot start", "token_no_default_policy"]);
    }

    #[test]
    fn another_policy_can_allow_the_renewal() {
        job("renews").silent(&RULE);
    }
}

use super::nomad_steps;
use crate::model::login::{Client, Login, server_config, vault_methods};
use crate::model::vault::require_settings;
use crate::parse::version::at_least;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::nomad::{Alloc, Task, VaultBlock};

pub const RULE: Rule = Rule {
    id: "vault-identity-missing",
    title: "A task has a vault block, but no identity for Vault",
    fault: "From Nomad 1.10, a task gets its Vault token only by logging in with a workload \
        identity. Nomad accepts a job without that identity. The task then stays pending, and \
        has no event, because the client retries without end and only logs the error. A task that \
        started before an upgrade keeps running, but cannot be replaced.",
    not_a_fault: "Clients before Nomad 1.10, which can get the token from the servers.",
    fix: "Set `vault.default_identity` on the servers, or add an identity named `vault_default` to \
        the task. Then submit the job again.",
    check: |cluster| for_each::group(cluster, check),
};

const NEEDS_IDENTITY: [u64; 3] = [1, 10, 0];

fn check(cluster: &Cluster, group: Group) -> Seen<Vec<Fault>> {
    let with_block = group.spec.tasks.iter().filter_map(|task| Some((task, task.vault.as_ref()?)));
    for_each::of(with_block, |(task, block)| check_task(cluster, group, task, block))
}

fn check_task(
    cluster: &Cluster,
    group: Group,
    task: &Task,
    block: &VaultBlock,
) -> Seen<Option<Fault>> {
    if Login::task_to_vault(cluster, group, task)?.is_some() {
        return Ok(None);
    }
    let mut live = cluster.allocs_of(group)?;
    live.retain(|alloc| alloc.is_live());
    let needs_identity = |alloc: &Alloc| {
        let node = cluster.node_stub(&alloc.node_id).ok().flatten();
        node.is_some_and(|node| at_least(&node.version, NEEDS_IDENTITY))
    };
    let affected: Vec<_> = live.iter().filter(|alloc| needs_identity(alloc)).collect();
    let would_fail = live.is_empty()
        && (group.count > 0 || group.job.proposed)
        && at_least(cluster.server_version()?, NEEDS_IDENTITY);
    if affected.is_empty() && !would_fail {
        return Ok(None);
    }
    let is_waiting = affected.iter().any(|alloc| {
        let state = alloc.task_states.get(&task.name);
        alloc.job_version == group.job.version && !state.is_some_and(|it| it.started_at.is_set())
    });
    let (severity, predicate) = match () {
        _ if is_waiting => (Severity::Error, "waits for a Vault token that it cannot get"),
        _ if group.job.proposed => (Severity::Error, "would never get a Vault token"),
        _ => (Severity::Warning, "will get no Vault token in its next allocation"),
    };
    let (name, job) = (block.identity_name(), group.job_key());
    let source = match group.job.proposed {
        true => "the job".to_owned(),
        false => nomad::job(&job.id, &job.namespace).to_string(),
    };
    let others = list(task.identities.iter().map(|identity| &identity.name));
    let summary = format!("task \"{}\" of {group} {predicate}", task.name);
    let fault = Fault::new(severity, Subject::from(group).part(&task.name), summary)
        .merge((), "jobs {names} have a vault block, but no identity for Vault")
        .also(affected.iter().map(|alloc| Subject::node(&alloc.node_name)))
        .seen(source, format!("the task has a vault block. Its identities are: {others}"))
        .in_job_file(group.job, format!("{}/Tasks/{}/Vault", group.path(), task.name))
        .explains([State::cannot_start(group)])
        .explains(is_waiting.then(|| State::TasksCannotRun(group.into())))
        .permanent();
    Ok(Some(with_cause(cluster, fault, group, task, &name)))
}

fn with_cause(cluster: &Cluster, fault: Fault, group: Group, task: &Task, name: &str) -> Fault {
    let link = cluster.optionally(|| server_config(cluster)).ok().and_then(|it| it.vault());
    let needed =
        format!("from Nomad 1.10, a task needs an identity named {name} to log in to Vault");
    if link.is_some_and(|link| link.default_identity.is_some()) {
        return fault
            .cause(format!(
                "{needed}. The job was submitted before the servers had vault.default_identity"
            ))
            .fix(Risk::Safe, "submit the job again")
            .step(Step::run_job(group.job));
    }
    let identity = Edit::add(nomad_steps::identity(Some(name), &["vault.io"]));
    fault
        .cause(format!("{needed}. The servers add it only if they have vault.default_identity"))
        .fix(
            Risk::Safe,
            format!(
                "give the task an identity named {name}, with the audience vault.io and a ttl. Or \
                 set vault.default_identity on the servers, restart them, and submit the job \
                 again. If Vault has no auth method for Nomad, `nomad setup vault` creates one"
            ),
        )
        .steps(prepare_vault(cluster, group, task).unwrap_or_default())
        .edit_job(group.job, &format!("{}/Tasks/{}", group.path(), task.name), identity)
}

/// `None` unless the client's auth method is known to be missing.
fn prepare_vault(cluster: &Cluster, group: Group, task: &Task) -> Option<Vec<Step>> {
    let client = cluster.without_gaps(|| {
        require_settings(cluster, Client::assumed(cluster).vault(), task)?;
        Client::of(cluster, group)
    })?;
    let (method, existing) =
        (client.vault_method(), cluster.without_gaps(|| vault_methods(cluster))?);
    let is_missing = !existing.iter().any(|name| name == method);
    is_missing
        .then(|| nomad_steps::provide_method(cluster, client, (Product::Vault, method), &existing))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::connect::testing::MeshEdits;
    use crate::rules::testing::Fixture;

    #[test]
    fn a_pending_task_without_an_event_is_an_error_at_once() {
        let waiting = Fixture::recorded("vault-login-2");
        assert!(waiting.fires(&RULE, &["vault_default", "default_identity"]).is_problem());
        waiting.clone().linting("shop").fires(&RULE, &["would never"]);
        let findings = waiting.later(3600).findings();
        assert_eq!((findings.len(), findings[0].rule), (1, RULE.id));
    }

    /// Edited: the client runs Nomad 1.9.
    #[test]
    fn an_older_client_gets_the_token_from_the_servers() {
        Fixture::recorded("vault-login-2")
            .edit_each("nomad /v1/nodes", |node| node["Version"] = "1.9.7".into())
            .silent(&RULE);
    }

    /// Edited: the running job has no identity, as after an upgrade.
    #[test]
    fn a_job_from_before_the_default_identity_only_needs_to_be_submitted_again() {
        let healthy = Fixture::recorded("vault-login-3");
        healthy.silent(&RULE);
        let old = healthy.edit_group("shop", |group| group["Tasks"][0]["Identities"] = json!([]));
        assert_eq!(old.fires(&RULE, &["submitted before"]).severity, Severity::Warning);
        old.linting("shop").silent(&RULE);
    }
}

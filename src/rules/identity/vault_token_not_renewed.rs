use super::{nomad_steps, vault_steps};
use crate::model::login::{NotRenewed, VaultRole};
use crate::model::query::Renderer;
use crate::parse::template::Backend;
use crate::rules::prelude::*;
use crate::snapshot::endpoints::vault;
use crate::snapshot::nomad::Template;

pub const RULE: Rule = Rule {
    id: "vault-token-not-renewed",
    title: "A template keeps reading from Vault with a token that Nomad does not renew",
    fault: "Nomad does not renew a batch token, or the token of a task with \
        `allow_token_expiration`, and does not log in again. But a template reads its secrets \
        again for as long as the task runs. Once the token has expired, those requests fail until \
        Nomad kills the task. To see the token's type and TTL, nclu needs VAULT_ADDR and \
        VAULT_TOKEN.",
    not_a_fault: "A task without such a template, or whose templates have `once = true`. A batch \
        job or a lifecycle task whose token has not expired yet.",
    fix: "Give the task a service token that Nomad renews, or set `once = true` in the template.",
    check: |cluster| cluster.optionally(|| for_each::of(Renderer::all(cluster), check)),
};

fn check(renderer: Renderer) -> Seen<Option<Fault>> {
    let Renderer { cluster, group, task } = renderer;
    let keeps_reading = |template: &Template| {
        let mut queries = template.scan.queries.iter();
        template.once != Some(true) && queries.any(|it| it.function.backend() == Backend::Vault)
    };
    let Some(block) = task.vault.as_ref().filter(|_| task.templates.iter().any(keeps_reading))
    else {
        return Ok(None);
    };
    let role = VaultRole::of_task(cluster, group, task).ok().flatten();
    let by_job = block.lets_token_expire().then_some(NotRenewed::AllowedByJob);
    let Some(reason) = by_job.or_else(|| role.as_ref()?.not_renewed()) else { return Ok(None) };
    let lifetime = role.as_ref().and_then(VaultRole::token_lifetime);
    let runs = if group.job.proposed { Vec::new() } else { renderer.runs() };
    // A task starts after its login, so its token is at least as old.
    let running = runs.into_iter().filter(|(_, state)| state.state == "running");
    let mut ages = running.map(|(alloc, state)| (alloc, cluster.age(state.started_at)));
    let expired = ages.find(|(_, age)| lifetime.is_some_and(|lifetime| *age > lifetime));
    let ends_soon = group.job.is_batch() || task.lifecycle.as_ref().is_some_and(|it| !it.sidecar);
    let subject = Subject::from(group).part(&task.name);
    let fault = match expired {
        None if ends_soon => return Ok(None),
        None => Fault::warning(subject, format!("the Vault token of {renderer} will expire"))
            .merge(false, "the Vault tokens of jobs {names} will expire"),
        // The role may have changed since the login.
        Some((alloc, age)) => {
            Fault::error(subject, format!("the Vault token of {renderer} has expired"))
                .merge(true, "the Vault tokens of jobs {names} have expired")
                .seen(
                    nomad::allocs(),
                    format!("{} has run for {}", alloc.short_id(), duration(age)),
                )
                .likely()
        }
    };
    let fault = fault
        .with(role.as_ref().zip(lifetime), |fault, (role, lifetime)| {
            let text = format!("a token lasts {}", duration(lifetime));
            fault.seen(vault::role(role.method, &role.name), text)
        })
        .in_job_file(group.job, format!("{}/Tasks/{}/Vault", group.path(), task.name))
        .explains([State::VaultTokenLost(group.into())])
        .permanent();
    Ok(Some(with_cause(fault, renderer, role.as_ref(), reason)))
}

fn with_cause(
    fault: Fault,
    renderer: Renderer,
    role: Option<&VaultRole>,
    reason: NotRenewed,
) -> Fault {
    let Renderer { cluster, group, task } = renderer;
    let log_in_again = |fault: Fault| fault.steps(nomad_steps::replace_all(cluster, group));
    let (source, setting, change, fault) = match (reason, role) {
        (NotRenewed::BatchByRole, Some(role @ VaultRole { method, name, .. })) => (
            vault::role(method, name).to_string(),
            format!("token_type of role \"{name}\" is batch"),
            format!("set token_type of role \"{name}\" to service"),
            log_in_again(
                fault.steps(vault_steps::set_in_role(role, json!({"token_type": "service"}))),
            ),
        ),
        (NotRenewed::BatchByMethod, Some(VaultRole { method, mount, .. })) => (
            vault::auth_methods().to_string(),
            format!("token_type of auth method \"{method}\" is {}", mount.config.token_type),
            format!("tune token_type of auth method \"{method}\" to default-service"),
            log_in_again(fault.step(Step::run(
                Risk::MayInterrupt,
                ["vault", "auth", "tune", "-token-type=default-service", "--", method],
            ))),
        ),
        _ => (
            "the job".to_owned(),
            "the task's vault block sets allow_token_expiration".to_owned(),
            "remove allow_token_expiration".to_owned(),
            fault.edit_job(
                group.job,
                &format!("{}/Tasks/{}/Vault/AllowTokenExpiration", group.path(), task.name),
                Edit::remove(),
            ),
        ),
    };
    let is_in_vault = reason != NotRenewed::AllowedByJob;
    let replace =
        if is_in_vault && !group.job.proposed { ", and replace the allocations" } else { "" };
    fault
        .seen(source, &setting)
        .cause(format!(
            "{setting}, so Nomad does not renew the token. A template keeps reading from Vault, \
             and Nomad kills the task when those requests keep failing"
        ))
        .fix(Risk::Safe, format!("{change}{replace}. Or set once = true in the template"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::Fixture;

    /// Both jobs have batch tokens of 20 s. The template of "mail" renders only once.
    fn batch_tokens() -> Fixture {
        Fixture::recorded("vault-tokens-8")
    }

    /// Edited: the token types of the auth method and the role change.
    fn with_types(of_method: &str, of_role: &str) -> Fixture {
        batch_tokens()
            .edit("vault /v1/sys/auth", |methods| {
                methods["data"]["jwt-nomad/"]["config"]["token_type"] = of_method.into()
            })
            .edit("vault /v1/auth/jwt-nomad/role/brief", |role| {
                role["data"]["token_type"] = of_role.into()
            })
    }

    #[test]
    fn a_batch_token_is_a_warning_and_then_an_error() {
        let fault =
            batch_tokens().fires(&RULE, &["\"cart\" will expire", "role \"brief\"", "20 s"]);
        assert_eq!(fault.severity, Severity::Warning);
        let fault = batch_tokens().later(20).fires(&RULE, &["has expired"]);
        assert_eq!(fault.severity, Severity::Error);
    }

    #[test]
    fn the_auth_method_can_decide_the_type() {
        with_types("default-batch", "default").fires(&RULE, &["tune token_type"]);
        with_types("default-batch", "service").silent(&RULE);
        with_types("service", "batch").silent(&RULE);
    }

    /// Edited: the job allows the expiry.
    #[test]
    fn a_job_file_alone_shows_allow_token_expiration() {
        with_types("service", "service")
            .edit_group("cart", |it| it["Tasks"][0]["Vault"]["AllowTokenExpiration"] = json!(true))
            .linting_template("cart", r#"{{ secret "kv/shop/db" }}"#)
            .fires(&RULE, &["remove allow_token_expiration"]);
    }

    /// Edited: the task runs before the main tasks.
    #[test]
    fn a_short_task_is_fine_until_its_token_has_expired() {
        let prestart = batch_tokens()
            .edit_group("cart", |it| it["Tasks"][0]["Lifecycle"] = json!({"Hook": "prestart"}));
        prestart.silent(&RULE);
        prestart.later(20).fires(&RULE, &["has expired"]);
    }
}

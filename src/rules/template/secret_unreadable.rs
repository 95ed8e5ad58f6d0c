use super::pointing::{at_call, at_query, each_task, stalled};
use super::secret_causes::{denied, no_engine};
use crate::model::login::{Client, Login};
use crate::model::query::{Call, Renderer};
use crate::model::vault::SecretRequest;
use crate::parse::error::ErrorKind;
use crate::parse::template::Backend;
use crate::rules::prelude::*;
use crate::snapshot::endpoints::vault;
use crate::snapshot::{Failure, FailureKind};

pub const RULE: Rule = Rule {
    id: "template-secret-unreadable",
    title: "A template cannot read its Vault secret",
    fault: "A task without a `vault` block has no Vault token, so `secret` fails until Nomad kills \
        the task. With a `vault` block, the event is the same whether a policy denies the path or \
        the secret does not exist. With VAULT_ADDR and VAULT_TOKEN, nclu compares the path with \
        Vault's secrets engines and with the policies of the task's role. On KV version 2, a \
        template adds `data/` to its path, but a policy must have `data/` written out. nclu never \
        asks Vault for a secret.",
    not_a_fault: "A task that waited and then started. This includes a task that reaches Vault \
        through a proxy that adds a token, or that gets a policy from an entity or a group.",
    fix: "Add a `vault` block, or correct the path or the policy that the finding names.",
    check: |cluster| each_task(cluster, check),
};

fn check(renderer: Renderer) -> Seen<Vec<Fault>> {
    let calls = renderer.calls(|function| function.backend() == Backend::Vault);
    if renderer.is_standalone() && !calls.is_empty() {
        let failure = Failure::new(FailureKind::Other, "nclu never asks Vault for a secret");
        return Err(renderer.cluster.mark_not_checked("a template's secrets", failure));
    }
    let waiting = calls.iter().filter(|call| call.stall.is_some());
    if renderer.task.vault.is_none()
        && !renderer.is_standalone()
        && let Some(fault) = without_vault_block(renderer, waiting.clone().next())
    {
        return Ok(vec![fault]);
    }
    let predicted = calls.iter().filter(|call| renderer.group.job.proposed && call.is_needed());
    Ok(waiting.map(unreadable).chain(predicted.filter_map(predict)).collect())
}

fn without_vault_block(renderer: Renderer, waiting: Option<&Call>) -> Option<Fault> {
    let summary = format!("{renderer} reads from Vault without a vault block");
    let fault = match waiting {
        Some(call) => at_call(Severity::Error, call, summary),
        None => renderer
            .sites()
            .find_map(|site| {
                let mut queries = site.scan.queries.iter();
                let query =
                    queries.find(|q| q.function.backend() == Backend::Vault && !q.conditional)?;
                (!renderer.has_rendered())
                    .then(|| at_query(Severity::Warning, site, query, summary.clone()))
            })?
            .with(renderer.stalls().into_iter().next(), stalled(renderer)),
    };
    Some(
        fault
            .cause(
                "a task gets a Vault token only from a vault block. Vault refuses requests without \
                 a token",
            )
            .fix(
                Risk::Safe,
                "add a vault {} block to the task, with a role that may read the secret",
            ),
    )
}

/// What Vault's settings show about a request.
enum Verdict {
    Denied(Box<Fault>),
    Allowed(SecretRequest),
    Unknown,
}

fn judge(call: &Call, fault: &Fault) -> Verdict {
    let Renderer { cluster, group, task } = call.renderer();
    let verdict = || -> Seen<Verdict> {
        let Some(login) = Login::task_to_vault(cluster, group, task)? else {
            return Ok(Verdict::Unknown);
        };
        let Ok(role) = login.vault_role(cluster, Client::of(cluster, group)?, None)? else {
            return Ok(Verdict::Unknown);
        };
        let request = match SecretRequest::of(cluster, call.query.function, &call.target.name)? {
            Ok(request) => request,
            Err(engines) => {
                return Ok(Verdict::Denied(no_engine(fault.clone(), call, &engines).into()));
            }
        };
        Ok(match role.allows(cluster, &request)? {
            Ok(()) => Verdict::Allowed(request),
            Err(Some(why)) => Verdict::Denied(denied(fault.clone(), &role, &request, why).into()),
            Err(None) => Verdict::Unknown,
        })
    };
    cluster.optionally(verdict).unwrap_or(Verdict::Unknown)
}

/// Only likely, because an entity or a group can give the token further policies.
fn predict(call: &Call) -> Option<Fault> {
    let (renderer, path) = (call.renderer(), &call.target.name);
    let summary = format!("{renderer} would not be able to read Vault secret \"{path}\"");
    match judge(call, &at_call(Severity::Warning, call, summary).likely()) {
        Verdict::Denied(fault) => Some(*fault),
        _ => None,
    }
}

fn unreadable(call: &Call) -> Fault {
    let (renderer, path) = (call.renderer(), &call.target.name);
    let summary = format!("{renderer} cannot read Vault secret \"{path}\"");
    let fault = at_call(Severity::Error, call, summary)
        .caused_by([State::VaultUnusable(renderer.group.into())]);
    let says = |error| call.stall.is_some_and(|stall| stall.event.message.is(error));
    let is_refused = call.stall.is_some_and(|stall| stall.is_refusal());
    let fault = match judge(call, &fault) {
        Verdict::Denied(fault) => return fault.permanent(),
        Verdict::Allowed(request) if request.kv_version.is_some() && !is_refused => {
            let fault = absent(fault, &request);
            if says(ErrorKind::NoSuchSecret) { fault } else { fault.likely() }
        }
        Verdict::Allowed(request) if request.kv_version.is_some() => fault
            .cause(format!(
                "the role's policies allow {}, so the task's token was revoked or has expired",
                request.path
            ))
            .fix(
                Risk::RestartsTasks,
                "replace the allocation. If the error returns, give the role a token_period, and \
                 remove its token_num_uses and token_explicit_max_ttl",
            )
            .likely(),
        _ if says(ErrorKind::NoSuchSecret) => fault
            .cause("Vault has no secret at this path")
            .fix(Risk::RestartsTasks, "write the secret, or correct the path in the template"),
        _ if is_refused => {
            fault.cause("the policies of the task's Vault token deny this path").fix(
                Risk::Safe,
                "allow the path in a policy of the task's role. On KV version 2, a policy's path \
                 needs data/ after the mount",
            )
        }
        _ => fault.likely().cause_not_found("the template waits for the secret", [""; 0]).fix(
            Risk::Safe,
            "read Vault's answer in the log of the Nomad client. With VAULT_ADDR and VAULT_TOKEN, \
             nclu compares the path with the task's policies",
        ),
    };
    fault.note_while(call.has_just_stalled())
}

fn absent(fault: Fault, request: &SecretRequest) -> Fault {
    let (path, mount) = (&request.path, &request.mount);
    match request.without_data().filter(|_| request.kv_version == Some(1)) {
        Some(short) => fault
            .cause(format!("{mount} is KV version 1, on which data/ is part of the secret's name"))
            .seen(vault::mounts(), format!("{mount} has version 1"))
            .fix(Risk::RestartsTasks, format!("change the path in the template to \"{short}\"")),
        None => fault
            .cause(format!("the task's policies allow {path}, so Vault has no secret at this path"))
            .likely()
            .fix_steps(
                Risk::RestartsTasks,
                [
                    "if you have just changed a policy, wait for the template's next attempt",
                    "see whether the secret exists. If it does not, write the secret, or correct \
                     the path in the template",
                ],
            ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::Fixture;
    use crate::snapshot::Outcome;

    const SECRET: &str = r#"{{ secret "kv/app/db" }}"#;

    #[test]
    fn a_secret_needs_a_vault_block_unless_the_task_has_started_without() {
        Fixture::recorded("template-failing-3").fires(&RULE, &["without a vault block"]);
        let healthy = Fixture::recorded("template-blocked-4");
        healthy.clone().proposing_template(SECRET).fires(&RULE, &["without a vault block"]);
        healthy.with_template("billing", SECRET).silent(&RULE);
    }

    /// Edited, with the event's text from consul-template's source.
    #[test]
    fn with_a_vault_block_only_the_event_shows_the_fault() {
        let waiting = Fixture::recorded("template-failing-3")
            .edit_group("app", |group| group["Tasks"][0]["Vault"] = json!({}));
        assert!(!waiting.fires(&RULE, &[]).is_problem());
        assert!(waiting.clone().later(60).fires(&RULE, &["not found"]).is_problem());
        waiting
            .with_event(
                "app",
                "Template failed: vault.read(kv/app/db): no secret exists at kv/app/db",
            )
            .fires(&RULE, &["Vault has no secret"]);
    }

    /// Edited: the policy of the task that waits for kv/shop/db has this rule.
    fn with_rule(pattern: &str, capability: &str) -> Fixture {
        let text = format!("path {pattern:?} {{ capabilities = [{capability:?}] }}");
        Fixture::recorded("vault-secrets-3")
            .answer(vault::policy("nomad-workloads"), json!({"data": {"policy": text}}))
    }

    #[test]
    fn a_policy_without_data_is_a_problem_at_once() {
        let fault = Fixture::recorded("vault-secrets-3").fires(&RULE, &["\"kv/data/shop/*\""]);
        assert!(fault.is_problem() && fault.is_permanent);
    }

    #[test]
    fn each_denial_names_its_rule() {
        let waiting = Fixture::recorded("vault-secrets-3");
        let accessor = waiting.ask(|cluster| {
            cluster.get(vault::auth_methods()).unwrap().data["jwt-nomad/"].accessor.clone()
        });
        let templated = |accessor: &str, key: &str| {
            format!("kv/data/{{{{identity.entity.aliases.{accessor}.metadata.{key}}}}}/*")
        };
        with_rule("kv/data/cart/*", "read").fires(&RULE, &["has a rule for kv/data/shop/db"]);
        with_rule("kv/data/+/db", "list").fires(&RULE, &["does not allow read"]);
        with_rule(&templated("auth_jwt_0ld", "nomad_job_id"), "read").fires(&RULE, &[&accessor]);
        with_rule(&templated(&accessor, "nomad_task"), "read").fires(&RULE, &["claim_mappings"]);
        with_rule(&templated(&accessor, "nomad_job_id"), "read").fires(&RULE, &["has no secret"]);
        with_rule("kv/data/{{identity.entity.name}}/*", "read").fires(&RULE, &["not found"]);
        waiting
            .outcome(vault::policy("nomad-workloads"), Outcome::Absent)
            .fires(&RULE, &["does not exist"]);
    }

    /// Edited: Vault answers the task with 403.
    #[test]
    fn a_denial_that_the_policies_do_not_explain_is_a_dead_token() {
        let event = "Template failed: vault.read(kv/shop/db): Code: 403. permission denied";
        with_rule("kv/*", "read").with_event("shop", event).fires(&RULE, &["revoked"]);
    }

    #[test]
    fn a_job_file_is_compared_with_the_engines_and_the_policies() {
        let draft =
            |text: &str| Fixture::recorded("vault-secrets-1").linting_template("shop", text);
        draft(r#"{{ secret "/kv/data/shop/db?version=2" }}{{ secret "old/x" }}"#).silent(&RULE);
        draft(r#"{{ secret "kv/cart/db" }}"#).fires(&RULE, &["kv/data/cart/db"]);
        draft(r#"{{ secrets "kv/shop" }}"#).fires(&RULE, &["kv/metadata/shop/", "\"list\""]);
        draft(r#"{{ secret "kw/shop/db" }}"#).fires(&RULE, &["no secrets engine at kw/"]);
    }
}

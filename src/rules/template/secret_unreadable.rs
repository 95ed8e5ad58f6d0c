use super::pointing::{at_call, at_query, each_task, retry, stalled};
use super::secret_causes::{
    data_on_version_1, denied, no_engine, refused_although_allowed, waiting_although_allowed,
};
use crate::model::login::{Client, Login};
use crate::model::query::{Call, Renderer};
use crate::model::vault::{SecretRequest, has_token};
use crate::parse::error::ErrorKind;
use crate::parse::template::Backend;
use crate::rules::prelude::*;
use crate::snapshot::{Failure, FailureKind};

pub const RULE: Rule = Rule {
    id: "template-secret-unreadable",
    title: "A template cannot read its Vault secret",
    fault: "A task without a `vault` block has no Vault token, so `secret` fails until Nomad kills \
        the task. With a `vault` block, the event is the same whether a policy denies the path or \
        the secret does not exist. With VAULT_ADDR and VAULT_TOKEN, nclu compares the path with \
        Vault's secrets engines and with the policies of the task's role. On KV version 2, a \
        template adds `data/` to its path, but a policy must have `data/` written out. A task that \
        runs, but whose policies no longer allow the path, is a warning: it fails when the \
        template reads the secret again. nclu never asks Vault for a secret.",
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
    let runs = || renderer.runs().iter().any(|(_, state)| state.state == "running");
    let predicts = renderer.group.job.proposed || (has_token(renderer.cluster) && runs());
    let predicted = calls.iter().filter(|it| predicts && it.stall.is_none() && it.is_needed());
    let faults = waiting.map(unreadable).chain(predicted.filter_map(predict));
    // A new allocation gets a new token, and may run on another node.
    let blocks_any_start = |fault: &Fault| {
        fault.ruled_out.is_none()
            && !fault.caused_by.contains(&State::VaultTokenLost(renderer.group.into()))
    };
    let with_state = |fault: Fault| {
        let state = blocks_any_start(&fault).then(|| State::cannot_start(renderer.group));
        fault.explains(state)
    };
    Ok(faults.map(with_state).collect())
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
    let task = format!("{}/Tasks/{}", renderer.group.path(), renderer.task.name);
    Some(
        fault
            .cause(
                "a task gets a Vault token only from a vault block. Vault refuses requests without \
                 a token",
            )
            .fix(Risk::Safe, "add a vault block to the task, with a role that may read the secret")
            .edit_job(renderer.group.job, &task, Edit::add(json!({"vault": {}}))),
    )
}

/// What Vault's settings show about a request.
enum Verdict {
    NoEngine(Vec<String>),
    Denied {
        fault: Box<Fault>,
        /// False if an entity or a group may give the token further policies.
        is_certain: bool,
    },
    Allowed(SecretRequest),
    Unknown,
}

/// For a task that runs, this connects to a node and reads entities only to confirm a denial.
fn judge(call: &Call, fault: &Fault) -> Seen<Verdict> {
    let Renderer { cluster, group, task } = call.renderer();
    let Some(login) = Login::task_to_vault(cluster, group, task)? else {
        return Ok(Verdict::Unknown);
    };
    let Some(usual) = login.usual_vault_role(cluster)? else { return Ok(Verdict::Unknown) };
    let request = match SecretRequest::of(cluster, call.query.function, &call.target.name)? {
        Ok(request) => request,
        Err(engines) => return Ok(Verdict::NoEngine(engines)),
    };
    if call.stall.is_none() && usual.allows(cluster, &request, &[])?.is_ok() {
        return Ok(Verdict::Allowed(request));
    }
    let Ok(role) = login.vault_role(cluster, Client::of(cluster, group)?, None)? else {
        return Ok(Verdict::Unknown);
    };
    if role.allows(cluster, &request, &[])?.is_ok() {
        return Ok(Verdict::Allowed(request));
    }
    let further = match role.entity_policies(cluster) {
        // A task that runs has read the secret, perhaps through a policy that nclu cannot see.
        Err(gap) if is_running(call) => return Err(gap),
        Ok(None) if is_running(call) => {
            let why = "nclu cannot tell which Vault entity and groups a task's login gets";
            let failure = Failure::new(FailureKind::Other, why);
            return Err(cluster.mark_not_checked("a running task's access to a secret", failure));
        }
        further => further.ok().flatten(),
    };
    Ok(match role.allows(cluster, &request, further.as_deref().unwrap_or_default())? {
        Ok(()) => Verdict::Allowed(request),
        Err(Some(why)) => Verdict::Denied {
            fault: denied(fault.clone(), call, &role, &request, why).steps(retry(call)).into(),
            is_certain: further.is_some(),
        },
        Err(None) => Verdict::Unknown,
    })
}

fn is_running(call: &Call) -> bool {
    call.stall.is_none() && !call.renderer().group.job.proposed
}

/// For a job file, and for a task that got its secret under earlier policies.
fn predict(call: &Call) -> Option<Fault> {
    let (renderer, path) = (call.renderer(), &call.target.name);
    let summary = match is_running(call) {
        true => format!("{renderer} is running, but has lost access to Vault secret \"{path}\""),
        false => format!("{renderer} would not be able to read Vault secret \"{path}\""),
    };
    let fault = at_call(Severity::Warning, call, summary);
    match renderer.cluster.optionally(|| judge(call, &fault)).ok()? {
        // A path that has worked may start with a namespace, whose engines nclu does not see.
        Verdict::NoEngine(engines) if !is_running(call) => {
            Some(no_engine(fault.likely(), call, &engines))
        }
        Verdict::Denied { fault, is_certain: true } => Some(fault.permanent()),
        Verdict::Denied { fault, .. } => Some(fault.likely()),
        _ => None,
    }
}

fn unreadable(call: &Call) -> Fault {
    let (renderer, path) = (call.renderer(), &call.target.name);
    let summary = format!("{renderer} cannot read Vault secret \"{path}\"");
    let fault = at_call(Severity::Error, call, summary)
        .caused_by([State::VaultUnusable(renderer.group.into())]);
    let is_absent = call.stall.is_some_and(|it| it.event.message.is(ErrorKind::NoSuchSecret));
    let is_refused = call.stall.is_some_and(|stall| stall.is_refusal());
    let verdict = renderer.cluster.optionally(|| judge(call, &fault));
    let fault = match verdict.unwrap_or(Verdict::Unknown) {
        Verdict::NoEngine(engines) => return no_engine(fault, call, &engines).permanent(),
        Verdict::Denied { fault, .. } => return fault.permanent(),
        Verdict::Allowed(request) if request.kv_version.is_some() && is_refused => {
            refused_although_allowed(fault, &request)
                .steps(retry(call))
                .caused_by([State::VaultTokenLost(renderer.group.into())])
        }
        Verdict::Allowed(request)
            if request.kv_version == Some(1) && request.without_data().is_some() =>
        {
            let fault = data_on_version_1(fault, call, &request);
            if is_absent { fault } else { fault.likely() }
        }
        _ if is_absent => fault
            .cause("Vault has no secret at this path")
            .fix(Risk::Safe, "write the secret, or correct the path in the template")
            .steps(retry(call)),
        Verdict::Allowed(request) if request.kv_version.is_some() => {
            waiting_although_allowed(fault, &request)
        }
        _ if is_refused => fault
            .cause("the policies of the task's Vault token deny this path")
            .fix(
                Risk::Safe,
                "allow the path in a policy of the task's role. On KV version 2, a policy's path \
                 needs data/ after the mount",
            )
            .steps(retry(call))
            .caused_by([State::VaultTokenLost(renderer.group.into())]),
        _ => fault
            .likely()
            .cause_not_found(
                "the template waits for the secret",
                ["a missing vault block", "a refused login"],
            )
            .fix(
                Risk::Safe,
                "read Vault's answer in the log of the Nomad client. With VAULT_ADDR and \
                     VAULT_TOKEN, nclu compares the path with the task's policies",
            ),
    };
    let unexplained = call.stall.filter(|_| fault.ruled_out.is_some());
    fault
        .with(unexplained, |fault, stall| {
            fault.look(["nomad", "monitor", "-log-level=WARN", "-node-id", &stall.alloc.node_id])
        })
        .note_while(call.has_just_stalled())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::finding::Confidence;
    use crate::rules::testing::Fixture;
    use crate::snapshot::Outcome;
    use crate::snapshot::endpoints::vault;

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
        with_rule(&templated(&accessor, "nomad_job_id"), "read").fires(&RULE, &["not found"]);
        with_rule("kv/data/{{identity.entity.name}}/*", "read").fires(&RULE, &["not found"]);
        waiting
            .outcome(vault::policy("nomad-workloads"), Outcome::Absent)
            .fires(&RULE, &["does not exist"]);
    }

    /// Edited: Vault answers the task with 403.
    #[test]
    fn a_denial_that_the_policies_do_not_explain_may_be_a_dead_token() {
        let event = "Template failed: vault.read(kv/shop/db): Code: 403. permission denied";
        with_rule("kv/*", "read").with_event("shop", event).fires(&RULE, &["revoked"]);
    }

    #[test]
    fn a_policy_that_was_just_fixed_is_not_taken_for_a_missing_secret() {
        let fault = with_rule("kv/*", "read").fires(&RULE, &["just changed a policy"]);
        assert!(fault.ruled_out.is_some_and(|checked| !checked.is_empty()));
    }

    /// Edited: the group that allows the secret loses its policy.
    #[test]
    fn a_running_task_needs_a_policy_from_its_role_or_its_entity() {
        let by_group = Fixture::recorded("vault-policies-2");
        by_group.silent(&RULE);
        let lost = by_group
            .edit("vault /v1/identity/group/", |group| group["data"]["policies"] = json!([]));
        let fault = lost.fires(&RULE, &["is running", "has a rule for kv/data/shop/db"]);
        assert_eq!((fault.severity, fault.confidence), (Severity::Warning, Confidence::Proven));
        lost.deny(vault::entity_aliases()).not_checked(&RULE);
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

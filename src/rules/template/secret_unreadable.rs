use super::pointing::{at_call, at_query, each_task, stalled};
use crate::model::query::{Call, Renderer};
use crate::parse::error::ErrorKind;
use crate::parse::template::{Backend, Function};
use crate::rules::prelude::*;
use crate::snapshot::{Failure, FailureKind};

pub const RULE: Rule = Rule {
    id: "template-secret-unreadable",
    title: "A template cannot read its Vault secret",
    fault: "A task without a `vault` block has no Vault token, so `secret` fails until Nomad kills \
        the task. With a `vault` block, there are three possible causes: the path has no `data/` \
        on a KV version 2 mount, the policy denies the path, or the secret does not exist. nclu \
        does not query Vault, so it cannot tell which cause applies.",
    not_a_fault: "A task that waited and then started. This includes a task that reaches Vault \
        through a proxy that adds a token.",
    fix: "Add a `vault` block. If the task has a `vault` block, test the path with `vault read`, \
        and correct the path or the policy.",
    check: |cluster| each_task(cluster, check),
};

fn check(renderer: Renderer) -> Seen<Vec<Fault>> {
    let calls = renderer.calls(|function| function.backend() == Backend::Vault);
    if renderer.is_standalone() && !calls.is_empty() {
        let failure = Failure::new(FailureKind::Other, "nclu does not query Vault");
        return Err(renderer.cluster.mark_not_checked("a template's secrets", failure));
    }
    let waiting = calls.iter().filter(|call| call.stall.is_some());
    if renderer.task.vault.is_none()
        && !renderer.is_standalone()
        && let Some(fault) = without_vault_block(renderer, waiting.clone().next())
    {
        return Ok(vec![fault]);
    }
    Ok(waiting.map(unreadable).collect())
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

fn unreadable(call: &Call) -> Fault {
    let path = &call.target.name;
    let summary = format!("{} cannot read Vault secret \"{path}\"", call.renderer());
    let fault = at_call(Severity::Error, call, summary).note_while(call.has_just_stalled());
    let says = |error| call.stall.is_some_and(|stall| stall.event.message.is(error));
    let fault = match () {
        _ if says(ErrorKind::NoSuchSecret) => fault.cause("Vault has no secret at this path"),
        _ if call.stall.is_some_and(|stall| stall.is_refusal()) => {
            fault.cause("the task's Vault policy denies this path")
        }
        _ => fault.likely().cause(
            "the secret does not exist, the task's Vault policy denies the path, or Vault is \
             unreachable",
        ),
    };
    let lacks_data = call.query.function == Function::Secret && !path.contains("/data/");
    let hint = match path.split_once('/').filter(|_| lacks_data) {
        Some((mount, rest)) => format!(". On KV version 2, the path is {mount}/data/{rest}"),
        None => String::new(),
    };
    fault
        .fix(
            Risk::Safe,
            format!(
                "check that the path exists in Vault, and that the task's policy allows it{hint}"
            ),
        )
        .command(["vault", "token", "capabilities", path])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::Fixture;

    const SECRET: &str = r#"{{ secret "kv/app/db" }}"#;

    #[test]
    fn a_secret_needs_a_vault_block_unless_the_task_has_started_without() {
        Fixture::recorded("template-failing-3").fires(&RULE, &["without a vault block"]);
        let healthy = Fixture::recorded("template-blocked-4");
        healthy.clone().proposing_template(SECRET).fires(&RULE, &["without a vault block"]);
        healthy.with_template("billing", SECRET).silent(&RULE);
    }

    /// Edited, with the event's text from consul-template's source: no Vault was run.
    #[test]
    fn with_a_vault_block_only_the_event_shows_the_fault() {
        let waiting = Fixture::recorded("template-failing-3")
            .edit_group("app", |group| group["Tasks"][0]["Vault"] = json!({}));
        assert!(!waiting.fires(&RULE, &[]).is_problem());
        assert!(waiting.clone().later(60).fires(&RULE, &["kv/data/app/db"]).is_problem());
        waiting
            .with_event(
                "app",
                "Template failed: vault.read(kv/app/db): no secret exists at kv/app/db",
            )
            .fires(&RULE, &["Vault has no secret"]);
    }
}

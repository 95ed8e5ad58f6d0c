use super::pointing::{each_task, stalled, subject};
use crate::model::query::{Call, Renderer};
use crate::parse::template::{Backend, Function};
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "template-blocked",
    title: "A task waits for a template that does not render",
    fault: "A task starts only when all of its templates have rendered. While a request to Consul \
        or Nomad gets no answer, the task stays pending with a `Missing:` event. If nclu finds the \
        cause, this finding is listed as its effect.",
    not_a_fault: "The first seconds of a task, in which Nomad reports every request as missing. \
        Old events of a task that has since started or been stopped.",
    fix: "Read the Nomad client's log, which has the error of each failed request.",
    check: |cluster| each_task(cluster, check),
};

fn check(renderer: Renderer) -> Seen<Option<Fault>> {
    let is_waiting = |call: &Call| call.stall.is_some_and(|stall| !stall.is_fatal());
    let calls = renderer.calls(|function| function.backend() != Backend::Vault);
    let Some(call) = calls.into_iter().find(is_waiting) else { return Ok(None) };
    let Some(stall) = call.stall.filter(|_| !call.has_just_stalled()) else { return Ok(None) };
    let summary = format!("{renderer} cannot start: its template does not render");
    let fault = Fault::error(subject(renderer), summary)
        .cause_not_found(format!("{} gets no answer", call.query), ruled_out(&call))
        .fix(Risk::Safe, "read the Nomad client's log for the error of the request")
        .look(["nomad", "monitor", "-log-level=WARN", "-node-id", &stall.alloc.node_id])
        .caused_by([State::TemplateBlocked(renderer.group.into())]);
    let fault = match call.query.function.backend() {
        Backend::Consul => fault.caused_by([
            State::ConsulUnusable(stall.alloc.node_id.clone()),
            State::NoLeader(Product::Consul),
        ]),
        _ => fault,
    };
    let mut fault = stalled(renderer)(fault, stall);
    // One task's wait is not the cause of the wait of another task in its group.
    fault.explains.retain(|state| !matches!(state, State::TemplateBlocked(_)));
    Ok(Some(fault))
}

fn ruled_out(call: &Call) -> Vec<&'static str> {
    let (cluster, name) = (call.renderer().cluster, &call.target.name);
    let consul = (call.query.function.backend() == Backend::Consul).then(|| call.consul().ok()?);
    let consul = consul.flatten();
    let has_key = call.query.function == Function::Key
        && consul.is_some_and(|consul| consul.has_key(name).unwrap_or(false));
    let has_variable = call.query.function == Function::NomadVar
        && call.namespace().and_then(|it| cluster.has_variable(name, &it)).unwrap_or(false);
    let checked = [
        // Only a template that has parsed makes requests.
        ("a template that does not parse", true),
        ("a missing key", has_key),
        ("a missing variable", has_variable),
        ("Consul's ACLs", consul.is_some_and(|consul| !consul.has_acls())),
    ];
    checked.into_iter().filter_map(|(cause, is_absent)| is_absent.then_some(cause)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::Fixture;

    fn waiting() -> Fixture {
        Fixture::recorded("template-blocked-1").later(60)
    }

    /// Edited: the key exists, and the task still waits.
    #[test]
    fn a_wait_without_a_known_cause_says_what_was_ruled_out() {
        let fault = waiting()
            .answer(consul::keys(""), json!(["billing/database-url"]))
            .fires(&RULE, &["billing/database-url", "nomad monitor"]);
        assert_eq!(fault.ruled_out.unwrap()[1..], ["a missing key", "Consul's ACLs"]);
    }

    #[test]
    fn a_wait_with_a_known_cause_is_its_effect() {
        let findings = waiting().findings();
        let cause = findings.iter().find(|it| it.rule == "template-key-missing").unwrap();
        assert!(cause.effects.iter().any(|effect| effect.rule == RULE.id));
    }

    #[test]
    fn a_task_that_has_just_begun_to_wait_or_has_started_is_fine() {
        waiting().later(-90).silent(&RULE);
        Fixture::recorded("template-blocked-4").later(60).silent(&RULE);
    }
}

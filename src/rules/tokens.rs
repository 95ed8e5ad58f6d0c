//! What the rules may conclude from the operator's Nomad token.

use serde_json::json;

use crate::rules::testing::Fixture;
use crate::snapshot::Outcome;
use crate::snapshot::endpoints::nomad;

/// Edited: nclu runs in a task, with the task's identity and one attached policy.
fn as_workload(rules: &str) -> Fixture {
    Fixture::recorded("workloads-1")
        .outcome(nomad::token(), Outcome::Absent)
        .answer(nomad::own_policies(), json!([{"Name": "attached"}]))
        .answer(nomad::policy("attached"), json!({"Rules": rules}))
}

#[test]
fn a_variable_that_a_workload_identity_cannot_list_is_not_missing() {
    let exists = |fixture: Fixture| fixture.ask(|it| it.has_variable("other", "default").ok());
    assert_eq!(exists(as_workload("")), None);
    let acls_off = as_workload("").outcome(nomad::own_policies(), Outcome::Absent);
    assert_eq!(exists(acls_off), Some(false));
}

#[test]
fn only_a_token_for_some_namespaces_is_limited_to_one() {
    let is_limited = |pattern: &str| {
        as_workload(&format!(r#"namespace "{pattern}" {{ policy = "read" }}"#))
            .ask(|cluster| cluster.is_limited_to("shop"))
    };
    assert_eq!(["shop", "*", "other"].map(is_limited), [true, false, false]);
}

use serde_json::json;

use super::*;
use crate::finding::Confidence;
use crate::rules::testing::Fixture;

const INSTANCES: &str = "consul /v1/health/service/orders-api";

/// Job "shop" has a passing "orders-api" tagged "stable", and job "front" lists it.
fn healthy() -> Fixture {
    Fixture::recorded("template-query-mismatch-3").later(60)
}

fn range(query: &str) -> String {
    ["{{ range ", query, " }}{{ .Address }}{{ end }}"].concat()
}

#[test]
fn names_the_step_that_drops_the_instances() {
    for (fixture, mentions) in [
        ("template-query-mismatch-1", ["0 registered", "query to \"orders-api\""]),
        ("template-query-mismatch-2", ["0 tagged \"canary\"", "tags: \"stable\""]),
        ("template-wrong-provider-1", ["0 registered", "nomadService"]),
        ("template-empty-range-1", ["0 passing", "orders-ready"]),
    ] {
        assert_eq!(Fixture::recorded(fixture).fires(&RULE, &mentions).severity, Severity::Error);
    }
    healthy().silent(&RULE);
}

#[test]
fn computed_optional_and_outside_names_are_fine() {
    Fixture::recorded("healthy-but-odd-consul-1").silent(&RULE);
}

#[test]
fn a_dns_name_is_read_as_a_tag() {
    let dns = healthy().with_template("front", &range(r#"service "orders-api.service.consul""#));
    let location = dns.fires(&RULE, &["tagged \"orders-api.service\""]).job_location.unwrap();
    assert_eq!(location.replacement.as_deref(), Some("orders-api"));
}

#[test]
fn warnings_count_unless_the_filter_takes_them() {
    let warning = json!([{
        "CheckID": "c", "Name": "slow", "Status": "warning",
        "ServiceID": "s", "ServiceName": "orders-api",
    }]);
    let warned = healthy()
        .edit_each(INSTANCES, |instance| instance["Checks"] = warning.clone())
        .answer(consul::warning_checks(""), warning.clone());
    let asking = |query| warned.clone().with_template("front", &range(query));
    asking(r#"service "orders-api""#).fires(&RULE, &["orders-api|passing,warning"]);
    asking(r#"service "orders-api" "passing,warning""#).silent(&RULE);
}

#[test]
fn a_service_with_no_failing_check_needs_no_request_of_its_own() {
    let untagged = healthy().with_template("front", &range(r#"service "orders-api""#));
    untagged.deny(consul::instances("orders-api", "")).silent(&RULE);
}

#[test]
fn a_failing_node_check_drops_the_nodes_instances() {
    let dead =
        json!([{"CheckID": "serfHealth", "Name": "Serf", "Node": "node-1", "Status": "critical"}]);
    let services = json!({"id": {"Service": "orders-api"}});
    healthy()
        .with_template("front", &range(r#"service "orders-api""#))
        .edit_each(INSTANCES, |instance| instance["Checks"] = dead.clone())
        .answer(consul::critical_checks(""), dead.clone())
        .answer(
            consul::node("node-1", ""),
            json!({"Node": {"Node": "node-1"}, "Services": services}),
        )
        .fires(&RULE, &["\"Serf\" is critical on node-1"]);
}

#[test]
fn a_result_that_is_meant_to_be_empty_is_no_fault() {
    let green = range(r#"service "green.orders-api""#);
    let blue_and_green = range(r#"service "stable.orders-api""#) + &green;
    for text in [blue_and_green, range(r#"service "orders-api|critical""#)] {
        healthy().with_template("front", &text).silent(&RULE);
    }
    let asking = healthy().with_template("front", &green);
    asking.fires(&RULE, &["green"]);
    asking.edit_group("shop", |g| g["Services"][0]["CanaryTags"] = json!(["green"])).silent(&RULE);
}

#[test]
fn a_query_in_a_branch_or_for_a_fresh_service_is_a_note() {
    let branch = ["{{ if env \"X\" }}", &range(r#"service "x.orders-api""#), "{{ end }}"].concat();
    assert_eq!(
        healthy().with_template("front", &branch).fires(&RULE, &[]).severity,
        Severity::Note
    );
    let fresh = Fixture::recorded("template-empty-range-1").later(-25);
    assert_eq!(fresh.fires(&RULE, &[]).severity, Severity::Note);
}

#[test]
fn connect_needs_a_sidecar() {
    let meshless = healthy().answer(consul::mesh_instances("orders-api", ""), json!([]));
    let asking = meshless.with_template("front", &range(r#"connect "orders-api""#));
    asking.fires(&RULE, &["1 registered", "0 in the mesh"]);
}

#[test]
fn nomad_service_stays_in_its_namespace() {
    Fixture::recorded("template-wrong-provider-2")
        .answer(nomad::service("orders-api", "default"), json!([]))
        .edit_each("nomad /v1/services", |list| list["Namespace"] = "sales".into())
        .edit("nomad /v1/job/shop?", |job| job["Namespace"] = "sales".into())
        .fires(&RULE, &["in namespace sales"]);
}

#[test]
fn a_file_without_the_instance_points_at_the_token() {
    let hidden = Fixture::recorded("template-acl-filtered-1");
    assert_eq!(hidden.fires(&RULE, &["node:read", "client's"]).confidence, Confidence::Likely);
    Fixture::recorded("template-acl-filtered-2").silent(&RULE);
}

#[test]
fn the_new_rules_override_no_rule_that_gives_write_access() {
    let fix = Fixture::recorded("template-acl-filtered-1").fires(&RULE, &[]).fix;
    let added = fix.steps.iter().find_map(|step| step.edit.as_ref()).unwrap();
    let rules = crate::parse::policy::rules(&added.text).unwrap();
    assert!(rules.len() == 2 && rules.iter().all(|it| it.pattern.is_empty()), "{rules:?}");
}

#[test]
fn an_error_in_place_of_the_file_is_not_an_empty_range() {
    let hidden = Fixture::recorded("template-acl-filtered-1");
    hidden.edit("nomad /v1/client/fs/cat", |file| file["Size"] = 17.into()).not_checked(&RULE);
}

#[test]
fn proposed_jobs_are_checked_together() {
    let draft = healthy().proposing_template(&range(r#"service "order-api""#));
    let location = draft.fires(&RULE, &["orders-api"]).job_location.unwrap();
    assert_eq!(location.path, "TaskGroups/app/Tasks/main/Templates/0/EmbeddedTmpl/1");
    let group = json!({"Name": "api", "Services": [{"Name": "order-api"}]});
    draft.proposing(json!({"ID": "new", "TaskGroups": [group]})).silent(&RULE);
}

#[test]
fn a_misspelled_tag_is_reported_beside_a_working_query() {
    let beside_stable = |tag: &str| {
        let queries = ["stable", tag].map(|tag| range(&format!("service \"{tag}.orders-api\"")));
        healthy().with_template("front", &queries.concat())
    };
    beside_stable("stabel").fires(&RULE, &["tags: \"stable\""]);
    beside_stable("green").silent(&RULE);
}

/// Edited: the job that provides the service is stopped, and its instances are gone.
#[test]
fn a_stopped_provider_is_named() {
    healthy()
        .edit_each("nomad /v1/jobs", |job| job["Stop"] = (job["ID"] == "shop").into())
        .edit(INSTANCES, |instances| *instances = json!([]))
        .edit("consul /v1/catalog/services", |names| {
            drop(names.as_object_mut().unwrap().remove("orders-api"))
        })
        .fires(&RULE, &["job \"shop\" declares service \"orders-api\", but the job is stopped"]);
}

#[test]
fn an_index_into_an_empty_result_is_one_fault() {
    let killed = Fixture::recorded("template-blocked-1")
        .with_template("billing", r#"{{ index (service "nothing") 0 }}"#)
        .with_event("billing", "Template failed: execute: reflect: slice index out of range")
        .answer(consul::instances("nothing", ""), json!([]));
    assert_eq!(killed.fires(&RULE, &["index out of range"]).severity, Severity::Error);
    assert!(killed.findings().iter().all(|finding| finding.rule != "template-query-invalid"));
}

#[test]
fn waiting_does_not_give_a_sidecar_to_a_service_that_declares_none() {
    let mut fresh = healthy()
        .answer(consul::mesh_instances("orders-api", ""), json!([]))
        .with_template("front", &range(r#"connect "orders-api""#));
    fresh.scope.settle = jiff::SignedDuration::from_hours(1);
    assert!(fresh.fires(&RULE, &[]).is_problem());
    let meshed =
        fresh.edit_group("shop", |it| it["Services"][0]["Connect"] = json!({"Native": true}));
    assert!(meshed.fires(&RULE, &[]).unsettled);
}

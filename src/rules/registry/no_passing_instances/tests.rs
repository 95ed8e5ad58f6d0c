use serde_json::{Value, json};

use super::*;
use crate::rules::testing::Fixture;

const STOREFRONT: &str = "consul /v1/health/service/storefront?";

fn failing() -> Fixture {
    Fixture::recorded("address-views-2")
}

#[test]
fn a_check_that_fails_everywhere_is_an_error_once_it_has_had_its_time() {
    let fault =
        failing().fires(&RULE, &["storefront", "\"alive\" is critical", "connection refused"]);
    assert_eq!(fault.severity, Severity::Error);
    let slow = failing().edit_group("shop", |group| {
        group["Services"][0]["Checks"][0]["Interval"] = 300_000_000_000_i64.into()
    });
    assert_eq!(slow.fires(&RULE, &[]).severity, Severity::Note);
}

#[test]
fn a_pending_poststop_task_does_not_count_as_starting() {
    let with_cleanup = failing()
        .edit_group("shop", |group| {
            group["Tasks"]
                .as_array_mut()
                .unwrap()
                .push(json!({"Name": "last", "Lifecycle": {"Hook": "poststop"}}))
        })
        .edit_each("nomad /v1/allocations?", |alloc| {
            alloc["TaskStates"]["last"] = json!({"State": "pending"})
        });
    assert_eq!(with_cleanup.fires(&RULE, &[]).severity, Severity::Error);
}

#[test]
fn one_passing_instance_is_enough() {
    let other =
        json!({"Node": {"Node": "other"}, "Service": {"ID": "by-hand", "Service": "storefront"}});
    failing()
        .edit(STOREFRONT, |list| list.as_array_mut().unwrap().push(other.clone()))
        .silent(&RULE);
}

#[test]
fn maintenance_and_warnings_are_named_as_such() {
    let with =
        |check: Value| failing().edit_each(STOREFRONT, |entry| entry["Checks"] = json!([check]));
    with(json!({"CheckID": "_node_maintenance", "Status": "critical"}))
        .fires(&RULE, &["maintenance mode", "consul maint -disable"]);
    with(json!({"CheckID": "_service_maintenance:a", "ServiceID": "a", "Status": "critical"}))
        .fires(&RULE, &["consul maint -disable -service=a"]);
    let warned =
        with(json!({"CheckID": "disk", "Status": "warning"})).fires(&RULE, &["DNS keeps them"]);
    assert_eq!(warned.severity, Severity::Warning);
}

#[test]
fn a_name_that_differs_in_each_allocation_is_traced_to_its_job() {
    let indexed = failing().edit_group("shop", |group| {
        group["Services"][0]["Name"] = "store${NOMAD_ALLOC_INDEX}".into()
    });
    assert!(
        indexed.fires(&RULE, &["storefront"]).subjects.iter().any(|subject| subject.name == "shop")
    );
}

#[test]
fn nomad_checks_count_but_do_not_explain_an_empty_template() {
    let fault = Fixture::recorded("service-failing-1").fires(&RULE, &["orders-ready", "404"]);
    assert!(!fault.explains.iter().any(|state| matches!(state, State::ServiceDown(_))));
}

#[test]
fn a_service_registered_outside_nomad_is_a_warning() {
    let fault = Fixture::recorded("service-failing-3").fires(&RULE, &["legacy-db", "postgres"]);
    assert_eq!(fault.severity, Severity::Warning);
}

#[test]
fn a_job_that_does_not_run_has_no_instance_unless_it_is_not_meant_to() {
    let lost = Fixture::recorded("dev-agents-1")
        .edit("consul /v1/health/service/orders-api?", |list| *list = json!([]))
        .edit_each("nomad /v1/allocations?", |alloc| alloc["ClientStatus"] = "lost".into())
        .later(60);
    let fault = lost.fires(&RULE, &["no allocation of job \"shop\" is running"]);
    assert!(
        fault.is_problem()
            && fault.caused_by.iter().any(|state| matches!(state, State::NodeDown(_)))
    );
    lost.clone().edit_group("shop", |group| group["Count"] = 0.into()).silent(&RULE);
    lost.edit("nomad /v1/job/shop?", |job| job["Type"] = "batch".into()).silent(&RULE);
}

#[test]
fn a_task_that_runs_before_or_after_the_main_one_is_not_missed() {
    let blue = Fixture::recorded("half-up-1").about("blue");
    blue.silent(&RULE);
    blue.edit_group("blue", |group| group["Tasks"][0]["Lifecycle"]["Sidecar"] = true.into())
        .fires(&RULE, &["service \"prestart\" has no instance"]);
}

#[test]
fn a_name_in_a_command_never_becomes_a_flag() {
    let command = |name| {
        let fault = Fault::error(Subject::service(name), "");
        fault.nclu_command("address", &[("--namespace", name)], Some(name)).fix.commands.remove(0)
    };
    assert_eq!(command("-a"), "nclu address --namespace=-a -- -a");
    assert_eq!(command("a"), "nclu address --namespace a a");
}

#[test]
fn a_rejected_request_ends_at_the_check_and_a_refused_connection_has_no_cause() {
    let rejected = Fixture::recorded("service-failing-1").fires(&RULE, &["is the http check of /"]);
    assert!(rejected.ruled_out.is_none());
    assert!(rejected.job_location.unwrap().path.ends_with("/Checks/0"));
    assert!(failing().fires(&RULE, &["nclu address storefront"]).ruled_out.is_some());
}

/// Edited: the failing service is a sidecar.
#[test]
fn a_sidecar_outside_nomad_must_pass_too() {
    Fixture::recorded("service-failing-3")
        .edit_each("consul /v1/health/service/legacy-db?", |instance| {
            instance["Service"]["Kind"] = "connect-proxy".into()
        })
        .fires(&RULE, &["legacy-db"]);
}

/// Edited: no check has output, and the check's interval has this many seconds.
#[test]
fn a_check_that_has_not_run_is_too_new_to_judge_and_its_interval_is_the_cause() {
    let with_interval = |seconds: i64| {
        (Fixture::recorded("template-empty-range-1").later(86_400))
            .edit("consul /v1/agent/checks", |checks| {
                checks.as_object_mut().unwrap().values_mut().for_each(|it| it["Output"] = "".into())
            })
            .edit("nomad /v1/job/", |job| {
                let interval = job.pointer_mut("/TaskGroups/0/Services/0/Checks/0/Interval");
                interval.into_iter().for_each(|it| *it = (seconds * 1_000_000_000).into());
            })
    };
    assert!(with_interval(10).fires(&RULE, &["has not run yet", "wait for"]).unsettled);
    with_interval(3600).fires(&RULE, &["healthy_deadline is only"]);
}

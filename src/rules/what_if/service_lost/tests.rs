use serde_json::Value;

use super::*;
use crate::rules::testing::Fixture;
use crate::rules::what_if::testing::{cluster, open_cluster, replacements};

fn next_version(job: &str, group: &str) -> Fixture {
    let task = "task \"main\" { driver = \"java\" }";
    cluster()
        .next_version(&format!("job \"{job}\" {{\ngroup \"app\" {{\n{group}\n{task}\n}}\n}}\n"))
}

fn service(name: &str, more: &str) -> String {
    format!("service {{\nname = \"{name}\"\n{more}\n}}")
}

/// Edited: Consul has one more instance, which no job runs.
fn with_instance_on(node: &str, name: &str) -> Fixture {
    let add = |instances: &mut Value| {
        let mut other = instances[0].clone();
        other["Service"]["ID"] = "outside".into();
        other["Node"] = json!({"Node": node, "Address": "10.9.9.9"});
        instances.as_array_mut().unwrap().push(other);
    };
    cluster().edit(&format!("consul /v1/health/service/{name}?"), add)
}

#[test]
fn a_single_instance_pauses_and_two_on_separate_nodes_do_not() {
    let fault = open_cluster().draining("node-2").fires(&RULE, &["\"cache\"", "for a while"]);
    assert_eq!(fault.severity, Severity::Warning);
    open_cluster().losing(&["node-2"]).fires(&RULE, &["\"cache\"", "stop together"]);
    open_cluster().only_on_node_2(&["web"]).losing(&["node-2"]).silent(&RULE);
}

/// Edited: both allocations of `web` are on node-2.
#[test]
fn a_drain_keeps_a_service_up_if_it_moves_one_allocation_at_a_time() {
    let id = cluster()
        .ask(|it| it.nodes().unwrap().iter().find(|it| it.name == "node-2").unwrap().id.clone());
    let together = open_cluster().only_on_node_2(&["web"]).edit_each(
        "nomad /v1/allocations?namespace=*&stale",
        |alloc| {
            if alloc["JobID"] == "web" {
                alloc["NodeID"] = id.as_str().into();
            }
        },
    );
    together.clone().draining("node-2").silent(&RULE);
    together.clone().losing(&["node-2"]).fires(&RULE, &["\"web\""]);
    let at_once = together.edit_group("web", |group| group["Migrate"]["MaxParallel"] = 2.into());
    at_once.draining("node-2").fires(&RULE, &["max_parallel = 2"]);
}

/// Edited: worker-3 is eligible, and has the static port free too.
#[test]
fn scaling_is_advised_only_if_both_allocations_would_fit() {
    let one_node = replacements().draining("worker-1");
    assert!(one_node.fires(&RULE, &["accept the pause"]).fix.steps.is_empty());
    one_node
        .edit_node("worker-3", |node| node["SchedulingEligibility"] = "eligible".into())
        .fires(&RULE, &["nomad job scale -detach edge app 2"]);
}

/// Edited: `web` has only its allocation on node-2, so the drain may not stop it.
#[test]
fn a_group_that_the_drain_cannot_move_pauses_at_the_deadline() {
    let short = open_cluster().only_on_node_2(&["web"]).only_on("node-1", &[]);
    let short = short.edit("nomad /v1/service/web?", |instances| {
        instances.as_array_mut().unwrap().retain(|it| it["Address"] == "10.0.0.3")
    });
    short.draining("node-2").fires(&RULE, &["at the drain's deadline"]);
}

#[test]
fn a_stopped_job_is_missed_only_if_it_has_users_and_no_substitute() {
    cluster().stopping("ledger").fires(&RULE, &["\"ledger-api\"", "change job \"proxy\""]);
    cluster().stopping("cache").silent(&RULE);
    with_instance_on("elsewhere", "ledger-api").stopping("ledger").silent(&RULE);
    cluster().deny(consul::instances("ledger-api", "")).stopping("ledger").not_checked(&RULE);
}

#[test]
fn an_instance_without_a_sidecar_is_no_substitute_in_the_mesh() {
    with_instance_on("elsewhere", "orders").stopping("orders").fires(&RULE, &["in the mesh"]);
}

/// Edited: the ledger's check fails.
#[test]
fn a_service_that_is_down_already_is_left_out() {
    let failing = json!([{"CheckID": "alive", "Status": "critical"}]);
    let down = cluster()
        .edit_each("consul /v1/health/service/ledger-api?", |it| it["Checks"] = failing.clone());
    down.stopping("ledger").silent(&RULE);
}

/// Edited: no job runs the service `shop`, and its only instance is on node-3.
#[test]
fn a_lost_machine_takes_its_services_outside_nomad() {
    let outside = cluster().edit_each("consul /v1/health/service/shop?", |instance| {
        instance["Service"]["ID"] = "outside".into();
        instance["Node"] = json!({"Node": "node-3", "Address": "10.0.0.4"});
    });
    let is_named =
        |fixture: Fixture| fixture.summaries(&RULE).iter().any(|it| it.contains("\"shop\""));
    assert!(is_named(outside.clone().losing(&["node-3"])) && !is_named(outside.draining("node-3")));
}

/// Edited: the sidecars of `shop` and `orders` are gateways.
#[test]
fn a_gateway_is_missed_by_those_who_go_through_it() {
    let gateway = |job: &str, gateway: Value| {
        let connect = json!({"Gateway": gateway});
        cluster()
            .edit_group(job, |group| group["Services"][0]["Connect"] = connect.clone())
            .stopping(job)
    };
    let listeners = json!([{"Port": 443, "Services": [{"Name": "orders"}]}]);
    gateway("shop", json!({"Ingress": {"Listeners": listeners}})).fires(&RULE, &["port 443"]);
    let link = json!({"Terminating": {"Services": [{"Name": "orders"}]}});
    let terminating = gateway("orders", link)
        .edit_group("orders", |group| group["Services"][0]["Name"] = "egress".into())
        .edit_each("consul /v1/health/service/orders?", |it| {
            it["Service"]["ID"] = "outside".into()
        });
    terminating.fires(&RULE, &["\"orders\" with no instance in the mesh", "job \"shop\""]);
}

#[test]
fn a_new_version_must_keep_what_other_jobs_use() {
    let primary = "tags = [\"primary\"]";
    let ledger = |group: &str| next_version("ledger", group);
    ledger(&service("ledger-api", "tags = [\"v2\", \"primary\"]")).silent(&RULE);
    ledger(&service("books-api", primary)).fires(&RULE, &["renames", "\"books-api\""]);
    ledger(&service("ledger-api", "")).fires(&RULE, &["removes the tag \"primary\""]);
    ledger("").fires(&RULE, &["no longer has"]);
    ledger(&service("ledger-api", "provider = \"nomad\"")).fires(&RULE, &["another provider"]);
    ledger(&format!("count = 0\n{}", service("ledger-api", primary))).fires(&RULE, &["count = 0"]);
    next_version("orders", &service("orders", "")).fires(&RULE, &["out of the mesh"]);
    next_version("cache", "").silent(&RULE);
}

#[test]
fn a_name_that_is_not_known_may_be_the_old_one() {
    next_version("ledger", &service("${meta.app}-api", "tags = [\"${meta.role}\"]")).silent(&RULE);
}

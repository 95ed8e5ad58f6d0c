use itertools::Itertools;

use super::acl_steps::{SECRET_ID, add_policy, create_token, with_new_secret};
use super::service_subject;
use crate::model::registry::DeployedService;
use crate::parse::error::ErrorKind;
use crate::parse::version::at_least;
use crate::rules::address::replace_allocs;
use crate::rules::agent_setting::in_nomad_file;
use crate::rules::identity::consul_steps::create_policy_once;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Alloc;

pub const RULE: Rule = Rule {
    id: "service-not-registered",
    title: "An allocation is running, but its service is not registered",
    fault: "Nomad registers services in the background. A refused registration shows only in the \
        client's log. If the service has no check, the deployment even succeeds. Consul refuses a \
        token that may not write the service. Before Nomad 1.10.4, Nomad's own registry loses \
        entries when a client misses heartbeats.",
    not_a_fault: "A task that has not started, or is restarting or stopping.",
    fix: "For Consul, give Nomad's token write permission on the service. Nomad then registers the \
        service automatically. For Nomad's registry, replace the allocation.",
    check: |cluster| {
        let varying = cluster
            .versioned_services()
            .filter_map(|service| DeployedService::with_varying_name(cluster, service).ok()?);
        let all = DeployedService::all(cluster).chain(varying);
        for_each::of(all, |deployed| check(cluster, &deployed))
    },
};

/// The policies that the fixes create: for a new token, and for one that lacks only service:write.
const CLIENT_POLICY: &str = "nomad-client-services";
const POLICY: &str = "nomad-register-services";

fn check(cluster: &Cluster, deployed: &DeployedService) -> Seen<Option<Fault>> {
    let (group, name) = (deployed.service.group, &deployed.name);
    let (fresh, settled): (Vec<_>, Vec<_>) = deployed
        .unlisted(cluster)?
        .into_iter()
        .partition(|alloc| cluster.is_fresh(alloc.modify_time));
    let unlisted = if settled.is_empty() { &fresh } else { &settled };
    if unlisted.is_empty() {
        return Ok(None);
    }
    let (severity, summary) = match (unlisted.len(), deployed.members.len()) {
        (some, all) if some < all => (
            Severity::Warning,
            format!(
                "service \"{name}\" is not registered for {some} of the {all} allocations of \
                 {group}"
            ),
        ),
        _ => (
            Severity::Error,
            format!("{group} is running, but its service \"{name}\" is not registered"),
        ),
    };
    let running =
        list(unlisted.iter().map(|alloc| format!("{} on {}", alloc.short_id(), alloc.node_name)));
    let fault = Fault::new(severity, service_subject(deployed), summary)
        .also([group])
        .also(unlisted.iter().map(|alloc| Subject::node(&alloc.node_name)).unique())
        .seen(deployed.source(), format!("no entry for the running allocation {running}"))
        .in_job_file(group.job, deployed.service.path())
        .note_while(settled.is_empty())
        .explains([State::ChecksCannotPass(group.into())])
        .caused_by([State::TasksCannotRun(group.into()), State::TokenUnusable(group.into())]);
    Ok(Some(if deployed.service.is_in_consul() {
        in_consul(cluster, fault, deployed, unlisted)
            .caused_by(unlisted.iter().map(|alloc| State::ConsulUnusable(alloc.node_id.clone())))
    } else {
        in_nomad(cluster, fault, deployed, unlisted)
    }))
}

fn in_consul(
    cluster: &Cluster,
    fault: Fault,
    deployed: &DeployedService,
    unlisted: &[&Alloc],
) -> Fault {
    let (name, sample) = (&deployed.name, unlisted[0]);
    let log = format!("The Nomad log on {} shows Consul's response", sample.node_name);
    let agent = cluster.get(consul::agent()).ok();
    let Some(agent) = agent.filter(|agent| agent.debug_config.acls_enabled) else {
        // If the agent cannot be read, ACLs may be enabled, and a token may be the cause.
        let fault = if agent.is_some() { fault } else { fault.likely() };
        return in_nomad_file(fault, cluster, &sample.node_id, "consul.address")
            .cause_not_found(
                "Consul's catalog has no entry for a running allocation",
                agent.map(|_| "Consul's ACLs"),
            )
            .fix(
                Risk::Safe,
                format!("check the Nomad client's consul.address, and the Consul agent. {log}"),
            )
            .look(["nomad", "monitor", "-log-level=WARN", "-node-id", &sample.node_id]);
    };
    let policy = if agent.debug_config.denies_by_default() { "deny" } else { "allow" };
    let fault = fault
        .likely()
        .seen(consul::agent(), format!("ACLs are enabled, with default policy {policy}"));
    if deployed.service.identity.is_some() {
        return fault
            .cause(format!(
                "the token of the service's workload identity does not have service:write on \
                 \"{name}\""
            ))
            .fix(
                Risk::RestartsTasks,
                format!(
                    "bind the workload identity to the service, then replace the allocation. {log}"
                ),
            )
            .step(Step::by_hand(
                Risk::MayInterrupt,
                format!("give Nomad's auth method a binding rule for the service \"{name}\""),
            ))
            .steps(replace_allocs(deployed.service.group, unlisted.iter().copied()));
    }
    let client = cluster.node(&sample.node_id).and_then(|node| cluster.client_agent(node));
    let link = client.ok().and_then(|client| client.config.consul());
    let has_no_token = link.is_some_and(|link| link.token.is_empty());
    let fault = in_nomad_file(fault, cluster, &sample.node_id, "consul.token")
        .merge((), "services {names} are running, but are not registered in Consul")
        .same_cause(has_no_token);
    let rule = "service_prefix \"\" { policy = \"write\" }";
    if has_no_token {
        let client = AgentSteps::of_node(cluster, &sample.node_id, &sample.node_name);
        let reads = ["agent", "node"].map(|it| format!("{it}_prefix \"\" {{ policy = \"read\" }}"));
        return fault
            .cause("the Nomad client has no consul.token, and registering needs service:write")
            .fix(
                Risk::RestartsClient,
                format!(
                    "create a token with service:write, set it as the client's consul.token, and \
                     restart the client. {log}"
                ),
            )
            .steps(create_policy_once(
                cluster,
                CLIENT_POLICY,
                &format!("{} {rule}", reads.join(" ")),
            ))
            .step(create_token("Nomad clients", ["-policy-name", CLIENT_POLICY]))
            .steps([with_new_secret(client.set("consul.token", SECRET_ID)), client.restart()]);
    }
    fault
        .cause(format!("the Nomad client's consul.token does not have service:write on \"{name}\""))
        .fix(Risk::Safe, format!("give the token service:write on all services. {log}"))
        .steps(create_policy_once(cluster, POLICY, rule))
        .step(add_policy(Risk::Safe, POLICY, "the token in the Nomad client's consul.token"))
}

fn in_nomad(
    cluster: &Cluster,
    fault: Fault,
    deployed: &DeployedService,
    unlisted: &[&Alloc],
) -> Fault {
    let sample = unlisted[0];
    let fault = fault
        .fix(Risk::RestartsTasks, "replace the allocation")
        .steps(replace_allocs(deployed.service.group, unlisted.iter().copied()));
    let known = "the entry is gone from Nomad's registry. Nomad does not register a service again";
    let Ok(node) = cluster.node(&sample.node_id) else {
        return fault.cause_not_found(known, ["an allocation that has stopped"]).likely();
    };
    let is_affected = !at_least(node.attribute("nomad.version").unwrap_or_default(), [1, 10, 4]);
    let missed = node.events.iter().rfind(|event| {
        event.timestamp > sample.create_time && event.message.is(ErrorKind::HeartbeatMissed)
    });
    match missed.filter(|_| is_affected) {
        Some(event) => fault
            .likely()
            .cause(
                "the node missed a heartbeat. Before Nomad 1.10.4, that deletes the node's \
                 registrations, and Nomad does not register them again",
            )
            .seen(nomad::node(&node.id), format!("{}: {}", event.timestamp, event.message)),
        None => fault.cause_not_found(known, ["a missed heartbeat"]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn refused() -> Fixture {
        Fixture::recorded("service-not-registered-1")
    }

    #[test]
    fn a_weak_token_is_the_likely_cause_under_acls() {
        assert_eq!(
            refused().fires(&RULE, &["invoices-http", "service:write"]).severity,
            Severity::Error
        );
        assert_eq!(refused().later(-25).fires(&RULE, &[]).severity, Severity::Note);
        Fixture::recorded("consul-token-partial-1").silent(&RULE);
    }

    #[test]
    fn an_entry_deleted_from_nomads_registry_needs_a_new_allocation() {
        Fixture::recorded("service-failing-4").fires(&RULE, &["orders-api", "nomad alloc stop"]);
    }

    #[test]
    fn an_allocation_that_stopped_between_two_reads_is_not_missed() {
        let stopped = |alloc: &mut serde_json::Value| alloc["DesiredStatus"] = "stop".into();
        refused().edit_each("nomad /v1/job/invoices/allocations", stopped).silent(&RULE);
    }

    #[test]
    fn a_task_that_is_restarting_has_withdrawn_its_service() {
        let restarting =
            |alloc: &mut serde_json::Value| alloc["TaskStates"]["main"]["State"] = "pending".into();
        refused().edit_each("nomad /v1/allocations?", restarting).silent(&RULE);
    }

    #[test]
    fn a_service_in_a_consul_namespace_is_not_looked_for_in_the_default_one() {
        refused()
            .edit_group("invoices", |group| group["Consul"]["Namespace"] = "team".into())
            .not_checked(&RULE);
    }

    /// Edited: the node of an older release missed a heartbeat.
    #[test]
    fn a_missed_heartbeat_is_the_cause_only_if_the_node_has_that_event() {
        let deleted = Fixture::recorded("service-failing-4");
        assert_eq!(deleted.fires(&RULE, &[]).ruled_out.unwrap(), ["a missed heartbeat"]);
        let now = deleted.snapshot().taken;
        let event = serde_json::json!([{"Message": "Node heartbeat missed", "Timestamp": now}]);
        deleted
            .edit("nomad /v1/node/", |node| {
                node["Events"] = event.clone();
                node["Attributes"]["nomad.version"] = "1.9.7".into();
            })
            .fires(&RULE, &["the node missed a heartbeat"]);
    }

    /// Edited: no Consul Enterprise was run.
    #[test]
    fn a_service_is_looked_for_only_in_the_namespace_and_partition_that_nclu_reads() {
        let in_team = || refused().connected_with("consul_namespace", "team");
        in_team().not_checked(&RULE);
        in_team()
            .edit_group("invoices", |group| group["Consul"]["Namespace"] = "team".into())
            .fires(&RULE, &["invoices-http"]);
        refused()
            .edit_group("invoices", |group| group["Consul"]["Partition"] = "east".into())
            .not_checked(&RULE);
        let with = |name: &str, value: &str| {
            refused().edit("nomad /v1/node/", |node| node["Attributes"][name] = value.into())
        };
        with("consul.partition", "east").not_checked(&RULE);
        let token_in = |namespace: &str| {
            let token = serde_json::json!({"Namespace": namespace, "Partition": "default"});
            with("consul.sku", "ent").answer(consul::token_place(), token)
        };
        token_in("team").not_checked(&RULE);
        token_in("default").fires(&RULE, &["invoices-http"]);
    }

    /// Edited: the name depends on the allocation.
    #[test]
    fn a_name_that_differs_in_each_allocation_must_be_registered_too() {
        let named = |fixture: Fixture, job: &str, name: &str| {
            fixture.edit_group(job, |group| group["Services"][0]["Name"] = name.into())
        };
        named(refused(), "invoices", "invoices-${NOMAD_ALLOC_INDEX}").fires(&RULE, &["invoices-$"]);
        for (recording, is_registered) in
            [("service-failing-1", true), ("service-failing-4", false)]
        {
            let fixture = named(Fixture::recorded(recording), "shop", "orders-${meta.role}");
            assert_eq!(fixture.faults(&RULE).is_empty(), is_registered);
        }
        named(Fixture::recorded("dev-agents-1"), "shop", "orders-${meta.role}").silent(&RULE);
    }
}

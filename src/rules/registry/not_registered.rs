use itertools::Itertools;

use super::service_subject;
use crate::model::registry::DeployedService;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Alloc;

pub const RULE: Rule = Rule {
    id: "service-not-registered",
    title: "An allocation is running, but its service is not registered",
    fault: "Nomad registers services in the background. A refused registration shows only in the \
        client's log. If the service has no check, the deployment even succeeds. Consul refuses a \
        token that may not write the service. Before Nomad 1.10.4, Nomad's own registry loses \
        entries when a client misses heartbeats.",
    not_a_fault: "A task that has not started, or is restarting or stopping. A service name that \
        differs in each allocation is not checked.",
    fix: "For Consul, give Nomad's token write permission on the service. Nomad then registers the \
        service automatically. For Nomad's registry, replace the allocation.",
    check: |cluster| {
        for_each::of(DeployedService::all(cluster), |deployed| check(cluster, &deployed))
    },
};

fn check(cluster: &Cluster, deployed: &DeployedService) -> Seen<Option<Fault>> {
    let (group, name) = (deployed.service.group, &deployed.name);
    let (fresh, settled): (Vec<_>, Vec<_>) = deployed
        .unlisted(cluster)?
        .into_iter()
        .partition(|alloc| cluster.is_fresh(alloc.modify_time));
    let unlisted = if settled.is_empty() { &fresh } else { &settled };
    let Some(sample) = unlisted.first() else { return Ok(None) };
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
        .caused_by([State::TasksCannotRun(group.into())]);
    Ok(Some(if deployed.service.is_in_consul() {
        in_consul(cluster, fault, deployed, sample)
            .caused_by(unlisted.iter().map(|alloc| State::ConsulUnusable(alloc.node_id.clone())))
    } else {
        in_nomad(fault, deployed, sample)
    }))
}

fn in_consul(cluster: &Cluster, fault: Fault, deployed: &DeployedService, sample: &Alloc) -> Fault {
    let name = &deployed.name;
    let log = format!("The Nomad log on {} shows Consul's response", sample.node_name);
    let agent = cluster.get(consul::agent()).ok();
    // If the agent cannot be read, ACLs may be enabled, and a token may be the cause.
    let fault = if agent.is_some() { fault } else { fault.likely() };
    let Some(agent) = agent.filter(|agent| agent.debug_config.acls_enabled) else {
        return fault
            .cause(
                "the Nomad client cannot reach its Consul agent, or the agent refuses or drops the \
                 service",
            )
            .fix(
                Risk::Safe,
                format!("check the Nomad client's consul.address, and the Consul agent. {log}"),
            );
    };
    let policy = if agent.debug_config.denies_by_default() { "deny" } else { "allow" };
    let fault = fault
        .likely()
        .seen(consul::agent(), format!("ACLs are enabled, with default policy {policy}"));
    if deployed.service.identity.is_some() {
        return fault
            .cause(format!(
                "the token of the service's workload identity does not have service:write on \
                 \"{name}\", or has expired"
            ))
            .fix(
                Risk::RestartsTasks,
                format!(
                    "bind the workload identity to the service, then replace the allocation. {log}"
                ),
            );
    }
    fault
        .cause(format!(
            "the Nomad client's Consul token does not have service:write on \"{name}\", is not \
             set, or was deleted"
        ))
        .fix(
            Risk::Safe,
            format!(
                "add service_prefix \"\" {{ policy = \"write\" }} to the token's policy. {log}"
            ),
        )
        .merge((), "services {names} are running, but are not registered in Consul")
        .same_cause(())
}

fn in_nomad(fault: Fault, deployed: &DeployedService, sample: &Alloc) -> Fault {
    fault
        .cause(
            "the registration was deleted, manually or when the node missed heartbeats. Nomad does \
             not register the service again",
        )
        .fix(
            Risk::RestartsTasks,
            "replace the allocation. From Nomad 1.10.4, missed heartbeats no longer delete \
             registrations",
        )
        .command(deployed.service.group.job_key().command(&["alloc", "stop"], &[sample.short_id()]))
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
}

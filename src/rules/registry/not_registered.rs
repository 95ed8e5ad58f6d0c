use itertools::Itertools;

use super::service_subject;
use crate::model::registry::DeployedService;
use crate::rules::prelude::*;
use crate::snapshot::nomad::Alloc;

pub const RULE: Rule = Rule {
    id: "service-not-registered",
    title: "An allocation runs, and its service is not in the registry",
    fault: "Nomad registers services in the background, and a refusal shows only in the client's \
        log: without a check, the deployment even succeeds. Consul refuses a token that may not write \
        the service. Nomad's own registry loses entries when a client misses heartbeats, before 1.10.4.",
    not_a_fault: "A task that has not started, or is restarting or stopping. A name that differs in \
        each allocation is not judged.",
    fix: "For Consul, let the token that Nomad uses write the service; Nomad then registers it by \
        itself. For Nomad's registry, replace the allocation.",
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
            format!("service \"{name}\" lacks {some} of the {all} allocations of {group}"),
        ),
        _ => {
            (Severity::Error, format!("{group} runs, but its service \"{name}\" is not registered"))
        }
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
    let log = format!("{}'s Nomad log has Consul's answer", sample.node_name);
    let agent = cluster.get(consul::agent()).ok();
    // Only an agent that is seen to have no ACLs rules out a token as the cause.
    let fault = if agent.is_some() { fault } else { fault.likely() };
    let Some(agent) = agent.filter(|agent| agent.debug_config.acls_enabled) else {
        return fault
            .cause("the Nomad client cannot reach its Consul agent, or the agent refuses or drops the service")
            .fix(Risk::Safe, format!("check the client's consul.address and the agent; {log}"));
    };
    let policy = if agent.debug_config.denies_by_default() { "deny" } else { "allow" };
    let fault = fault.likely().seen(consul::agent(), format!("ACLs are on, with default {policy}"));
    if deployed.service.identity.is_some() {
        return fault
            .cause(format!("the token of the service's workload identity lacks service:write on \"{name}\", or has expired"))
            .fix(Risk::RestartsTasks, format!("bind the identity to the service, then replace the allocation; {log}"));
    }
    fault
        .cause(format!("the Nomad client's Consul token lacks service:write on \"{name}\", or is absent or deleted"))
        .fix(Risk::Safe, format!("add service_prefix \"\" {{ policy = \"write\" }} to that token's policy; {log}"))
        .merge((), "services {names} run, but are not registered in Consul").same_cause(())
}

fn in_nomad(fault: Fault, deployed: &DeployedService, sample: &Alloc) -> Fault {
    fault
        .cause("the entry was deleted, by hand or when its node missed heartbeats, and Nomad does not write it again")
        .fix(Risk::RestartsTasks, "replace the allocation; from Nomad 1.10.4, missed heartbeats no longer cause this")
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

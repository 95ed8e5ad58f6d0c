//! Service registration and DNS.

pub(super) mod acl_steps;
pub mod agent_down;
pub mod agent_shared;
pub mod catalog_desync;
pub mod dns_failing;
mod dns_fault;
pub mod dns_not_forwarded;
pub mod dns_token;
mod failed_checks;
pub mod instances_failing;
pub mod no_passing_instances;
pub mod not_registered;
pub mod orphaned;
mod sync_failure;

use std::collections::HashSet;

use super::Family;
use super::agent_steps::AgentSteps;
use crate::facts::{Cluster, DeclaredService, Group, Seen};
use crate::finding::{Fault, State, Step, Subject};
use crate::model::registry::DeployedService;
use crate::snapshot::Product;

pub const FAMILY: Family = Family {
    name: "registry",
    title: "Service registration and DNS",
    rules: &[
        agent_down::RULE,
        agent_shared::RULE,
        catalog_desync::RULE,
        not_registered::RULE,
        no_passing_instances::RULE,
        instances_failing::RULE,
        orphaned::RULE,
        dns_token::RULE,
        dns_failing::RULE,
        dns_not_forwarded::RULE,
    ],
    prefetch: |_| (),
};

/// The services in Consul whose names no job declares.
fn undeclared_names<'a>(cluster: &'a Cluster) -> Seen<Vec<&'a str>> {
    let services =
        cluster.groups().flat_map(Group::all_services).filter(|service| service.is_in_consul());
    let declared: HashSet<_> = services.filter_map(DeclaredService::registered_name).collect();
    Ok(cluster.consul()?.service_names()?.filter(|name| !declared.contains(*name)).collect())
}

fn consul_agent<'s>(cluster: &Cluster<'s>, name: &str) -> AgentSteps<'s> {
    AgentSteps::named(cluster, Product::Consul, name)
}

/// Only the agent's own host shows why the agent does not start or join.
fn examine_on_host(agent: &AgentSteps) -> Step {
    Step::look(["nclu", "doctor"]).on(agent.place.clone()).to("run this as root")
}

/// A name in Nomad's own registry belongs to a namespace.
fn service_subject(deployed: &DeployedService) -> Subject {
    let subject = Subject::service(&deployed.name);
    match deployed.service.is_in_consul() {
        true => subject,
        false => subject.in_namespace(&deployed.service.group.job_key().namespace),
    }
}

/// Marks the fault as the reason why the group is unhealthy, unless an earlier stage fails.
fn explaining_unhealthy(fault: Fault, group: Group) -> Fault {
    let stages = [State::NotRunning, State::TasksCannotRun, State::ChecksCannotPass];
    fault
        .explains([State::Unhealthy(group.into())])
        .caused_by(stages.map(|stage| stage(group.into())))
}

//! The requirements that do not depend on what else runs on a node.

use itertools::Itertools;

use super::constraint::{self, Test, is_known, written};
use super::volume::Volumes;
use super::{Actual, Dependency, Need, PlacementRequest, Unmet};
use crate::facts::Seen;
use crate::parse::error::ErrorKind;
use crate::parse::glob;
use crate::snapshot::nomad::{Constraint, Node, NodeNetworking, NodeStub};
use crate::snapshot::{Failure, FailureKind};
use crate::text::prose::list;

pub struct Needs<'a> {
    request: &'a PlacementRequest<'a>,
    constraints: Vec<(&'a Constraint, Need, Test<'a>)>,
    pub volumes: Volumes<'a>,
}

impl<'a> Needs<'a> {
    pub(super) fn of(request: &'a PlacementRequest<'a>) -> Seen<Self> {
        let plain = written(request.group)
            .filter(|(constraint, _)| !constraint.operand.starts_with("distinct_"));
        let constraints = plain.map(|(constraint, written)| {
            let need = constraint::dependency(constraint)
                .map_or(Need::Constraint(written), Need::Dependency);
            (constraint, need, Test::new(constraint, request.since([1, 4, 1])))
        });
        Ok(Self { request, constraints: constraints.collect(), volumes: Volumes::of(request)? })
    }

    pub fn of_stub(&self, node: &NodeStub) -> Vec<Unmet> {
        let job = self.request.group.job;
        let mut unmet = Vec::new();
        if !node.takes_work() {
            let state = if !node.is_ready() {
                &node.status
            } else if node.drain {
                "draining"
            } else {
                "ineligible"
            };
            unmet.push(Need::InService.unmet(state));
        }
        if !job
            .datacenters
            .iter()
            .any(|pattern| !is_known(pattern) || glob::matches(pattern, &node.datacenter))
        {
            unmet.push(
                Need::Datacenter(job.datacenters.clone())
                    .unmet(Actual::Name(node.datacenter.clone())),
            );
        }
        let [wanted, pool] = [&job.node_pool, &node.node_pool]
            .map(|pool| if pool.is_empty() { "default" } else { pool });
        if wanted != "all" && wanted != pool && is_known(wanted) {
            unmet.push(Need::Pool(wanted.to_owned()).unmet(Actual::Name(pool.to_owned())));
        }
        for (constraint, need, test) in &self.constraints {
            let targets = [&constraint.l_target, &constraint.r_target]
                .map(|target| constraint::resolve_in_stub(target, node));
            if let [left @ Some(_), right @ Some(_)] = targets {
                unmet.extend(
                    (test.verdict(left, right) == Some(false))
                        .then(|| need.unmet(Actual::of_attribute(left))),
                );
            }
        }
        unmet
    }

    pub fn of_node(&self, node: &Node) -> Seen<Vec<Unmet>> {
        let group = self.request.group;
        let drivers =
            group.tasks.iter().map(|task| &task.driver).unique().filter(|name| is_known(name));
        let mut unmet = self.constraints(node);
        unmet.extend(drivers.filter_map(|name| driver(name, node)));
        unmet.extend(network_mode(group.network_mode(), node));
        let host_networks = group
            .networks
            .iter()
            .flat_map(|network| network.ports())
            .map(|port| &port.host_network);
        unmet.extend(host_networks.unique().filter_map(|name| host_network(name, node)));
        unmet.extend(self.volumes.unmet_on(node)?);
        Ok(unmet)
    }

    fn constraints(&self, node: &Node) -> Vec<Unmet> {
        let mut unmet: Vec<Unmet> = Vec::new();
        for (constraint, need, test) in &self.constraints {
            let targets = [&constraint.l_target, &constraint.r_target];
            let stub = NodeStub::default();
            if targets.iter().all(|target| constraint::resolve_in_stub(target, &stub).is_some()) {
                continue;
            }
            let [left, right] = targets.map(|target| constraint::resolve(target, node));
            let verdict = test.verdict(left, right);
            if verdict.is_none() {
                let failure = Failure::new(
                    FailureKind::Other,
                    "the key or value looks secret, so nclu does not keep the value",
                );
                self.request.cluster.mark_not_checked(
                    format!("the constraint on {}", constraint.l_target),
                    failure,
                );
            } else if verdict == Some(false) && unmet.iter().all(|earlier| earlier.need != *need) {
                unmet.push(need.unmet(match (need, left) {
                    (Need::Dependency(_), None) => "not detected".into(),
                    (Need::Dependency(_), Some(value)) => {
                        format!("{value}, but the job needs {constraint}").into()
                    }
                    _ => Actual::of_attribute(left),
                }));
            }
        }
        // If Consul is missing, also reporting its gRPC port adds nothing.
        if unmet.iter().any(|unmet| unmet.need == Need::Dependency(Dependency::Consul)) {
            unmet.retain(|unmet| unmet.need != Need::Dependency(Dependency::ConsulGrpc));
        }
        unmet
    }
}

fn driver(name: &str, node: &Node) -> Option<Unmet> {
    let (detected, has) = match node.drivers.get(name) {
        Some(driver) if driver.detected && driver.healthy => return None,
        None if matches!(node.attribute(&format!("driver.{name}")), Some("1" | "true")) => {
            return None;
        }
        None => (false, "not installed".into()),
        Some(driver) => {
            let state = if driver.detected { "unhealthy" } else { "not detected" };
            let command = ["nomad", "node", "status", "-verbose", "NODE_ID"];
            let description = driver.health_description.with_source(&command);
            let text = [state, &description].iter().filter(|text| !text.is_empty()).join(": ");
            let is_off = driver.health_description.is(ErrorKind::Disabled);
            (driver.detected, if is_off { Actual::DriverDisabled(text) } else { text.into() })
        }
    };
    Some(Unmet { by_design: !detected, ..Need::Driver(name.to_owned()).unmet(has) })
}

fn network_mode(mode: &str, node: &Node) -> Option<Unmet> {
    let NodeNetworking::Modes(networks) = &node.node_resources.networks else { return None };
    let modes =
        networks.iter().map(|network| if network.mode.is_empty() { "host" } else { &network.mode });
    let modes: Vec<_> = modes.unique().collect();
    let fits = mode == "none" || !is_known(mode) || modes.contains(&mode);
    (!fits).then(|| Need::NetworkMode(mode.to_owned()).unmet(format!("only {}", list(modes))))
}

fn host_network(written: &str, node: &Node) -> Option<Unmet> {
    // Nodes before 0.12 report no addresses, and jobs for those versions name no host network.
    if written.is_empty() || !is_known(written) {
        return None;
    }
    let name = constraint::resolve(written, node).unwrap_or(written);
    let aliases: Vec<_> = node
        .node_resources
        .addresses()
        .map(|(_, address)| address.alias.as_str())
        .unique()
        .collect();
    let has = match node.host_networks.contains_key(name) {
        _ if aliases.contains(&name) => return None,
        true => "defined, but matches no address".to_owned(),
        false => format!("not defined (available: {})", list(aliases)),
    };
    Some(Need::HostNetwork(name.to_owned()).unmet(has))
}

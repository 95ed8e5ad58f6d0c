//! Shared code for the rules about groups that cannot be placed.

use std::fmt::Display;

use super::for_each::{self, Faults};
use super::prelude::*;
use crate::facts::JobKey;
use crate::model::placement::{Actual, Blame, Dependency, Need, Placement, Resource, Row, Unmet};
use crate::model::settings::{AgentSettings, is_on_this_host};
use crate::snapshot::Product;
use crate::snapshot::nomad::Node;

/// One unmet need that prevents one group from being placed.
pub struct UnmetNeed<'a> {
    pub cluster: &'a Cluster<'a>,
    pub group: Group<'a>,
    pub placement: &'a Placement,
    pub blame: Blame<'a>,
}

/// Runs a check on each need that blocks placement, for each group in scope.
pub fn for_each_unmet_need<F: Faults>(
    cluster: &Cluster,
    check: fn(&UnmetNeed) -> Seen<F>,
) -> Seen<Vec<Fault>> {
    for_each::of(cluster.groups(), |group| {
        let Some(placement) = Placement::of(cluster, group)? else { return Ok(Vec::new()) };
        for_each::of(placement.blame(), |blame| {
            check(&UnmetNeed { cluster, group, placement: &placement, blame })
        })
    })
}

impl UnmetNeed<'_> {
    /// A fault with this case's subjects, severity, evidence, merge key and causal links.
    pub fn fault(&self, summary: impl Display) -> Fault {
        let subject = Subject::from(self.group).part(self.blame.need);
        let fault = unplaced_fault(self.cluster, self.group, self.placement, subject, summary)
            .also(self.blame.nodes.iter().map(|(row, _)| Subject::node(&row.name)))
            .merge(
                (JobKey::origin(self.group.job), self.blame.need.to_string()),
                format!("{} cannot get {}", JobKey::origin(self.group.job), self.blame.need),
            )
            .in_job_file(self.group.job, self.group.path())
            .explains([State::Unplaced(self.group.into())])
            .caused_by(nodes_out_of_service(self.cluster, self.group, self.placement))
            .caused_by(self.repairs_that_would_make_room());
        self.with_what_nodes_have(fault)
    }

    /// Adds what each blamed node has in place of the need, as evidence.
    pub fn with_what_nodes_have(&self, fault: Fault) -> Fault {
        let source = |has: &Actual| {
            let first = self.blame.nodes.iter().find(|(_, unmet)| unmet.has == *has);
            match (self.blame.need, first) {
                (Need::Datacenter(_) | Need::Pool(_), _) | (_, None) => nomad::nodes().to_string(),
                (_, Some((_, unmet))) if unmet.temporary => nomad::allocs().to_string(),
                (_, Some((row, _))) => nomad::node(&row.id).to_string(),
            }
        };
        let unit = match self.blame.need {
            Need::Resource(resource, _) => format!("{} on ", resource.unit()),
            _ => String::new(),
        };
        self.blame.values().into_iter().fold(fault, |fault, (has, nodes)| {
            fault.seen(source(has), format!("{unit}{}: {has}", list(nodes)))
        })
    }

    /// If the other nodes are full, the nodes that lack only a driver, Consul or Vault may be what
    /// is missing.
    fn repairs_that_would_make_room(&self) -> Vec<State> {
        let repairs = |row: &Row| -> Option<Vec<State>> {
            let node = || row.id.clone();
            let state = |unmet: &Unmet| match &unmet.need {
                Need::Driver(driver) => {
                    Some(State::DriverDown { node: node(), driver: driver.clone() })
                }
                Need::Dependency(Dependency::Consul | Dependency::ConsulGrpc) => {
                    Some(State::NotDetected(node(), Product::Consul))
                }
                Need::Dependency(Dependency::Vault) => {
                    Some(State::NotDetected(node(), Product::Vault))
                }
                _ => None,
            };
            row.unmet.iter().map(state).collect()
        };
        let rows = self.placement.rows.iter().filter(|_| self.blame.is_temporary());
        rows.filter_map(repairs).flatten().collect()
    }

    /// For a group that has too few suitable nodes: names the nodes that fail only one need.
    pub fn with_nearly_suitable_nodes(&self, fault: Fault) -> Fault {
        let rows = self.placement.rows.iter().filter_map(|row| match &row.unmet[..] {
            [first, rest @ ..]
                if !first.temporary && rest.iter().all(|it| it.need == first.need) =>
            {
                Some((&row.name, first))
            }
            _ => None,
        });
        // A job's own constraints are more likely to be meant than a node's settings.
        let is_constraint = |unmet: &Unmet| matches!(unmet.need, Need::Constraint(_));
        let Some((_, first)) = rows.clone().min_by_key(|(_, it)| is_constraint(it)) else {
            return fault;
        };
        let Unmet { need, has, .. } = first;
        let nodes = list(rows.filter(|(_, it)| (&it.need, &it.has) == (need, has)).map(|it| it.0));
        let cause = format!("{}. Only the need for {need} keeps out {nodes} ({has})", fault.cause);
        fault.cause(cause).with(setting_behind(need), |fault, key| {
            let fix = format!("{}. Or check {key} on {nodes}", fault.fix.text);
            fault.fix(Risk::Safe, fix)
        })
    }

    /// This case, limited to the nodes that pass `test`. `None` if no node passes.
    pub fn on_nodes(&self, test: impl Fn(&Node) -> bool) -> Option<Self> {
        let passes = |(row, _): &(&Row, _)| self.cluster.node_if_read(&row.id).is_some_and(&test);
        let nodes: Vec<_> = self.blame.nodes.iter().copied().filter(passes).collect();
        (!nodes.is_empty())
            .then_some(Self { blame: Blame { need: self.blame.need, nodes }, ..*self })
    }

    /// For each blamed node, the state "a file has this setting, but the agent has not loaded it".
    pub fn setting_missing(&self, key: impl Display) -> Vec<State> {
        self.blame
            .nodes
            .iter()
            .map(|(row, _)| State::setting_missing(&row.id, key.to_string()))
            .collect()
    }

    /// The blamed node that runs on this host, whose files nclu can show, or else the first.
    pub fn example_node(&self) -> Seen<&Node> {
        let rows = || self.blame.nodes.iter().map(|(row, _)| row);
        let local = rows().find(|row| is_on_this_host(self.cluster, &row.id));
        self.cluster.node(&local.unwrap_or(&self.blame.nodes[0].0).id)
    }

    /// Adds the lines that set these keys on a blamed node. This connects to no node.
    pub fn with_settings(&self, fault: Fault, keys: &[&str]) -> Fault {
        fault.with(self.example_node().ok(), |fault, node| {
            fault.set_by(&AgentSettings::of_nearby_node(self.cluster, &node.id, &node.name), keys)
        })
    }

    pub fn node_names(&self) -> String {
        list(self.blame.nodes.iter().map(|(row, _)| &row.name))
    }

    /// Collects names from all nodes, as candidates for a spelling suggestion.
    pub fn on_any_node<'a, I>(&'a self, names: impl Fn(&'a Node) -> I) -> Vec<&'a str>
    where
        I: IntoIterator<Item = &'a str>,
    {
        let nodes = self.placement.rows.iter().filter_map(|row| self.cluster.node_if_read(&row.id));
        nodes.flat_map(names).collect()
    }
}

/// The settings of a client that most often decide whether its node meets the need.
fn setting_behind(need: &Need) -> Option<&'static str> {
    Some(match need {
        Need::Pool(_) => "client.node_pool",
        Need::Datacenter(_) => "datacenter",
        Need::Dependency(Dependency::Consul) => "consul.address",
        Need::Dependency(Dependency::Vault) => "vault.enabled and vault.address",
        Need::Dependency(Dependency::CniPlugins) | Need::NetworkMode(_) => "client.cni_path",
        Need::Driver(_) => "the driver's plugin block",
        Need::HostNetwork(_) => "client.host_network",
        Need::HostVolume(_) => "client.host_volume",
        Need::Resource(Resource::Cpu, _) => "client.reserved.cpu",
        Need::Resource(Resource::Memory, _) => "client.reserved.memory",
        Need::Resource(Resource::Disk, _) => "client.reserved.disk",
        Need::DynamicPorts(_) => "client.min_dynamic_port and client.max_dynamic_port",
        _ => return None,
    })
}

/// An error if the job is missing allocations now. A note if waiting is likely to fix the problem.
pub fn unplaced_fault(
    cluster: &Cluster,
    group: Group,
    placement: &Placement,
    subject: impl Into<Subject>,
    summary: impl Display,
) -> Fault {
    const LONG_QUEUE: jiff::SignedDuration = jiff::SignedDuration::from_hours(1);
    let (demand, blame) = (&placement.demand, placement.blame());
    let is_full = !blame.is_empty() && blame.iter().all(Blame::is_temporary);
    let is_stopping = |(row, _): &(&Row, _)| {
        cluster
            .allocs_on(&row.id)
            .unwrap_or_default()
            .iter()
            .any(|alloc| !alloc.is_live() && !alloc.has_ended())
    };
    let since = demand.blocked.as_ref().map(|(since, _)| *since);
    let is_queued =
        is_full && group.job.is_batch() && since.is_none_or(|it| cluster.age(it) < LONG_QUEUE);
    let is_too_new = since.is_some_and(|since| cluster.is_fresh(since))
        && (!placement.lacks_room()
            || (is_full && blame.iter().flat_map(|blame| &blame.nodes).any(is_stopping)));
    let severity = match demand.wanted {
        _ if is_queued => Severity::Note,
        None if !placement.runs_nowhere() => Severity::Warning,
        // A system job stops when its nodes do, and other rules report those nodes.
        None if blame.is_empty()
            && placement.out_of_service().next().is_some()
            && !group.job.proposed =>
        {
            Severity::Note
        }
        Some(_) if demand.running >= group.count => Severity::Warning,
        _ => Severity::Error,
    };
    Fault::new(severity, subject, summary).note_while(is_too_new)
}

/// The out-of-service nodes that explain the missing allocations: either they are the only
/// suitable nodes, or the group ran on them.
pub fn nodes_out_of_service(cluster: &Cluster, group: Group, placement: &Placement) -> Vec<State> {
    let allocs = cluster.allocs_of(group).unwrap_or_default();
    let ran_on = |id: &str| {
        allocs.iter().any(|alloc| alloc.node_id == id && alloc.job_version == group.job.version)
    };
    let are_only_suitable_nodes = placement.blame().is_empty();
    let is_system = placement.demand.wanted.is_none();
    let out_of_service = placement
        .out_of_service()
        .filter(|row| are_only_suitable_nodes || (!is_system && ran_on(&row.id)));
    out_of_service.map(|row| State::NodeTakesNoWork(row.id.clone())).collect()
}

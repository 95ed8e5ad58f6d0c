//! Compares every node with every requirement. Nodes with the same unmet needs share a row.

use indexmap::IndexMap;
use itertools::Itertools;

use crate::facts::{Group, JobKey};
use crate::finding::Table;
use crate::model::placement::{Actual, CsiProblem, Need, Placement, Resource, Row, Unmet};
use crate::text::prose::{count, list};

pub fn table(group: Group, placement: &Placement) -> Table {
    let demand = &placement.demand;
    let title = match demand.wanted {
        Some(wanted) => format!(
            "Nodes for {group}: {} wanted, room for {}",
            count(wanted, "more allocation"),
            placement.room().min(wanted)
        ),
        None => {
            format!(
                "Nodes that do not run {group} (placed on {})",
                count(demand.served.len(), "node")
            )
        }
    };
    let mut table = Table::new("placement", title, &["nodes", "needs", "node_has"]);
    let mut by_unmet_needs = IndexMap::<Vec<&Need>, Vec<&Row>>::new();
    for row in placement.rows.iter().sorted_by_key(|row| row.distance()) {
        by_unmet_needs
            .entry(row.unmet.iter().map(|unmet| &unmet.need).collect())
            .or_default()
            .push(row);
    }
    for (needs, rows) in by_unmet_needs {
        let mut names = list(rows.iter().map(|row| &row.name));
        if needs.is_empty() {
            let limits = rows
                .iter()
                .flat_map(|row| &row.limits)
                .map(|limit| format!("{}: {}", limit.need, limit.has))
                .unique();
            table.row([names.clone(), "(all met)".to_owned(), list(limits)]);
        }
        for (index, need) in needs.iter().enumerate() {
            let values = list(rows.iter().map(|row| &row.unmet[index].has).unique());
            table.row([std::mem::take(&mut names), need.to_string(), values]);
        }
    }
    if let Some(closest) = placement.closest().filter(|_| placement.lacks_room()) {
        table.note(format!(
            "Closest: {}. To place an allocation on this node, {}.",
            closest.name,
            closest.unmet.iter().map(|unmet| smallest_change(unmet, closest)).join("; and ")
        ));
        if !group.job.parent_id.is_empty() {
            table.note(format!("Make any change in the parent, {}.", JobKey::origin(group.job)));
        }
    }
    if let Some((_, Some(failure))) = &demand.blocked {
        let differs = if placement.lacks_room() {
            ""
        } else {
            "nclu finds room, but the scheduler does not. "
        };
        table.note(format!("{differs}The scheduler says: {failure}."));
    }
    if !placement.lacks_room() || placement.blame().iter().any(|blame| blame.is_temporary()) {
        table.note("nclu does not check quotas, preemption, or the state of dynamic host volumes.");
    }
    table
}

/// The smallest change that meets a need on one node.
fn smallest_change(unmet: &Unmet, row: &Row) -> String {
    let (need, has) = (&unmet.need, &unmet.has);
    match need {
        Need::InService => format!("bring {} back into service", row.name),
        Need::Datacenter(_) => format!("add \"{has}\" to the job's datacenters"),
        Need::Pool(_) => format!("set node_pool = \"{has}\""),
        Need::Constraint(written) | Need::Distinct(written) if *has == Actual::NotSet => {
            match written.constraint.l_target.trim_start_matches("${").trim_end_matches('}') {
                target if target.starts_with("meta.") || target == "node.class" => {
                    format!("set {target} on the node, or remove the constraint")
                }
                target => {
                    format!("remove the constraint on {target}, which the node does not report")
                }
            }
        }
        Need::Constraint(written) => match written.constraint.unbraced_target() {
            Some(meant) => format!("write the constraint's attribute as {meant}"),
            None => {
                format!("change the constraint on {} to accept {has}", written.constraint.l_target)
            }
        },
        Need::Distinct(_) => format!("remove {need}"),
        Need::Driver(_) | Need::NetworkMode(_) | Need::Dependency(_) => {
            format!("make {need} available on the node")
        }
        Need::HostVolume(_) if matches!(has, Actual::Volume(_)) => {
            format!("use another volume, because {need} is {has}")
        }
        Need::HostVolume(_) if !unmet.by_design => {
            format!("make {need} writable, or request the volume as read-only")
        }
        Need::HostVolume(_) => format!("define {need} on the node"),
        Need::HostNetwork(_) => {
            format!("define {need} on the node, with an address that the node has")
        }
        Need::CsiVolume { plugin, problem, .. } => match problem {
            CsiProblem::NotFound => format!("register {need}, or correct the volume's source"),
            CsiProblem::ControllerDown => format!("restore the controller of plugin \"{plugin}\""),
            CsiProblem::NodePlugin => {
                format!(
                    "make sure that plugin \"{plugin}\" runs on the node, is healthy and is below \
                     its volume limit"
                )
            }
            CsiProblem::Topology => format!("use a volume that can be reached from {has}"),
            CsiProblem::Claimed => format!("release the other claim on {need}"),
        },
        Need::Resource(Resource::Allocations, _) => "raise the node's node_max_allocs".to_owned(),
        Need::Device(_) if unmet.by_design => {
            format!("add {need} to the node, or remove the device from the job")
        }
        Need::Resource(..) | Need::Device(_) => {
            format!("request less than {need} (the node has {has})")
        }
        Need::DynamicPorts(_) => "widen the node's range of dynamic ports".to_owned(),
        Need::Port(port) => format!("use a port other than {port}"),
    }
}

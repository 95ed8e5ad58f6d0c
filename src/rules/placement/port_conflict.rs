use crate::model::placement::{Actual, Need};
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};

pub const RULE: Rule = Rule {
    id: "port-conflict",
    title: "A static port is in use on every suitable node",
    fault: "Another job, or the running version of the same job, holds the port. Or the count plus \
        canaries is larger than the number of nodes, or the client reserves the port. The \
        scheduler does not say what holds the port, but nclu does.",
    not_a_fault: "The same port on different addresses. Equal `to` values. Ports of allocations \
        that have ended.",
    fix: "Use a dynamic port or another static port. Or remove the canary, or add nodes.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let Need::Port(port) = case.blame.need else { return Ok(None) };
    let (group, values) = (case.group, case.blame.values());
    let Some(&(obstacle, _)) = values.first() else { return Ok(None) };
    let is_held_by_itself = match obstacle {
        Actual::PortFree(_) => true,
        Actual::PortHeld { job, .. } => *job == group.job_key(),
        _ => false,
    };
    let reserved_by = if let Actual::PortReserved(key) = obstacle { Some(key) } else { None };
    let elsewhere = "use a dynamic port, which the task finds in its NOMAD_PORT variable. Or use \
                     another static port";
    let (cause, fix) = if let Some(key) = reserved_by {
        (format!("{key} keeps the port from jobs"), elsewhere)
    } else if case.placement.demand.canaries && is_held_by_itself {
        (
            format!(
                "the update block has canary, so a new allocation runs at the same time as the \
                 old version. The port is {obstacle}"
            ),
            "deploy without canaries, add a node, or use a dynamic port",
        )
    } else if is_held_by_itself {
        (
            format!(
                "a static port allows only one allocation per node, but count is {}",
                group.count
            ),
            "lower the count, add nodes, or use a dynamic port",
        )
    } else {
        (format!("the port is {obstacle}"), elsewhere)
    };
    let fault = case
        .fault(format!("{group} needs port {port}, which is not free on {}", case.node_names()))
        .cause(cause)
        .in_job_file(group.job, format!("{}/Networks/0", group.path()))
        .underlining(&port.to_string(), None)
        .fix(Risk::Safe, fix);
    // Callers may depend on the port of the allocations that run.
    let fault = match is_held_by_itself {
        true => case.with_count_that_fits(fault),
        false => fault.with(static_key(group, *port), |fault, path| {
            fault.edit_job(group.job, &path, Edit::remove())
        }),
    };
    Ok(Some(fault.with(reserved_by, |fault, key| case.with_settings(fault, &[key]))))
}

/// The path of the `static` key that asks for this port.
fn static_key(group: Group, number: i64) -> Option<String> {
    let of_tasks = group.spec.tasks.iter().map(|task| {
        (format!("{}/Tasks/{}/Resources", group.path(), task.name), &task.resources.networks)
    });
    [(group.path(), &group.spec.networks)].into_iter().chain(of_tasks).find_map(|(path, all)| {
        let port = all.first()?.reserved_ports.iter().find(|port| port.value == number)?;
        Some(format!("{path}/Networks/0/ReservedPorts/{}/Value", port.label))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn names_the_job_that_holds_the_port() {
        Fixture::recorded("placement-ports-and-hosts-1")
            .fires(&RULE, &["admin-portal", "18443", "edge-proxy"]);
    }

    #[test]
    fn the_same_port_on_another_address_is_no_conflict() {
        let elsewhere = |held: &mut serde_json::Value| {
            held["AllocatedResources"]["Shared"]["Ports"][0]["HostIP"] = "10.9.9.9".into()
        };
        Fixture::recorded("placement-ports-and-hosts-1")
            .edit_each("nomad /v1/allocations?namespace=*&resources", elsewhere)
            .silent(&RULE);
    }

    /// Edited: the client reserves a range with the port.
    #[test]
    fn names_the_setting_that_reserves_the_port() {
        let reserved = serde_json::json!({"ReservedHostPorts": "22, 18000-19000"});
        Fixture::recorded("placement-ports-and-hosts-1")
            .edit("nomad /v1/node/", |it| it["ReservedResources"]["Networks"] = reserved.clone())
            .fires(&RULE, &["client.reserved.reserved_ports keeps the port"]);
    }
}

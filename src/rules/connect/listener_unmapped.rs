use super::{each_member, job_of};
use crate::model::mesh::{Entrance, Member};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "gateway-listener-unmapped",
    title: "An ingress gateway's listener cannot be reached from the host",
    fault: "In bridge mode a listener binds inside the allocation's network, and Nomad maps no port for \
        it. The host refuses that port, or offers the listener at a dynamic one that nothing advertises.",
    not_a_fault: "Host and CNI networking, and address_mode = \"alloc\". A dynamic port that a service advertises by its label.",
    fix: "Add a port with `static` and `to` both set to the listener's port.",
    check: |cluster| each_member(cluster, check),
};

fn check(_: &Cluster, member: &Member) -> Seen<Vec<Fault>> {
    let group = member.group();
    let faults = member.listeners().iter().enumerate().filter_map(|(at, listener)| {
        let (port, subject) = (listener.port, Subject::from(member).part(listener.port));
        let fault = match member.entrance(listener) {
            Entrance::Direct | Entrance::Mapped(_) => return None,
            Entrance::Unadvertised(mapped) => Fault::warning(subject, format!("{member} offers port {port} on a port that nobody is told"))
                .cause(format!("\"{}\" has no static port, and no service is registered with it", mapped.label))
                .seen(job_of(member), format!("port \"{}\" has to = {port}, and no static", mapped.label))
                .fix(Risk::RestartsTasks, format!("set static = {port} on it, or make it the port of the gateway's service"))
                .likely(),
            Entrance::Unmapped => {
                // Another task of the group could be its only client, over loopback.
                let severity = if group.tasks.len() > 1 { Severity::Warning } else { Severity::Error };
                Fault::new(severity, subject, format!("{member} listens on port {port}, which is not mapped to the host"))
                    .cause("in bridge mode a listener binds inside the allocation's network, and Nomad maps no port for it")
                    .seen(job_of(member), format!("the group's network is bridge, and none of its ports leads to {port}"))
                    .fix(Risk::RestartsTasks, format!("add a port with static = {port} and to = {port} to the group's network"))
            }
        };
        Some(fault.in_job_file(group.job, member.path(&format!("/Gateway/Ingress/Listeners/{at}/Port"))))
    });
    Ok(faults.collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::*;
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited to a gateway on port 889, whose service has the port "http".
    fn network(mode: &str, label: &str, value: u16, to: u16) -> Fixture {
        let network =
            json!([{"Mode": mode, "ReservedPorts": [{"Label": label, "Value": value, "To": to}]}]);
        let gateway = working_mesh().gateway(json!({"Port": 889}));
        gateway
            .edit_group("storefront", |group| group["Networks"] = network.clone())
            .linting("storefront")
            .offline()
    }

    #[test]
    fn a_bridged_listener_needs_a_port_that_leads_to_it() {
        network("bridge", "http", 889, 80).fires(&RULE, &["static = 889 and to = 889"]);
        network("bridge", "in", 889, 0).silent(&RULE);
        network("bridge", "in", 80, 889).silent(&RULE);
        network("host", "http", 0, 0).silent(&RULE);
    }

    #[test]
    fn a_dynamic_port_must_be_advertised() {
        network("bridge", "in", 0, 889).fires(&RULE, &["nobody is told"]);
        network("bridge", "http", 0, 889).silent(&RULE);
    }
}

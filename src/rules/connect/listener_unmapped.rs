use super::{each_member, job_source};
use crate::model::mesh::{ListenerAccess, Member};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "gateway-listener-unmapped",
    title: "An ingress gateway's listener cannot be reached from the host",
    fault: "In bridge mode, a listener binds inside the allocation's network, and Nomad maps no \
        port for it. The host then refuses connections to that port. Or the listener is mapped to \
        a dynamic port that no service advertises.",
    not_a_fault: "Host and CNI networking, and address_mode = \"alloc\". A dynamic port that a \
        service advertises by its label.",
    fix: "Add a port with `static` and `to` both set to the listener's port.",
    check: |cluster| each_member(cluster, check),
};

fn check(_: &Cluster, member: &Member) -> Seen<Vec<Fault>> {
    let group = member.group();
    let faults = member.listeners().iter().enumerate().filter_map(|(index, listener)| {
        let (port, subject) = (listener.port, Subject::from(member).part(listener.port));
        let fault = match member.listener_access(listener) {
            ListenerAccess::Direct | ListenerAccess::Mapped(_) => return None,
            ListenerAccess::Unadvertised(mapped) => {
                unadvertised(member, subject, port, &mapped.label)
            }
            ListenerAccess::Unmapped => unmapped(member, subject, port),
        };
        let path = member.path(&format!("/Gateway/Ingress/Listeners/{index}/Port"));
        Some(fault.in_job_file(group.job, path))
    });
    Ok(faults.collect())
}

fn unadvertised(member: &Member, subject: Subject, port: i64, label: &str) -> Fault {
    let summary = format!("{member} maps port {port} to a dynamic port that no service advertises");
    let cause = format!("port \"{label}\" is not static, and no service is registered with it");
    let fix = format!(
        "set static = {port} on port \"{label}\", or use that port for the gateway's service"
    );
    let block = format!("port {label}");
    Fault::warning(subject, summary)
        .cause(cause)
        .seen(job_source(member), format!("port \"{label}\" has to = {port}, and no static"))
        .fix(Risk::Safe, fix)
        .edit_job(member.group().job, &network(member), Edit::set(json!({block: {"static": port}})))
        .likely()
}

fn unmapped(member: &Member, subject: Subject, port: i64) -> Fault {
    // The listener's only client could be another task of the group, over loopback.
    let severity = if member.group().tasks.len() > 1 { Severity::Warning } else { Severity::Error };
    let summary = format!("{member} listens on port {port}, which is not mapped to the host");
    let evidence =
        format!("the group's network mode is bridge, and none of its ports maps to {port}");
    let fix = format!("add a port with static = {port} and to = {port} to the group's network");
    let block = json!({format!("port listener_{port}"): {"static": port, "to": port}});
    Fault::new(severity, subject, summary)
        .permanent()
        .cause(
            "in bridge mode, a listener binds inside the allocation's network. Nomad does not map \
             a port for the listener",
        )
        .seen(job_source(member), evidence)
        .fix(Risk::Safe, fix)
        .edit_job(member.group().job, &network(member), Edit::add(block))
}

fn network(member: &Member) -> String {
    format!("{}/Networks/0", member.group().path())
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
        network("bridge", "in", 0, 889).fires(&RULE, &["no service advertises"]);
        network("bridge", "http", 0, 889).silent(&RULE);
    }
}

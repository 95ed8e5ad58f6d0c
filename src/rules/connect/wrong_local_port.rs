use super::{each_member, job_of};
use crate::model::mesh::{Member, Routing};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "sidecar-wrong-local-port",
    title: "A sidecar hands calls to the host's side of a mapped port",
    fault: "A service whose port is a label is registered with the port on the host, and Consul tells the \
        sidecar to hand incoming calls to that number inside the allocation. The application listens on \
        the label's `to`, so checks pass and every call through the mesh fails.",
    not_a_fault: "A numeric port, a label without `to`, local_service_port, or address_mode = \"alloc\". \
        It is a note for a service that has upstreams and that nothing is known to call.",
    fix: "Set local_service_port in the sidecar's proxy block, or give the service the number as its port.",
    check: |cluster| each_member(cluster, check),
};

fn check(cluster: &Cluster, member: &Member) -> Seen<Option<Fault>> {
    let Some(port) = member.misdirected_port() else { return Ok(None) };
    // Consul has the last word on a job that runs: it may have been told otherwise.
    let registered =
        if member.is_proposed() { &[][..] } else { member.registered(cluster).unwrap_or_default() };
    let dialled: Vec<_> = registered
        .iter()
        .filter_map(|proxy| Some(proxy.service.proxy.as_ref()?.local_service_port))
        .collect();
    let wrong = dialled.iter().find(|dialled| **dialled != port.to);
    if wrong.is_none() && !dialled.is_empty() {
        return Ok(None);
    }
    let host_port = match wrong.copied().unwrap_or(port.value) {
        0 => "a dynamic port".into(),
        number => format!("port {number}"),
    };
    let (label, to) = (&port.label, port.to.to_string());
    let fault = Fault::new(severity(cluster, member), member, format!("{member} hands calls to {host_port}, and the application is on {to}"))
        .also([Subject::service(&member.name)])
        .cause(format!("the label \"{label}\" stands for the port on the host, and the sidecar dials that number inside the allocation"))
        .seen(job_of(member), format!("the service's port is \"{label}\", which maps {host_port} to {to}"))
        .with(wrong, |fault, wrong| fault.seen(consul::mesh_instances(&member.name, ""), format!("LocalServicePort is {wrong}")))
        .fix(Risk::RestartsTasks, format!("set port = \"{to}\" on the service, or keep the label and set local_service_port = {to} in sidecar_service.proxy"))
        .in_job_file(member.group().job, format!("{}/PortLabel", member.service.path()))
        .underlining(label, Some(&to));
    Ok(Some(fault))
}

/// A sidecar may be there only for the calls that its service makes.
fn severity(cluster: &Cluster, member: &Member) -> Severity {
    let calls_it = |caller: Member| caller.calls().iter().any(|call| call.to == member.name);
    let is_called = matches!(member.routing(), Some((_, Routing::ThroughMesh)))
        || Member::in_scope(cluster).any(calls_it)
        || Member::everywhere(cluster).is_ok_and(|mut members| members.any(calls_it));
    match member.calls().is_empty() {
        _ if is_called => Severity::Error,
        true => Severity::Warning,
        false => Severity::Note,
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_label_with_another_to_is_an_error_for_a_service_that_is_called() {
        assert_eq!(
            settled("mesh-7").fires(&RULE, &["LocalServicePort is 27115", "8080"]).severity,
            Severity::Error
        );
        working_mesh().silent(&RULE);
    }

    #[test]
    fn the_file_alone_shows_it() {
        let fault = settled("mesh-7").linting("payments").offline().fires(&RULE, &["27115"]);
        assert_eq!(
            (fault.severity, fault.job_location.unwrap().replacement.as_deref()),
            (Severity::Warning, Some("8080"))
        );
    }

    #[test]
    fn each_way_of_naming_the_inner_port_mends_it() {
        let mends: [fn(&mut serde_json::Value); 3] = [
            |group| group["Services"][0]["AddressMode"] = "alloc".into(),
            |group| {
                group["Services"][0]["Connect"]["SidecarService"]["Proxy"]["LocalServicePort"] =
                    8080.into()
            },
            |group| group["Networks"][0]["ReservedPorts"][0]["Value"] = 8080.into(),
        ];
        for mend in mends {
            settled("mesh-7").edit_group("payments", mend).linting("payments").silent(&RULE);
        }
    }

    #[test]
    fn it_is_a_note_for_a_sidecar_that_only_makes_calls() {
        let caller = working_mesh().edit_group("storefront", |group| {
            group["Networks"][0]["DynamicPorts"][0]["To"] = 3000.into()
        });
        assert_eq!(caller.fires(&RULE, &["storefront-web"]).severity, Severity::Note);
    }
}

use super::{each_member, job_source};
use crate::model::mesh::{Member, Routing};
use crate::rules::identity::nomad_steps;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "sidecar-wrong-local-port",
    title: "A sidecar forwards to the host port, not to the port that the app listens on",
    fault: "A service whose port is a label is registered with the host port. Consul tells the \
        sidecar to forward incoming requests to that port number inside the allocation. But the \
        application listens on the port's `to` value. The health checks pass, and every request \
        through the mesh fails.",
    not_a_fault: "A numeric port, a port without `to`, local_service_port, or address_mode = \
        \"alloc\". The finding is a note if the service has upstreams and no known caller.",
    fix: "Set local_service_port in the sidecar's proxy block, or set the service's port to the \
        port number.",
    check: |cluster| each_member(cluster, check),
};

fn check(cluster: &Cluster, member: &Member) -> Seen<Option<Fault>> {
    let Some(port) = member.misdirected_port() else { return Ok(None) };
    // For a running job, trust Consul: the registration may differ from the job.
    let registered =
        if member.is_proposed() { &[][..] } else { member.registered(cluster).unwrap_or_default() };
    let local_ports: Vec<_> = registered
        .iter()
        .filter_map(|proxy| Some(proxy.service.proxy.as_ref()?.local_service_port))
        .collect();
    let wrong = local_ports.iter().find(|local| **local != port.to);
    if wrong.is_none() && !local_ports.is_empty() {
        return Ok(None);
    }
    let host_port = match wrong.copied().unwrap_or(port.value) {
        0 => "a dynamic host port".into(),
        number => format!("host port {number}"),
    };
    let (label, to) = (&port.label, port.to.to_string());
    let summary =
        format!("{member} forwards to {host_port}, but the application listens on port {to}");
    let fault = Fault::new(severity(cluster, member), member, summary)
        .permanent()
        .also([Subject::service(&member.name)])
        .cause(format!(
            "the label \"{label}\" means the host port, and the sidecar connects to that port \
             number inside the allocation"
        ))
        .seen(
            job_source(member),
            format!("the service's port is \"{label}\", which maps {host_port} to {to}"),
        )
        .with(wrong, |fault, wrong| {
            fault.seen(
                consul::mesh_instances(&member.name, ""),
                format!("LocalServicePort is {wrong}"),
            )
        })
        .fix(
            Risk::Safe,
            format!(
                "keep the label and set local_service_port = {to} in the proxy block of \
                 sidecar_service, and replace the allocations. Or set port = \"{to}\" on the \
                 service"
            ),
        )
        .edit_job(
            member.group().job,
            &member.path("/SidecarService"),
            Edit::set(json!({"proxy": {"local_service_port": port.to}})),
        )
        // Nomad makes this change in place, and does not register the sidecar again.
        .steps(nomad_steps::replace_all(cluster, member.group()))
        .in_job_file(member.group().job, format!("{}/PortLabel", member.service.path()))
        .underlining(label, Some(&to));
    Ok(Some(fault))
}

/// A service may have a sidecar only for its upstreams, and then this port does not matter.
fn severity(cluster: &Cluster, member: &Member) -> Severity {
    let calls_it = |caller: Member| caller.calls().iter().any(|call| call.to == member.name);
    let is_called = matches!(member.routing(cluster), Some((_, Routing::ThroughMesh)))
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
    fn the_job_file_alone_shows_the_fault() {
        let fault = settled("mesh-7").linting("payments").offline().fires(&RULE, &["27115"]);
        assert_eq!(
            (fault.severity, fault.job_location.unwrap().replacement.as_deref()),
            (Severity::Warning, Some("8080"))
        );
    }

    #[test]
    fn each_way_of_naming_the_inner_port_fixes_the_fault() {
        let fixes: [fn(&mut serde_json::Value); 3] = [
            |group| group["Services"][0]["AddressMode"] = "alloc".into(),
            |group| {
                group["Services"][0]["Connect"]["SidecarService"]["Proxy"]["LocalServicePort"] =
                    8080.into()
            },
            |group| group["Networks"][0]["ReservedPorts"][0]["Value"] = 8080.into(),
        ];
        for fix in fixes {
            settled("mesh-7").edit_group("payments", fix).linting("payments").silent(&RULE);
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

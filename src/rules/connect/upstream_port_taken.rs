use super::{each_call, job_source};
use crate::model::mesh::{Call, Member, Via};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "upstream-port-taken",
    title: "An upstream listens on the application's own port",
    fault: "The sidecar and the application share the allocation's loopback interface. If an \
        upstream's `local_bind_port` is also the port of a service in the group, only the process \
        that starts first can bind the port. That process also gets the requests that are meant \
        for the other process.",
    not_a_fault: "An upstream with its own `local_bind_address`. A `local_bind_port` that equals \
        only the host port of a mapped port.",
    fix: "Give the upstream another `local_bind_port`.",
    check: |cluster| each_call(cluster, check),
};

fn check(_: &Cluster, call: &Call) -> Seen<Option<Fault>> {
    let Via::Upstream(upstream) = call.via else { return Ok(None) };
    let Some(service) = call.from.service_on_same_port(upstream) else { return Ok(None) };
    let (port, member) = (upstream.local_bind_port, &call.from);
    let summary = format!(
        "{member} binds upstream \"{}\" to port {port}, which the application also uses",
        call.to
    );
    let (job, path) = (member.group().job, call.path.trim_end_matches("/DestinationName"));
    let edit = Edit::set(json!({"local_bind_port": free_port(member, port)}));
    let edit = Step::edit_job(job, path, edit)
        .to("also change the port in the application, unless it reads NOMAD_UPSTREAM_ADDR_…");
    let fault = Fault::warning(call, summary)
        .likely()
        .cause(
            "the sidecar and the application cannot both listen on the port. The first to bind the \
             port gets the requests for both",
        )
        .seen(
            job_source(member),
            format!("local_bind_port is {port}, and service \"{service}\" also uses port {port}"),
        )
        .fix(
            Risk::Safe,
            "give the upstream another local_bind_port, and make the application connect to the \
             new port",
        )
        .step_in_job(job, edit)
        .in_job_file(job, format!("{path}/LocalBindPort"));
    Ok(Some(fault))
}

/// The next port that the group's job does not name.
fn free_port(member: &Member, taken: i64) -> i64 {
    let group = member.group();
    let proxies = Member::all_of(group).filter_map(|it| Some(&it.sidecar()?.proxy));
    let of_proxies = proxies.flat_map(|proxy| {
        proxy.upstreams.iter().map(|it| it.local_bind_port).chain([proxy.local_service_port])
    });
    let of_services = group.all_services().filter_map(|it| it.port_label.parse().ok());
    let mapped = group.ports().flat_map(|port| [port.to, port.value]);
    let used: Vec<_> = of_proxies.chain(of_services).chain(mapped).collect();
    // A port below 1024 needs privileges.
    (taken.max(1024)..=65535).chain(1024..taken).find(|it| !used.contains(it)).unwrap_or(taken)
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn the_applications_port_is_taken_unless_the_upstream_has_its_own_address() {
        working_mesh().silent(&RULE);
        let clash = working_mesh().service("storefront", |service| {
            service["PortLabel"] = "9090".into();
            service["Connect"]["SidecarService"]["Proxy"]["Upstreams"][0]["LocalBindPort"] =
                9090.into();
        });
        clash.clone().linting("storefront").offline().fires(&RULE, &["payments-api", "port 9090"]);
        clash.upstream("LocalBindAddress", "127.0.0.2").silent(&RULE);
    }
}

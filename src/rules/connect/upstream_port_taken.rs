use super::{each_call, job_source};
use crate::model::mesh::{Call, Via};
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
            Risk::RestartsTasks,
            "give the upstream another local_bind_port, and make the application connect to the \
             new port",
        )
        .in_job_file(member.group().job, call.path.replace("/DestinationName", "/LocalBindPort"));
    Ok(Some(fault))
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

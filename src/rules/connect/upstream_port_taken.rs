use super::{each_call, job_of};
use crate::model::mesh::{Call, Via};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "upstream-port-taken",
    title: "An upstream listens on the application's own port",
    fault: "The sidecar and the application share the allocation's loopback interface. If an upstream's \
        `local_bind_port` is the port of one of the group's services, whichever starts second cannot \
        bind it, and calls meant for the one reach the other.",
    not_a_fault: "An upstream with a `local_bind_address` of its own, and the host's side of a mapped port.",
    fix: "Give the upstream another `local_bind_port`.",
    check: |cluster| each_call(cluster, check),
};

fn check(_: &Cluster, call: &Call) -> Seen<Option<Fault>> {
    let Via::Upstream(upstream) = call.via else { return Ok(None) };
    let Some(service) = call.from.service_beside(upstream) else { return Ok(None) };
    let (port, member) = (upstream.local_bind_port, &call.from);
    let summary =
        format!("{member} offers \"{}\" on port {port}, which is the application's", call.to);
    let fault = Fault::warning(call, summary)
        .likely()
        .cause("only one of the two can listen there, and it gets the calls that are meant for the other")
        .seen(job_of(member), format!("local_bind_port is {port}, and so is the port of service \"{service}\""))
        .fix(Risk::RestartsTasks, "give the upstream another local_bind_port, and have the application call that")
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

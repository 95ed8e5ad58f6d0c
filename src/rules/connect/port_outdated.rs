use itertools::Itertools;

use super::{each_member, job_source};
use crate::model::mesh::Member;
use crate::rules::identity::nomad_steps;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "sidecar-port-outdated",
    title: "A sidecar still forwards to the port of an earlier version of its job",
    fault: "Nomad applies a change of local_service_port in place, and does not register the \
        sidecar again. The deployment succeeds, but the sidecar keeps the old port until its \
        allocation is replaced.",
    not_a_fault: "An allocation of an earlier version, during a deployment.",
    fix: "Replace the allocations.",
    check: |cluster| each_member(cluster, check),
};

fn check(cluster: &Cluster, member: &Member) -> Seen<Option<Fault>> {
    let (group, written) = (member.group(), member.sidecar().map(|it| it.proxy.local_service_port));
    let Some(written) = written.filter(|port| *port > 0 && !member.is_proposed()) else {
        return Ok(None);
    };
    let mut allocs = cluster.allocs_of(group)?;
    allocs.retain(|alloc| alloc.is_running() && alloc.job_version == group.job.version);
    let outdated = member.registered(cluster)?.iter().filter_map(|proxy| {
        let alloc = allocs.iter().find(|alloc| proxy.service.alloc_id() == Some(&alloc.id))?;
        let port = proxy.service.proxy.as_ref()?.local_service_port;
        (port != written).then_some((*alloc, port))
    });
    let (allocs, ports): (Vec<_>, Vec<_>) = outdated.unzip();
    if allocs.is_empty() {
        return Ok(None);
    }
    let ports = list(ports.iter().unique());
    let summary = format!("{member} forwards to port {ports}, but the job says {written}");
    let path = member.path("/SidecarService/Proxy/LocalServicePort");
    let fault = Fault::warning(member, summary)
        .also([Subject::service(&member.name)])
        .cause(
            "Nomad has updated the allocations in place, and has not registered the sidecar again",
        )
        .seen(job_source(member), format!("local_service_port is {written}"))
        .seen(consul::mesh_instances(&member.name, ""), format!("LocalServicePort is {ports}"))
        .in_job_file(group.job, path)
        .fix(
            Risk::RestartsTasks,
            format!("if {written} is the right port, replace the allocations"),
        )
        .steps(nomad_steps::replace(group, allocs));
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited: the job sets the port. Consul has 27115.
    fn with_port(port: i64) -> Fixture {
        settled("mesh-7").service("payments", |service| {
            service["Connect"]["SidecarService"]["Proxy"]["LocalServicePort"] = port.into()
        })
    }

    #[test]
    fn the_registered_port_must_be_the_jobs() {
        with_port(8080).fires(&RULE, &["port 27115, but the job says 8080", "nomad alloc stop"]);
        with_port(27115).silent(&RULE);
    }

    #[test]
    fn an_allocation_that_waits_for_its_update_is_no_fault() {
        with_port(8080)
            .edit("nomad /v1/job/payments?", |it| it["Version"] = 9.into())
            .silent(&RULE);
    }
}

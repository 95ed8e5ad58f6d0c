use super::{dead_end, each_call, job_of};
use crate::model::mesh::{Call, Via};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "upstream-not-in-mesh",
    title: "An upstream leads nowhere",
    fault: "The sidecar opens an upstream's local port whether or not the destination exists, and every \
        check passes. Calls fail when the name or datacenter is wrong, when the service has no sidecar, or \
        when none of its sidecars passes.",
    not_a_fault: "A name that a resolver, splitter or router sends elsewhere. A destination that is \
        starting, or that a file linted with this one brings. Peers, partitions and prepared queries are not checked.",
    fix: "Correct the name, which updates the allocation in place, or put the destination in the mesh.",
    check: |cluster| each_call(cluster, check),
};

fn check(cluster: &Cluster, call: &Call) -> Seen<Option<Fault>> {
    let Via::Upstream(upstream) = call.via else { return Ok(None) };
    let reach = call.reach(cluster)?;
    let caller = format!("\"{}\" has the upstream", call.from.name);
    let place = if upstream.datacenter.is_empty() {
        String::new()
    } else {
        format!(" in \"{}\"", upstream.datacenter)
    };
    let written =
        format!("local port {} leads to \"{}\"{place}", upstream.local_bind_port, call.to);
    let fault = dead_end::fault(cluster, call.into(), &caller, &call.to, &reach);
    Ok(fault.map(|fault| dead_end::in_job(fault, call, &reach).seen(job_of(&call.from), written)))
}

//! The service mesh.

pub mod bootstrap_failed;
pub mod env_override;
pub mod gateway_no_backend;
pub mod grpc_unreachable;
pub mod inherits_router_tags;
pub mod intention_denies;
pub mod listener_unmapped;
pub mod login_broken;
mod no_destination;
pub mod port_outdated;
pub mod protocol_mismatch;
mod proxy_fault;
pub mod proxy_unconfigured;
#[cfg(test)]
pub mod testing;
pub mod tls_mismatch;
pub mod token_missing;
pub mod upstream_not_in_mesh;
pub mod upstream_port_taken;
pub mod wrong_local_port;

use super::{Family, for_each};
use crate::facts::{Cluster, Seen};
use crate::finding::{Fault, Severity, State, Subject};
use crate::model::mesh::{self, Call, Member};

pub const FAMILY: Family = Family {
    name: "connect",
    title: "The service mesh",
    rules: &[
        token_missing::RULE,
        grpc_unreachable::RULE,
        tls_mismatch::RULE,
        env_override::RULE,
        bootstrap_failed::RULE,
        proxy_unconfigured::RULE,
        login_broken::RULE,
        upstream_not_in_mesh::RULE,
        intention_denies::RULE,
        wrong_local_port::RULE,
        port_outdated::RULE,
        upstream_port_taken::RULE,
        inherits_router_tags::RULE,
        gateway_no_backend::RULE,
        listener_unmapped::RULE,
        protocol_mismatch::RULE,
    ],
    prefetch: mesh::prefetch,
};

fn each_member<'a, F: for_each::Faults>(
    cluster: &'a Cluster,
    check: fn(&'a Cluster, &Member<'a>) -> Seen<F>,
) -> Seen<Vec<Fault>> {
    for_each::of(Member::in_scope(cluster), |member| check(cluster, &member))
}

fn each_call<'a, F: for_each::Faults>(
    cluster: &'a Cluster,
    check: fn(&'a Cluster, &Call<'a>) -> Seen<F>,
) -> Seen<Vec<Fault>> {
    for_each::of(Member::in_scope(cluster).flat_map(|member| member.all_calls(cluster)), |call| {
        let fails = State::used_service_fails(call.from.group());
        Ok(check(cluster, &call)?.into_iter().map(move |fault| {
            let is_failing = fault.severity == Severity::Error;
            fault.explains(is_failing.then(|| fails.clone()))
        }))
    })
}

impl From<&Member<'_>> for Subject {
    fn from(member: &Member) -> Self {
        Self::from(member.group()).part(&member.name)
    }
}

impl From<&Call<'_>> for Subject {
    fn from(call: &Call) -> Self {
        Self::from(&call.from).part(&call.to)
    }
}

/// The source to cite for evidence from the member's job.
fn job_source(member: &Member) -> String {
    let job = member.group().job_key();
    match member.is_proposed() {
        true => job.to_string(),
        false => crate::snapshot::endpoints::nomad::job(&job.id, &job.namespace).to_string(),
    }
}

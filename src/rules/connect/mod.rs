//! The service mesh.

use super::{Family, each};
use crate::finding::{Fault, Subject};
use crate::model::mesh::{self, Call, Member};
use crate::model::{Cluster, Seen};

mod dead_end;
mod proxy_fault;
#[cfg(test)]
pub mod testing;

rules! {
    token_missing,
    grpc_unreachable,
    tls_mismatch,
    env_override,
    bootstrap_failed,
    login_broken,
    upstream_not_in_mesh,
    intention_denies,
    wrong_local_port,
    upstream_port_taken,
    inherits_router_tags,
    gateway_no_backend,
    listener_unmapped,
    protocol_mismatch,
}

pub const FAMILY: Family =
    Family { name: "connect", title: "The service mesh", rules: RULES, foresee: mesh::foresee };

fn each_member<'a, F: each::Faults>(
    cluster: &'a Cluster,
    check: fn(&'a Cluster, &Member<'a>) -> Seen<F>,
) -> Seen<Vec<Fault>> {
    each::of(Member::in_scope(cluster), |member| check(cluster, &member))
}

fn each_call<'a, F: each::Faults>(
    cluster: &'a Cluster,
    check: fn(&'a Cluster, &Call<'a>) -> Seen<F>,
) -> Seen<Vec<Fault>> {
    each::of(Member::in_scope(cluster).flat_map(|member| member.calls()), |call| {
        check(cluster, &call)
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

/// Where evidence from the member's job comes from.
fn job_of(member: &Member) -> String {
    let job = member.group().job_key();
    match member.is_proposed() {
        true => job.to_string(),
        false => crate::snapshot::endpoints::nomad::job(&job.id, &job.namespace).to_string(),
    }
}

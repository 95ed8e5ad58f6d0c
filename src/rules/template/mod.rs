//! Templates that render nothing, wait forever, or fail.

pub mod blocked;
pub mod key_missing;
mod pointing;
pub mod query_invalid;
pub mod range_empty;
pub mod restart_storm;
mod secret_causes;
pub mod secret_field_wrong;
pub mod secret_unreadable;
#[cfg(test)]
mod testing;
pub mod token_missing;
pub mod variable_missing;

use super::Family;
use crate::facts::Cluster;
use crate::model::query::Renderer;
use crate::snapshot::endpoints::{consul, nomad};

pub const FAMILY: Family = Family {
    name: "template",
    title: "Templates",
    rules: &[
        range_empty::RULE,
        key_missing::RULE,
        variable_missing::RULE,
        query_invalid::RULE,
        token_missing::RULE,
        secret_unreadable::RULE,
        secret_field_wrong::RULE,
        restart_storm::RULE,
        blocked::RULE,
    ],
    prefetch,
};

fn prefetch(cluster: &Cluster) {
    cluster.variables().ok();
    for list in cluster.get(nomad::services()).into_iter().flatten() {
        for service in &list.services {
            cluster.get(nomad::service(&service.service_name, &list.namespace)).ok();
        }
    }
    if let Ok(local_consul) = cluster.consul() {
        local_consul.keys().ok();
        cluster.get(consul::critical_checks("")).ok();
        cluster.get(consul::warning_checks("")).ok();
        let names = local_consul.service_names().into_iter().flatten();
        for name in names.filter(|name| !name.ends_with("-sidecar-proxy")) {
            local_consul.mesh_instances(name).ok();
        }
    }
    // `nclu template` also shows optional queries, which no rule reads.
    for call in Renderer::all(cluster).flat_map(|renderer| renderer.calls(|_| true)) {
        if call.query.function.finds_instances() {
            call.trace().ok().flatten().map(|trace| call.missing_from_file(&trace));
        } else if call.query.function.reads_key() {
            call.consul().ok().flatten().map(|consul| consul.has_key(&call.target.name));
        }
    }
}

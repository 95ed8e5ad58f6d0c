//! Whether Consul's intentions let one service call another.

use super::Member;
use crate::facts::{Cluster, Consul, Seen};
use crate::snapshot::consul::Intention;
use crate::snapshot::endpoints::consul;
use crate::snapshot::{Failure, FailureKind};

/// A source that no intention names, so that Consul answers with its default.
const UNNAMED_SOURCE: &str = "0-any-service";

/// Each variant holds the intention that decides, or `None` if Consul's default decides.
#[derive(Clone, Copy)]
pub enum Access<'a> {
    Allowed(Option<&'a Intention>),
    Denied(Option<&'a Intention>),
    /// The intention's permissions allow some HTTP requests.
    ByRequest(&'a Intention),
}

impl Access<'_> {
    pub fn is_denied(self) -> bool {
        matches!(self, Self::Denied(_))
    }
}

impl<'a> Member<'a> {
    /// Whether the service named `source` may call this member.
    pub fn access_for(&self, cluster: &'a Cluster, source: &str) -> Seen<Access<'a>> {
        access(self.consul(cluster)?, source, &self.name)
    }
}

/// Does not ask for Consul's own verdict. Consul reports an intention with permissions as "denied",
/// and a snapshot cannot hold a verdict for a source that does not exist yet.
pub(super) fn access<'a>(consul: Consul<'a>, source: &str, destination: &str) -> Seen<Access<'a>> {
    let intentions = consul.cluster.get(consul::intentions(destination, consul.dc))?;
    let is_own_namespace =
        |name: &str| ["", "*"].contains(&name) || consul.reads_namespace(name).unwrap_or(false);
    let deciding_for = |source: &str| {
        intentions.values().flatten().find(|intention| {
            [source, "*"].contains(&intention.source_name.as_str())
                && intention.source_peer.is_empty()
                && is_own_namespace(&intention.source_namespace)
        })
    };
    let deciding = deciding_for(source);
    Ok(match deciding {
        Some(intention) if intention.action == "allow" => Access::Allowed(deciding),
        Some(intention) if intention.action == "deny" => Access::Denied(deciding),
        Some(intention)
            if intention.permissions.iter().any(|permission| permission.action == "allow") =>
        {
            Access::ByRequest(intention)
        }
        _ if allowed_by_default(consul, destination)? => {
            deciding.map_or(Access::Allowed(None), Access::ByRequest)
        }
        // Consul answered for the wildcard intention, and not with its default.
        _ if deciding_for(UNNAMED_SOURCE).is_some() => {
            let what = format!("requests to \"{destination}\" that match no permission");
            let reason = "an intention for all sources hides Consul's default intention policy";
            let failure = Failure::new(FailureKind::Other, reason);
            return Err(consul.cluster.mark_not_checked(what, failure));
        }
        _ => Access::Denied(deciding),
    })
}

/// Asks Consul, because both the ACL policy and `default_intention_policy` can set the default.
fn allowed_by_default(consul: Consul, destination: &str) -> Seen<bool> {
    Ok(consul
        .cluster
        .get(consul::intention_verdict(UNNAMED_SOURCE, destination, consul.dc))?
        .allowed
        == Some(true))
}

pub(super) fn prefetch(consul: Consul, destination: &str) {
    consul.cluster.get(consul::intentions(destination, consul.dc)).ok();
    allowed_by_default(consul, destination).ok();
}

//! What the mesh finds when it looks for a service.

use super::Member;
use crate::facts::{Consul, Group, Seen, all_seen};
use crate::snapshot::consul::{ConfigEntry, Instance};
use crate::snapshot::endpoints::consul;
use crate::text::near::nearest;

/// The config entries that can send a service's calls to another.
pub(super) const STEERING: [&str; 3] = ["service-router", "service-splitter", "service-resolver"];

pub enum Reach<'a> {
    Passing {
        usable: usize,
        all: usize,
    },
    /// A job that is not submitted yet brings it.
    Planned,
    /// A config entry of this kind sends calls elsewhere.
    Steered(&'static str),
    /// It is in the mesh, and every instance has a critical check.
    Failing(&'a [Instance]),
    /// A job puts it in the mesh, and nothing of that is registered.
    NotRunning,
    /// It is registered, with no sidecar.
    OutsideMesh(&'a [Instance]),
    /// It is the name of the sidecar of this service.
    ProxyOf(&'a str),
    /// With the name that was probably meant.
    Unknown(Option<String>),
    /// With those that Consul has.
    NoDatacenter(&'a [String]),
}

impl<'a> Reach<'a> {
    pub fn of(consul: Consul<'a>, name: &str) -> Seen<Self> {
        let proposed = || {
            consul.cluster.proposed_jobs().iter().flat_map(Group::all_of).flat_map(Member::all_of)
        };
        if proposed().any(|member| member.name == name && member.answers_for(name)) {
            return Ok(Self::Planned);
        }
        let is_listed = is_listed(consul, name)?;
        let proxies = if is_listed { consul.mesh_instances(name)? } else { &[] };
        if let Some(passing) = Self::passing(proxies) {
            return Ok(passing);
        }
        let (steering, providers) =
            (steered_by(consul, name), Member::providing(consul.cluster, name));
        if let Some(kind) = steering? {
            return Ok(Self::Steered(kind));
        }
        let plain = if is_listed { consul.instances(name)? } else { &[] };

        Ok(match plain {
            _ if !proxies.is_empty() => Self::Failing(proxies),
            [_, ..] if proposed().any(|member| member.answers_for(name)) => Self::Planned,
            _ if !providers?.is_empty() => Self::NotRunning,
            [first, ..] => match first.service.name.strip_suffix("-sidecar-proxy") {
                Some(service) => Self::ProxyOf(service),
                None => Self::OutsideMesh(plain),
            },
            [] => {
                let members: Vec<_> = Member::everywhere(consul.cluster)?.collect();
                Self::Unknown(meant(name, consul.service_names()?, &members))
            }
        })
    }

    /// Envoy still sends calls to an instance with a warning.
    fn passing(instances: &[Instance]) -> Option<Self> {
        let is_usable =
            |instance: &&Instance| instance.checks.iter().all(|check| check.status != "critical");
        let usable = instances.iter().filter(is_usable).count();
        (usable > 0).then_some(Self::Passing { usable, all: instances.len() })
    }
}

/// A slip of the keyboard, or the name of a job in place of its service's.
fn meant<'a>(
    typed: &str,
    listed: impl Iterator<Item = &'a str>,
    members: &[Member],
) -> Option<String> {
    let declared = members.iter().map(|member| member.name.as_str());
    let near = nearest(typed, listed.map(|name| name as &str).chain(declared));
    let of_job = members
        .iter()
        .find(|member| member.group().job.id == typed && member.answers_for(&member.name));
    of_job.map(|member| member.name.as_str()).or(near).map(str::to_owned)
}

/// What a terminating gateway finds: plain instances, or an address in a config entry.
pub(super) fn outside<'a>(consul: Consul<'a>, name: &str) -> Seen<Reach<'a>> {
    let instances = if is_listed(consul, name)? { consul.instances(name)? } else { &[] };
    if !instances.is_empty() {
        return Ok(Reach::passing(instances).unwrap_or(Reach::Failing(instances)));
    }
    let mut services =
        consul.cluster.proposed_jobs().iter().flat_map(Group::all_of).flat_map(Group::all_services);
    Ok(match entry(consul, "service-defaults", name)? {
        Some(defaults) if defaults.destination.is_some() => Reach::Steered("service-defaults"),
        _ if services.any(|service| service.registered_name().is_some_and(|own| own == name)) => {
            Reach::Planned
        }
        _ => Reach::Unknown(nearest(name, consul.service_names()?).map(str::to_owned)),
    })
}

/// The kind of config entry that sends this service's calls to another service or datacenter.
pub(super) fn steered_by(consul: Consul, name: &str) -> Seen<Option<&'static str>> {
    let steers = |entry: &ConfigEntry| {
        let mut targets =
            entry.splits.iter().chain(entry.routes.iter().map(|route| &route.destination));
        entry.redirect.is_some()
            || !entry.failover.is_empty()
            || targets.any(|to| !to.service.is_empty() && to.service != name)
    };
    let entries = all_seen(STEERING.map(|kind| entry(consul, kind, name)))?;
    Ok(STEERING
        .into_iter()
        .zip(entries)
        .find(|(_, entry)| entry.is_some_and(steers))
        .map(|(kind, _)| kind))
}

fn entry<'a>(consul: Consul<'a>, kind: &str, name: &str) -> Seen<Option<&'a ConfigEntry>> {
    let entries = consul.cluster.find(consul::config_entries(kind, consul.dc))?;
    Ok(entries.into_iter().flatten().find(|entry| entry.name == name))
}

/// False where there is no need to ask for it. A snapshot cannot hold an answer for every name
/// that a job file may bring, so there the list counts, if the token may see any service.
fn is_listed(consul: Consul, name: &str) -> Seen<bool> {
    let is_absent = !consul.cluster.proposed_jobs().is_empty()
        && !consul.service_names()?.any(|listed| listed.eq_ignore_ascii_case(name));
    Ok(!is_absent || consul.sees_all_services().is_err())
}

//! What the mesh finds when it looks for a service.

use super::Member;
use super::chain::{self, Chain, EmptySubset, entry};
use crate::facts::{Consul, Group, Seen};
use crate::snapshot::consul::Instance;
use crate::text::near::nearest;

pub enum Reach<'a> {
    Passing {
        usable: usize,
        all: usize,
    },
    /// A job that is not submitted yet declares the service.
    Planned,
    /// A config entry of this kind redirects the requests.
    Redirected(&'static str),
    /// The service is in the mesh, and every instance has a critical check.
    Failing(&'a [Instance]),
    /// The service has passing instances, but not in the subset that gets the requests.
    EmptySubset(EmptySubset<'a>),
    /// A job declares the service in the mesh, but no proxy of that job is registered.
    NotRunning,
    /// The service is registered, but has no sidecar.
    OutsideMesh(&'a [Instance]),
    /// The name belongs to the sidecar of this service.
    ProxyOf(&'a str),
    /// No service has the name. Holds the name that was probably meant.
    Unknown(Option<String>),
    /// Consul does not have the datacenter. Holds the datacenters that Consul has.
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
            let empty = chain::empty_subset(consul, name).ok().flatten();
            return Ok(empty.map_or(passing, Self::EmptySubset));
        }
        let (chain, providers) = (Chain::of(consul, name), Member::providing(consul.cluster, name));
        if let Some(kind) = chain?.redirected_by() {
            return Ok(Self::Redirected(kind));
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
                Self::Unknown(suggest_name(name, consul.service_names()?, &members))
            }
        })
    }

    fn passing(instances: &[Instance]) -> Option<Self> {
        let usable = instances.iter().filter(|instance| is_usable(instance)).count();
        (usable > 0).then_some(Self::Passing { usable, all: instances.len() })
    }
}

/// The name that was probably meant, after a typo or a job's name in place of its service's name.
fn suggest_name<'a>(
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
        Some(defaults) if defaults.destination.is_some() => Reach::Redirected("service-defaults"),
        _ if services.any(|service| service.registered_name().is_some_and(|own| own == name)) => {
            Reach::Planned
        }
        _ => Reach::Unknown(nearest(name, consul.service_names()?).map(str::to_owned)),
    })
}

/// Envoy still sends calls to an instance with a warning.
pub(super) fn is_usable(instance: &Instance) -> bool {
    instance.checks.iter().all(|check| check.status != "critical")
}

/// Whether to ask Consul for this service. A snapshot cannot hold an answer for every name that a
/// job file may use. So for a job file the service list decides, if the token may see all services.
fn is_listed(consul: Consul, name: &str) -> Seen<bool> {
    let is_absent = !consul.cluster.proposed_jobs().is_empty()
        && !consul.service_names()?.any(|listed| listed.eq_ignore_ascii_case(name));
    Ok(!is_absent || consul.sees_all_services().is_err())
}

//! Services whose name differs in each allocation, such as `db-${NOMAD_ALLOC_INDEX}`.

use std::collections::HashMap;

use itertools::Itertools;

use super::deployed::Member;
use super::entry_index::registers;
use super::{DeployedService, Listing};
use crate::facts::{Cluster, DeclaredService, Seen, all_seen};
use crate::snapshot::endpoints::nomad;

impl<'a> DeployedService<'a> {
    /// Finds each allocation's entry among the names that the job's name could expand to. `None` if
    /// the name is the same in each allocation.
    pub fn with_varying_name(
        cluster: &'a Cluster<'a>,
        service: DeclaredService<'a>,
    ) -> Seen<Option<Self>> {
        let group = service.group;
        if service.registered_name().is_some() {
            return Ok(None);
        }
        let mut allocs = cluster.allocs_of(group)?;
        allocs.retain(|alloc| alloc.job_version == group.job.version && registers(alloc, service));
        if allocs.is_empty() || group.job.proposed {
            return Ok(None);
        }
        let listings = possible_listings(cluster, service)?;
        // Up to Nomad 0.9, a service ID is a hash that does not show the allocation.
        if listings.iter().any(|it| it.alloc_id().is_none() && it.id().starts_with("_nomad-task-"))
        {
            return Ok(None);
        }
        let by_alloc: HashMap<_, _> = listings.iter().map(|it| (it.alloc_id(), *it)).collect();
        let mut members = Vec::new();
        for alloc in allocs {
            let listing = by_alloc.get(&Some(alloc.id.as_str())).copied();
            if listing.is_none() && service.is_in_consul() {
                // The allocation may be in another datacenter than the rest of its group.
                let searched = cluster.consul()?.of_service(service)?;
                if searched.used_by(cluster.node(&alloc.node_id)?)?.dc != searched.dc {
                    continue;
                }
            }
            members.push(Member { alloc, listing });
        }
        Ok(Some(Self { service, name: service.spec.name.clone(), members, listings }))
    }
}

fn possible_listings<'a>(
    cluster: &'a Cluster<'a>,
    service: DeclaredService<'a>,
) -> Seen<Vec<Listing<'a>>> {
    let start = service.name.split("${").next().unwrap_or_default();
    let end = service.name.rsplit('}').next().unwrap_or_default();
    let fixed = service.group.all_services().filter_map(|it| it.registered_name()).collect_vec();
    let is_possible = |name: &&str| {
        name.starts_with(start) && name.ends_with(end) && !fixed.iter().any(|other| other == name)
    };
    if service.is_in_consul() {
        let consul = cluster.consul()?.of_service(service)?;
        consul.sees_all_services()?;
        let names = consul.service_names()?.filter(is_possible);
        let lists = all_seen(names.map(|name| consul.instances(name)))?;
        return Ok(lists.into_iter().flatten().map(Listing::Consul).collect());
    }
    let namespace = service.group.job_key().namespace;
    let names = cluster.nomad_service_names(&namespace)?.into_iter().filter(is_possible);
    let lists = all_seen(names.map(|name| cluster.get(nomad::service(name, &namespace))))?;
    Ok(lists.into_iter().flatten().map(Listing::Nomad).collect())
}

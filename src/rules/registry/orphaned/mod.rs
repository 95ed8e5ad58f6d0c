mod cause;

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use crate::facts::JobKey;
use crate::model::registry::{DeployedService, Listing, Pairing};
use crate::rules::prelude::*;
use crate::snapshot::consul::Instance;
use crate::snapshot::nomad::{Alloc, short_id};

pub const RULE: Rule = Rule {
    id: "service-orphaned",
    title: "A service is still registered after its allocation has ended",
    fault: "Only the Nomad client that registered a service deregisters it. The entry stays if \
        that client dies while its Consul agent keeps running, or if the client's token is \
        deleted. It also stays if the Consul agent may not remove it from the catalog. Callers are \
        then sent to a dead address. Before Nomad 1.8, Nomad's own registry also left stale \
        entries.",
    not_a_fault: "An allocation that has just stopped or is only disconnected. An entry whose \
        Consul agent is also dead. The services of another Nomad cluster or region that shares \
        this Consul.",
    fix: "Start the node's Nomad client, which removes the entry. Or deregister the entry on its \
        Consul agent, or in the catalog if the node has no agent. In Nomad's registry, use \
        `nomad service delete`.",
    check,
};

/// The most unlisted allocations per service that are looked up by ID.
const MAX_LOOKUPS: usize = 5;

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let deployed_services = DeployedService::all(cluster).collect_vec();
    let members = deployed_services.iter().flat_map(|deployed| deployed.listed());
    // Entries are keyed by pointer, which is much faster to hash than the ID.
    let accounted: HashSet<_> = members.map(|(_, listing)| listing.id().as_ptr()).collect();
    let declared: BTreeSet<_> =
        deployed_services.iter().map(|deployed| deployed.name.as_str()).collect();

    let of_declared = deployed_services
        .iter()
        .map(|deployed| (deployed.service.group.job_key().namespace, deployed.listings.clone()));
    let others = if cluster.scope.is_about_jobs() { Vec::new() } else { every_service(cluster) };
    let mut checked = HashSet::new();
    let faults = of_declared.chain(others).flat_map(|(namespace, mut listings)| {
        listings.retain(|listing| {
            !accounted.contains(&listing.id().as_ptr()) && checked.insert(listing.id())
        });
        let mut lookups = 0;
        let orphan = |listing: Listing| {
            check_entry(
                cluster,
                listing,
                &namespace,
                declared.contains(listing.name()),
                &mut lookups,
            )
        };
        for_each::of(listings, orphan).unwrap_or_default()
    });
    Ok(faults.collect())
}

/// The entries of each service in both registries. The namespace is empty for Consul.
fn every_service<'a>(cluster: &'a Cluster<'a>) -> Vec<(String, Vec<Listing<'a>>)> {
    let mut services = Vec::new();
    for names in cluster.find(nomad::services()).ok().flatten().into_iter().flatten() {
        for service in &names.services {
            let entries = cluster.get(nomad::service(&service.service_name, &names.namespace));
            services.push((
                names.namespace.clone(),
                entries.into_iter().flatten().map(Listing::Nomad).collect(),
            ));
        }
    }
    if let Ok(local_consul) = cluster.consul() {
        local_consul.sees_all_services().ok();
        for name in local_consul.service_names().into_iter().flatten() {
            services.push((
                String::new(),
                local_consul.instances(name).into_iter().flatten().map(Listing::Consul).collect(),
            ));
        }
    }
    services
}

fn check_entry(
    cluster: &Cluster,
    listing: Listing,
    namespace: &str,
    is_declared: bool,
    lookups: &mut usize,
) -> Seen<Option<Fault>> {
    // A sidecar is removed with its service, and Consul does not return a failing node's entries.
    let is_ignored = |instance: &Instance| {
        instance.service.kind == "connect-proxy"
            || instance
                .checks
                .iter()
                .any(|check| check.service_id.is_empty() && check.status == "critical")
    };
    let Some(id) = listing.alloc_id().filter(|_| !listing.instance().is_some_and(is_ignored))
    else {
        return Ok(None);
    };
    if let Some(alloc) = known_alloc(cluster, id)? {
        return Ok(alloc.has_ended().then(|| ended(cluster, listing, alloc)));
    }
    cluster.sees_namespace(None)?;
    let owner = listing.instance().map_or(Ok(Owner::Ours), |instance| owner(cluster, instance))?;
    if owner == Owner::Foreign || *lookups == MAX_LOOKUPS {
        return Ok(None);
    }
    *lookups += 1;
    // The allocation may be newer than the list of allocations.
    if cluster.alloc_exists(id)? {
        return Ok(None);
    }
    let fault = orphan(cluster, listing, namespace, None)
        .seen(nomad::alloc(id, ""), "Nomad does not know this allocation");
    Ok(Some(match owner {
        Owner::Ours => fault,
        _ if is_declared || owner == Owner::Dead => fault.likely(),
        _ => Fault { severity: Severity::Note, ..fault.likely() },
    }))
}

/// Searches the jobs in scope first, so that a run for one job need not list all allocations.
fn known_alloc<'s>(cluster: &Cluster<'s>, id: &str) -> Seen<Option<&'s Alloc>> {
    let named = if cluster.scope.jobs.is_empty() { Vec::new() } else { cluster.jobs() };
    let allocs = all_seen(named.into_iter().map(|job| cluster.allocs_of_job(job)))?;
    allocs
        .into_iter()
        .flatten()
        .find(|alloc| alloc.id == id)
        .map_or_else(|| cluster.alloc(id), |alloc| Ok(Some(alloc)))
}

/// The Nomad client on the Consul node of an entry.
#[derive(PartialEq)]
enum Owner {
    Ours,
    Foreign,
    /// The client registered itself in Consul, and no longer answers.
    Dead,
    Unknown,
}

fn owner(cluster: &Cluster, instance: &Instance) -> Seen<Owner> {
    let name = &instance.node.name;
    if !Pairing::of(cluster)?.nomad_nodes(cluster, name).is_empty() {
        return Ok(Owner::Ours);
    }
    let node = cluster.find(consul::node(name, ""))?;
    let client =
        node.and_then(|node| node.services.values().find(|service| service.is_nomad_client()));
    let Some(client) = client else {
        let pool = cluster.get(nomad::members())?;
        let is_federated =
            pool.members.iter().any(|server| server.tags.region != pool.server_region);
        return Ok(if is_federated { Owner::Foreign } else { Owner::Unknown });
    };
    let clients = cluster.consul()?.instances(&client.name)?;
    let lives = clients.iter().any(|client| client.node.name == *name && client.is_passing());
    Ok(if lives { Owner::Foreign } else { Owner::Dead })
}

fn ended(cluster: &Cluster, listing: Listing, alloc: &Alloc) -> Fault {
    let job = JobKey::from(alloc);
    // A client that is gone has no sync pending.
    let is_gone = cluster.node_stub(&alloc.node_id).is_ok_and(|node| node.is_none());
    let seen =
        format!("{} of {job} on {} is {}", alloc.short_id(), alloc.node_name, alloc.client_status);
    orphan(cluster, listing, &job.namespace, Some(alloc))
        .also([
            Subject::new(Kind::Job, &job.id).in_namespace(&job.namespace),
            Subject::node(&alloc.node_name),
        ])
        .seen(nomad::allocs(), seen)
        .note_while(!is_gone && cluster.is_fresh(alloc.modify_time))
        .caused_by([State::NodeDown(alloc.node_id.clone())])
}

fn orphan(cluster: &Cluster, listing: Listing, namespace: &str, ended: Option<&Alloc>) -> Fault {
    let (name, id) = (listing.name(), listing.id());
    let alloc = short_id(listing.alloc_id().unwrap_or_default());
    let summary =
        format!("service \"{name}\" still lists {}, whose allocation is gone", listing.socket());
    let Some(instance) = listing.instance() else {
        return Fault::error(Subject::service(name).in_namespace(namespace), summary)
            .cause_not_found(
                "Nomad did not remove the entry when the allocation ended, so templates still \
                 render the address",
                ["an allocation that still runs"],
            )
            .seen(
                listing.source(),
                format!("{} is registered for allocation {alloc}", listing.socket()),
            )
            .fix(Risk::Safe, "delete the entry. Nomad 1.8 fixed the known causes of stale entries")
            .command(JobKey::new(namespace, "").command(&["service", "delete"], &[name, id]));
    };
    let node = &instance.node.name;
    let (severity, state) = match instance.is_passing() {
        true => (Severity::Error, "is passing, so callers are sent to its address"),
        false => (Severity::Warning, "fails its checks"),
    };
    let fault = Fault::new(severity, Subject::service(name), summary)
        .also([Subject::node(node)])
        .merge((), "services {names} still list allocations that are gone")
        .seen(listing.source(), format!("the entry of allocation {alloc} on {node} {state}"));
    cause::in_consul(fault, cluster, instance, ended)
}

#[cfg(test)]
mod tests;

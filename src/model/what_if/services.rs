//! The services that have instances now, and would have none after a step.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Fate, Fates};
use crate::facts::{Cluster, Consul, DeclaredService, Group, Seen};
use crate::model::mesh::Member;
use crate::parse::glob;
use crate::parse::job::UNKNOWN;
use crate::snapshot::consul::Instance;
use crate::snapshot::endpoints::{consul, nomad};
use crate::text::secret::may_hold;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Registry<'a> {
    /// Empty for the datacenter of the agent that nclu talks to.
    Consul {
        dc: &'a str,
    },
    Nomad {
        namespace: String,
    },
}

/// The instances of a service that a client asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    All,
    Tagged(String),
    /// Sidecars, native instances and terminating gateways.
    InMesh,
}

pub struct LostService<'a> {
    pub name: &'a str,
    pub registry: Registry<'a>,
    /// The parts that would have no instance. `All` comes first, if it is among them.
    pub parts: Vec<Part>,
    /// Whether those parts have only instances that fail their checks.
    pub is_failing: bool,
    /// The parts that would not even have a failing instance.
    pub parts_in_any_health: Vec<Part>,
    /// The fate of the first part.
    pub fate: Fate,
    /// The block that registers the instances. `None` for a service that no job runs.
    pub declared: Option<DeclaredService<'a>>,
    /// The nodes of the first part's instances.
    pub nodes: Vec<&'a str>,
    pub source: String,
}

/// An instance in either registry.
struct Entry<'a> {
    node: &'a str,
    tags: &'a [String],
    fate: Fate,
    is_failing: bool,
}

impl<'a> LostService<'a> {
    /// A service that cannot be read is listed as not checked, and left out.
    pub fn all(cluster: &'a Cluster<'a>, fates: &Fates<'a>) -> Seen<Vec<Self>> {
        let mut suspects = BTreeMap::new();
        let declared = fates.groups(cluster)?.into_iter().flat_map(Group::all_services);
        for service in declared.filter(|&service| !is_kept_whole(cluster, service)) {
            for key in registered_by(cluster, service).unwrap_or_default() {
                suspects.entry(key).or_insert(Some(service));
            }
        }
        // A lost machine also takes the services that its Consul agent registers for others.
        if cluster.outage().is_some_and(|outage| !outage.is_drain) {
            let names = cluster.consul().and_then(Consul::service_names).into_iter().flatten();
            for name in names.filter(|name| *name != "consul") {
                suspects.entry((Registry::Consul { dc: "" }, name)).or_insert(None);
            }
        }
        let lost = suspects
            .into_iter()
            .map(|((registry, name), declared)| Self::of(cluster, fates, registry, name, declared));
        Ok(lost.flatten().flatten().collect())
    }

    fn of(
        cluster: &'a Cluster<'a>,
        fates: &Fates,
        registry: Registry<'a>,
        name: &'a str,
        declared: Option<DeclaredService<'a>>,
    ) -> Seen<Option<Self>> {
        let (source, entries, in_mesh) = match &registry {
            Registry::Nomad { namespace } => {
                let read = || nomad::service(name, namespace);
                let entries = cluster.get(read())?.iter().map(|it| {
                    let node = cluster.node_stub(&it.node_id).ok().flatten();
                    let node = node.map_or(&it.node_id, |node| &node.name);
                    Entry {
                        node,
                        tags: &it.tags,
                        fate: fates.of_alloc(&it.alloc_id),
                        is_failing: false,
                    }
                });
                (read().to_string(), entries.collect_vec(), Vec::new())
            }
            Registry::Consul { dc } => {
                let catalog = Consul { cluster, dc };
                let plain = catalog.instances(name)?;
                // A sidecar comes and goes with its service.
                if plain.iter().any(|instance| instance.service.kind == "connect-proxy") {
                    return Ok(None);
                }
                let may_be_in_mesh = declared.is_some_and(|service| service.connect.is_some())
                    || plain.iter().any(|instance| is_on_lost_host(cluster, instance));
                let proxies = if may_be_in_mesh { catalog.mesh_instances(name)? } else { &[] };
                let source = consul::instances(name, dc).to_string();
                (source, entries(cluster, fates, plain), entries(cluster, fates, proxies))
            }
        };
        let lost_among = |counts: fn(&&Entry) -> bool| {
            let [entries, in_mesh] = [&entries, &in_mesh].map(|it| it.iter().filter(counts));
            let tagged = entries.clone().flat_map(|entry| entry.tags).unique().map(|tag| {
                let with_tag = entries.clone().filter(|it| it.tags.contains(tag));
                (Part::Tagged(tag.clone()), with_tag.collect())
            });
            let whole =
                [(Part::All, entries.clone().collect_vec()), (Part::InMesh, in_mesh.collect())];
            let mut lost = whole.into_iter().chain(tagged).collect_vec();
            lost.retain(|(part, entries)| {
                let best = entries.iter().map(|entry| entry.fate).max();
                best.is_some_and(|best| best != Fate::Continues)
                    && !is_proposed(cluster, &registry, name, part)
            });
            // A tag that the job's file never had comes from elsewhere, and so stays with the
            // service.
            if lost.first().is_some_and(|(part, _)| *part != Part::All)
                && !cluster.proposed_jobs().is_empty()
            {
                let written = declared.map_or(&[][..], |service| &service.spec.tags);
                lost.retain(|(it, _)| !matches!(it, Part::Tagged(tag) if !written.contains(tag)));
            }
            lost
        };
        let (healthy, any) = (lost_among(|it| !it.is_failing), lost_among(|_| true));
        let parts_in_any_health = any.iter().map(|(part, _)| part.clone()).collect();
        let is_failing = healthy.is_empty();
        let lost = if is_failing { any } else { healthy };
        let Some((_, first)) = lost.first() else { return Ok(None) };
        let fate = first.iter().map(|entry| entry.fate).fold(Fate::Ends, Ord::max);
        let nodes = first.iter().map(|entry| entry.node).sorted().dedup().collect();
        let parts = lost.into_iter().map(|(part, _)| part).collect();
        Ok(Some(Self {
            name,
            registry,
            parts,
            is_failing,
            parts_in_any_health,
            fate,
            declared,
            nodes,
            source,
        }))
    }

    /// The service as a member of the mesh, if it is one under this name.
    pub fn member(&self) -> Option<Member<'a>> {
        Member::all_of(self.declared?.group).find(|member| member.name == self.name)
    }
}

fn entries<'a>(cluster: &Cluster, fates: &Fates, instances: &'a [Instance]) -> Vec<Entry<'a>> {
    let entry = |instance: &'a Instance| {
        let Instance { node, service, .. } = instance;
        let fate = match service.alloc_id() {
            Some(id) => fates.of_alloc(id),
            None if is_on_lost_host(cluster, instance) && !service.is_nomad_agent() => Fate::Ends,
            None => Fate::Continues,
        };
        let is_failing = instance.checks.iter().any(|check| check.status == "critical");
        Entry { node: &node.name, tags: &service.tags, fate, is_failing }
    };
    instances.iter().map(entry).collect()
}

fn is_on_lost_host(cluster: &Cluster, Instance { node, .. }: &Instance) -> bool {
    cluster.outage().is_some_and(|outage| outage.has_agent(&node.name, &node.address))
}

/// The registered names that the block may stand for, or that it links to the mesh.
fn registered_by<'a>(
    cluster: &'a Cluster<'a>,
    service: DeclaredService<'a>,
) -> Seen<Vec<(Registry<'a>, &'a str)>> {
    let (registry, listed) = if service.is_in_consul() {
        let catalog = cluster.consul()?.of_service(service)?;
        catalog.sees_all_services().ok();
        (Registry::Consul { dc: catalog.dc }, catalog.service_names()?.collect())
    } else {
        let namespace = service.group.job_key().namespace;
        let listed = cluster.nomad_service_names(&namespace)?;
        (Registry::Nomad { namespace }, listed)
    };
    let patterns = [name_pattern(service)].into_iter().chain(linked(service)).collect_vec();
    let names = listed.into_iter().filter(|name| patterns.iter().any(|it| glob::matches(it, name)));
    Ok(names.map(|name| (registry.clone(), name)).collect())
}

/// The name, with `*` for what differs between allocations or is not known.
fn name_pattern(service: DeclaredService) -> String {
    let written = service.registered_name().unwrap_or_else(|| {
        let mut pieces = service.name.split("${");
        let start = pieces.next().into_iter();
        start
            .chain(pieces.map(|piece| piece.split_once('}').map_or("", |(_, rest)| rest)))
            .join("*")
    });
    written.replace(UNKNOWN, "*")
}

fn linked(service: DeclaredService) -> Vec<String> {
    let member =
        Member::all_of(service.group).find(|it| std::ptr::eq(it.service.spec, service.spec));
    member.iter().flat_map(Member::linked).map(str::to_owned).collect()
}

/// Whether the proposed jobs declare all that a running block does. Most new versions do, and then
/// no registry needs to be read.
fn is_kept_whole(cluster: &Cluster, service: DeclaredService) -> bool {
    let registry = match service.is_in_consul() {
        true => Registry::Consul { dc: "" },
        false => Registry::Nomad { namespace: service.group.job_key().namespace },
    };
    let name = name_pattern(service);
    let is_in_mesh =
        Member::all_of(service.group).any(|it| it.name == name && it.answers_for(&name));
    let tags = service.tags.iter().cloned().map(Part::Tagged);
    let mut parts = [Part::All].into_iter().chain(tags).chain(is_in_mesh.then_some(Part::InMesh));
    parts.all(|part| is_proposed(cluster, &registry, &name, &part))
        && linked(service).iter().all(|name| is_proposed(cluster, &registry, name, &Part::InMesh))
}

/// Whether a proposed job may register this part of the service.
fn is_proposed(cluster: &Cluster, registry: &Registry, name: &str, part: &Part) -> bool {
    let groups = cluster.proposed_jobs().iter().flat_map(Group::all_of);
    let mut services = groups.filter(|group| group.count > 0).flat_map(Group::all_services);
    services.any(|service| {
        let is_in_registry = match registry {
            Registry::Consul { .. } => service.is_in_consul(),
            Registry::Nomad { namespace } => {
                !service.is_in_consul() && service.group.job_key().namespace == *namespace
            }
        };
        let is_named = glob::matches(&name_pattern(service).to_lowercase(), &name.to_lowercase());
        let varies = |tag: &String| tag.contains("${") || tag.contains(UNKNOWN);
        is_in_registry
            && match part {
                Part::All => is_named,
                Part::Tagged(tag) => {
                    is_named && (may_hold(&service.tags, tag) || service.tags.iter().any(varies))
                }
                Part::InMesh => {
                    is_named && service.connect.is_some()
                        || linked(service).iter().any(|it| glob::matches(it, name))
                }
            }
    })
}

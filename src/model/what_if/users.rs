//! Who looks a service up: templates, upstreams, gateways and DNS names, in all jobs.

use std::collections::HashMap;

use itertools::Itertools;

use super::{LostService, Part, Registry};
use crate::facts::{Cluster, Group, Seen};
use crate::model::mesh::{self, ExternalRoute, Member, Role, Via};
use crate::model::query::{self, Renderer};
use crate::model::registry::DnsName;
use crate::parse::template::Function;
use crate::snapshot::nomad::Task;

pub enum User<'a> {
    Template(query::Call<'a>),
    Mesh(mesh::Call<'a>),
    Dns(Group<'a>, &'a Task, DnsName<'a>),
    /// An ingress gateway that no job runs.
    Gateway(ExternalRoute<'a>),
}

/// The users that remain after the step, by the service's name in lower case.
pub struct Users<'a> {
    cluster: &'a Cluster<'a>,
    by_service: HashMap<String, Vec<User<'a>>>,
}

impl<'a> Users<'a> {
    /// This reads every job, so call it only if a service is lost.
    pub fn all(cluster: &'a Cluster<'a>) -> Seen<Self> {
        cluster.sees_namespace(None).ok();
        let groups = cluster.all_jobs()?.into_iter().flat_map(Group::all_of);
        let groups = groups.filter(|group| group.count > 0 && !cluster.would_stop(*group));
        // A run of a periodic or parameterized job asks for the same as its parent.
        let groups = groups.filter(|group| group.job.parent_id.is_empty());
        let routes = cluster.if_recorded(|| ExternalRoute::all(cluster.consul()?));
        let outside = routes.into_iter().flatten().map(User::Gateway);
        let users = groups.flat_map(|group| in_group(cluster, group)).chain(outside);
        Ok(Self { cluster, by_service: users.into_group_map_by(|it| it.service().to_lowercase()) })
    }

    /// The users that get an instance now, and would get none.
    pub fn of(&self, lost: &LostService) -> Vec<&User<'a>> {
        if !lost.is_failing && lost.member().is_some_and(|it| it.role == Role::MeshGateway) {
            let all = self.by_service.iter().sorted_by_key(|(name, _)| *name);
            return all.flat_map(|(_, users)| users).filter(|it| self.leaves(it, lost)).collect();
        }
        let users = self.by_service.get(&lost.name.to_lowercase()).into_iter().flatten();
        let is_hit = |user: &&User<'a>| {
            let is_lost = match user {
                User::Template(call) if call.target.accepts("critical") => {
                    lost.parts_in_any_health.contains(&user.part())
                }
                _ => !lost.is_failing && lost.parts.contains(&user.part()),
            };
            is_lost
                && user.registry(self.cluster).is_ok_and(|it| it.as_ref() == Some(&lost.registry))
        };
        users.filter(is_hit).collect()
    }

    /// Whether a call goes from the gateway's datacenter to another datacenter or a peer.
    fn leaves(&self, user: &User<'a>, gateway: &LostService) -> bool {
        let User::Mesh(call @ mesh::Call { via: Via::Upstream(upstream), .. }) = user else {
            return false;
        };
        let Ok(own) = call.from.consul(self.cluster) else { return false };
        gateway.registry == Registry::Consul { dc: own.dc }
            && (!upstream.destination_peer.is_empty()
                || call.consul(self.cluster).is_ok_and(|to| to.is_some_and(|to| to.dc != own.dc)))
    }
}

/// The names of the services that the group looks up.
pub fn services_used_by<'a>(cluster: &'a Cluster<'a>, group: Group<'a>) -> Vec<String> {
    in_group(cluster, group).iter().map(|user| user.service().to_owned()).collect()
}

fn in_group<'a>(cluster: &'a Cluster<'a>, group: Group<'a>) -> Vec<User<'a>> {
    let mut users = Vec::new();
    for task in &group.spec.tasks {
        for site in (Renderer { cluster, group, task }).sites() {
            let queries = site.scan.queries.iter().filter(|query| query.function.finds_instances());
            let calls = queries.filter_map(|query| query::Call::new(site, query.clone()));
            users.extend(calls.filter(|call| call.target.accepts("passing")).map(User::Template));
        }
        let names = DnsName::with_srv_of(cluster, task).filter(|it| it.is_served && !it.is_virtual);
        users.extend(names.map(|name| User::Dns(group, task, name)));
    }
    for call in Member::all_of(group).flat_map(|member| member.all_calls(cluster)) {
        let rerouted = cluster.if_recorded(|| call.rerouted(cluster)).unwrap_or_default();
        users.extend(rerouted.into_iter().map(|(call, _)| call).chain([call]).map(User::Mesh));
    }
    users
}

impl<'a> User<'a> {
    pub fn group(&self) -> Option<Group<'a>> {
        match self {
            Self::Template(call) => Some(call.renderer().group),
            Self::Mesh(call) => Some(call.from.group()),
            Self::Dns(group, ..) => Some(*group),
            Self::Gateway(_) => None,
        }
    }

    /// `job "web"`, or `ingress gateway "edge"`.
    pub fn name(&self) -> String {
        match (self, self.group()) {
            (Self::Gateway(route), _) => format!("ingress gateway \"{}\"", route.gateway),
            (_, group) => group.iter().join(""),
        }
    }

    /// False if the user has a fallback, or may never ask.
    pub fn needs_an_instance(&self, cluster: &'a Cluster<'a>) -> bool {
        match self {
            Self::Template(call) => call.is_needed(),
            Self::Mesh(call) => {
                !cluster.if_recorded(|| call.is_redirected(cluster)).unwrap_or(false)
            }
            Self::Dns(..) | Self::Gateway(_) => true,
        }
    }

    fn service(&self) -> &str {
        match self {
            Self::Template(call) => &call.target.name,
            Self::Mesh(call) => &call.to,
            Self::Dns(.., name) => name.service,
            Self::Gateway(route) => route.to,
        }
    }

    fn part(&self) -> Part {
        let tagged = |tag: Option<&str>| tag.map_or(Part::All, |tag| Part::Tagged(tag.to_owned()));
        match self {
            Self::Template(call) if call.query.function == Function::Connect => Part::InMesh,
            Self::Template(call) => tagged(call.target.tag.as_deref()),
            Self::Dns(.., name) => tagged(name.tag),
            Self::Mesh(call) if matches!(call.via, Via::Link) => Part::All,
            Self::Mesh(_) | Self::Gateway(_) => Part::InMesh,
        }
    }

    /// `None` if the user names a datacenter that does not exist.
    fn registry(&self, cluster: &'a Cluster<'a>) -> Seen<Option<Registry<'a>>> {
        let catalog = match self {
            Self::Template(call) if call.query.function == Function::NomadService => {
                return Ok(Some(Registry::Nomad { namespace: call.namespace()? }));
            }
            Self::Template(call) => call.consul()?,
            Self::Mesh(call) => call.consul(cluster)?,
            Self::Dns(group, _, name) => Some(match name.datacenter {
                Some(dc) => cluster.consul()?.in_datacenter(dc)?,
                None => cluster.consul()?.of_group(*group)?,
            }),
            Self::Gateway(_) => Some(cluster.consul()?),
        };
        Ok(catalog.map(|catalog| Registry::Consul { dc: catalog.dc }))
    }
}

//! How a router that reads Consul's tags (Traefik or Fabio) treats a service with a sidecar.

use super::{Member, Role};
use crate::facts::{Cluster, Group};
use crate::snapshot::nomad::Job;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routing<'a> {
    /// The router calls the service's own port, outside the mesh.
    Direct,
    /// Traefik joins the mesh, and reads its routes from the sidecar.
    ThroughMesh,
    /// Because of this tag, the router treats the sidecar as a second plain instance.
    SidecarMistaken(&'a str),
    /// Traefik should join the mesh, but the sidecar has no Traefik tags.
    SidecarUntagged,
}

pub const CONNECT_TAG: &str = "traefik.consulcatalog.connect=true";
const NO_CONNECT_TAG: &str = "traefik.consulcatalog.connect=false";

impl<'a> Member<'a> {
    /// The router that the service's tags are for, and how that router treats the service.
    pub fn routing(&self, cluster: &Cluster) -> Option<(&'static str, Routing<'a>)> {
        let (tags, own) = (&self.service.spec.tags, &self.sidecar()?.tags);
        // An empty list counts as no tags, and a sidecar with no tags inherits the service's tags.
        let effective = if own.is_empty() { tags } else { own };
        let joins = has(tags, CONNECT_TAG) || has(own, CONNECT_TAG);
        Some(match (route_tag(effective), route_tag(tags)) {
            (Some(("Traefik", _)), _) if joins => ("Traefik", Routing::ThroughMesh),
            (_, Some(("Traefik", _))) if joins => ("Traefik", Routing::SidecarUntagged),
            (Some(("Traefik", _)), _)
                if own.is_empty()
                    && !has(tags, NO_CONNECT_TAG)
                    && connects_by_default(cluster) == Some(true) =>
            {
                ("Traefik", Routing::ThroughMesh)
            }
            (Some((router, tag)), _) if own.is_empty() => (router, Routing::SidecarMistaken(tag)),
            (_, addressed) => (addressed?.0, Routing::Direct),
        })
    }
}

/// Traefik's `connectByDefault`, if a job or a job file configures Traefik for the mesh.
fn connects_by_default(cluster: &Cluster) -> Option<bool> {
    let setting = |job: &Job| {
        let tasks = job.task_groups.iter().flat_map(|group| &group.tasks);
        tasks.map(|task| task.traefik_connects_by_default).max().flatten()
    };
    let search = || {
        let files = cluster.scope.job_files.iter().map(|file| &file.job);
        let in_files = files.chain(cluster.proposed_jobs()).map(setting).max().flatten();
        Ok(in_files.or_else(|| cluster.all_jobs().ok()?.into_iter().map(setting).max()?))
    };
    *cluster.cached("Traefik connects by default", search).ok()?
}

/// Whether a Traefik joins the mesh with settings that are not in its job.
pub fn has_unread_mesh_traefik(cluster: &Cluster) -> bool {
    let is_traefik = |member: Member| {
        member.role == Role::Native
            && [&member.name, &member.group().job.id].iter().any(|name| name.contains("traefik"))
    };
    let search = || {
        let proposed = cluster.proposed_jobs().iter().flat_map(Group::all_of);
        let mut running = Member::everywhere(cluster).into_iter().flatten();
        Ok(proposed.flat_map(Member::all_of).any(is_traefik) || running.any(is_traefik))
    };
    connects_by_default(cluster).is_none()
        && cluster.cached("Traefik is in the mesh", search).is_ok_and(|is_found| *is_found)
}

/// A tag that makes a router send traffic, with that router's name.
fn route_tag(tags: &[String]) -> Option<(&'static str, &str)> {
    let starting =
        |prefix: &str| tags.iter().map(String::as_str).find(|tag| tag.starts_with(prefix));
    let traefik =
        ["traefik.enable=true", "traefik.http.routers.", "traefik.tcp.routers.", CONNECT_TAG];
    let traefik =
        traefik.into_iter().find_map(starting).filter(|_| !has(tags, "traefik.enable=false"));
    traefik.map(|tag| ("Traefik", tag)).or(starting("urlprefix-").map(|tag| ("Fabio", tag)))
}

fn has(tags: &[String], wanted: &str) -> bool {
    tags.iter().any(|tag| tag.eq_ignore_ascii_case(wanted))
}

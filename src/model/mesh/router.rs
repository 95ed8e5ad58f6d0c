//! How a router that reads Consul's tags (Traefik or Fabio) treats a service with a sidecar.

use super::Member;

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

const CONNECT_TAG: &str = "traefik.consulcatalog.connect=true";

impl<'a> Member<'a> {
    /// The router that the service's tags are for, and how that router treats the service.
    pub fn routing(&self) -> Option<(&'static str, Routing<'a>)> {
        let (tags, own) = (&self.service.spec.tags, &self.sidecar()?.tags);
        // An empty list counts as no tags, and a sidecar with no tags inherits the service's tags.
        let effective = if own.is_empty() { tags } else { own };
        let joins = has(tags, CONNECT_TAG) || has(own, CONNECT_TAG);
        Some(match (route_tag(effective), route_tag(tags)) {
            (Some(("Traefik", _)), _) if joins => ("Traefik", Routing::ThroughMesh),
            (_, Some(("Traefik", _))) if joins => ("Traefik", Routing::SidecarUntagged),
            (Some((router, tag)), _) if own.is_empty() => (router, Routing::SidecarMistaken(tag)),
            (_, addressed) => (addressed?.0, Routing::Direct),
        })
    }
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

//! How a router that reads Consul's tags (Traefik or Fabio) treats a service with a sidecar.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::Member;
use crate::facts::Cluster;
use crate::text::secret;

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
                if own.is_empty() && !has(tags, NO_CONNECT_TAG) && connects_by_default(cluster) =>
            {
                ("Traefik", Routing::ThroughMesh)
            }
            (Some((router, tag)), _) if own.is_empty() => (router, Routing::SidecarMistaken(tag)),
            (_, addressed) => (addressed?.0, Routing::Direct),
        })
    }
}

/// Whether a job file turns on Traefik's `connectByDefault`. nclu does not keep the arguments,
/// environment or template text of a running job.
fn connects_by_default(cluster: &Cluster) -> bool {
    let search = || {
        let files = cluster.proposed_files().iter().chain(&cluster.scope.job_files);
        let mut trees = files.filter_map(|file| file.tree.as_ref());
        Ok(trees.any(|tree| sets_connect_by_default(&tree.to_json())))
    };
    cluster.cached("Traefik connects by default", search).is_ok_and(|is_set| *is_set)
}

/// Finds the setting as a flag, an environment variable, or a line of YAML or TOML.
fn sets_connect_by_default(value: &Value) -> bool {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        secret::pattern(r#"(?m)^[^#\n]*(connectbydefault["' ]*[:=]["' ]*true|\.connectbydefault$)"#)
    });
    match value {
        Value::String(text) => SETTING.is_match(&text.to_ascii_lowercase()),
        Value::Array(items) => items.iter().any(sets_connect_by_default),
        Value::Object(fields) => fields.iter().any(|(key, field)| {
            let is_variable = key.to_ascii_uppercase().ends_with("_CONNECTBYDEFAULT");
            (is_variable && (*field == true || *field == "true")) || sets_connect_by_default(field)
        }),
        _ => false,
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn connect_by_default_is_found_in_each_form_unless_it_is_off() {
        for (task, is_set) in [
            (json!({"args": ["--providers.consulcatalog.connectByDefault=true"]}), true),
            (json!({"args": ["--providers.consulcatalog.connectbydefault"]}), true),
            (json!({"Env": {"TRAEFIK_PROVIDERS_CONSULCATALOG_CONNECTBYDEFAULT": "true"}}), true),
            (json!("consulCatalog:\n  connectByDefault: true\n"), true),
            (json!("[providers.consulCatalog]\nconnectByDefault = true\n"), true),
            (json!({"args": ["--providers.consulcatalog.connectByDefault=false"]}), false),
            (json!("consulCatalog:\n  # connectByDefault: true\n"), false),
        ] {
            assert_eq!(sets_connect_by_default(&task), is_set, "{task}");
        }
    }
}

use super::{each_member, job_source};
use crate::model::mesh::{CONNECT_TAG, Member, Routing, has_unread_mesh_traefik};
use crate::rules::identity::nomad_steps;
use crate::rules::prelude::*;
use crate::text::secret::is_masked;

pub const RULE: Rule = Rule {
    id: "sidecar-inherits-router-tags",
    title: "A sidecar's tags mislead Traefik or Fabio",
    fault: "A sidecar with no tags of its own inherits all the tags of its service. `tags = []` \
        counts as no tags. The router then treats the sidecar as a second service with the same \
        routes. It sends plain traffic to the sidecar's mTLS port, or drops the route because it \
        is defined twice. In Connect mode, Traefik reads the routes from the sidecar. A sidecar \
        with different tags then has no routes.",
    not_a_fault: "Inherited tags that include traefik.consulcatalog.connect=true. Traefik's \
        connectByDefault has the same effect as that tag. nclu sees that setting only in \
        Traefik's job, so the finding is only likely. It is a note if Traefik joins the mesh with \
        settings that are not in its job.",
    fix: "Give sidecar_service a tags list that is not empty. In Connect mode, remove the list.",
    check: |cluster| each_member(cluster, check),
};

fn check(cluster: &Cluster, member: &Member) -> Seen<Option<Fault>> {
    let fault = match member.routing(cluster) {
        Some((router, Routing::SidecarMistaken(tag))) => {
            let is_traefik = router == "Traefik";
            if is_traefik && !member.is_proposed() {
                // Any job may be the one that sets connectByDefault.
                cluster.all_jobs()?;
            }
            let may_connect = is_traefik && has_unread_mesh_traefik(cluster);
            let severity = if may_connect { Severity::Note } else { Severity::Warning };
            let fault = Fault::new(
                severity,
                member,
                format!("{member} inherits its service's {router} tags"),
            )
            .merge(
                router,
                format!("the sidecars of jobs {{names}} inherit their services' {router} tags"),
            )
            .cause(format!(
                "a sidecar without tags inherits the tags of its service, so {router} also \
                     routes to the sidecar. The sidecar's port accepts only mTLS"
            ))
            .seen(
                job_source(member),
                format!(
                    "\"{}\" has the tag {tag}, and its sidecar_service has no tags",
                    member.name
                ),
            );
            keep_router_away(fault, member, is_traefik)
        }
        Some((_, Routing::SidecarUntagged)) => {
            let fault = Fault::warning(
                member,
                format!("{member} does not have its service's Traefik tags"),
            )
            .cause(
                "in Connect mode, Traefik reads its routes from the sidecar. A sidecar \
                     inherits tags only if it has no tags of its own",
            )
            .seen(
                job_source(member),
                format!(
                    "\"{}\" has traefik.consulcatalog.connect=true, and its sidecar_service \
                         has other tags",
                    member.name
                ),
            )
            .fix(
                Risk::Safe,
                "add the Traefik tags to tags in sidecar_service, or remove that list",
            );
            let own = member.sidecar().into_iter().flat_map(|sidecar| &sidecar.tags);
            let routes = member.service.tags.iter().filter(|tag| tag.starts_with("traefik."));
            set_tags(fault, member, "/Connect/SidecarService", own.chain(routes).cloned().collect())
        }
        _ => return Ok(None),
    };
    Ok(Some(fault.likely().in_job_file(member.group().job, member.path("/SidecarService"))))
}

fn keep_router_away(fault: Fault, member: &Member, is_traefik: bool) -> Fault {
    let (group, service) = (member.group(), member.service);
    // Without a mapped port, a router can reach the application only through the mesh.
    let is_mapped = group.ports().any(|port| port.label == service.port_label);
    if is_traefik && !is_mapped && !service.address_mode.starts_with("alloc") {
        let fix = format!(
            "add the tag {CONNECT_TAG} to the service, so that Traefik connects through the mesh. \
             Traefik needs connectAware for that. Or map the service's port, and give \
             sidecar_service the tag traefik.enable=false"
        );
        let tags = service.tags.iter().cloned().chain([CONNECT_TAG.to_owned()]).collect();
        return set_tags(fault.fix(Risk::Safe, fix), member, "", tags);
    }
    let (tag, instead) = match is_traefik {
        true => (
            "traefik.enable=false",
            format!(
                ". If Traefik should connect through the mesh, add the tag {CONNECT_TAG} instead"
            ),
        ),
        false => ("sidecar", String::new()),
    };
    let is_route = |tag: &&String| tag.starts_with("traefik.") || tag.starts_with("urlprefix-");
    let others = service.tags.iter().filter(|tag| !is_route(tag)).cloned();
    let fix = format!("give sidecar_service its own tags, with \"{tag}\" and no routes{instead}");
    let tags = others.chain([tag.to_owned()]).collect();
    set_tags(fault.fix(Risk::Safe, fix), member, "/Connect/SidecarService", tags)
}

fn set_tags(fault: Fault, member: &Member, within: &str, tags: Vec<String>) -> Fault {
    let job = member.group().job;
    if tags.iter().any(|tag| is_masked(tag)) {
        let text = fault.fix.text.clone();
        return nomad_steps::rewrite(fault, job, &text);
    }
    let path = format!("{}{within}", member.service.path());
    fault.edit_job(job, &path, Edit::set(json!({"tags": serde_json::Value::from(tags)})))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::*;
    use super::*;
    use crate::rules::testing::Fixture;

    const CONNECT_MODE: [&str; 2] = ["traefik.enable=true", "traefik.consulcatalog.connect=true"];

    fn tagged(service: &[&str], sidecar: &[&str]) -> Fixture {
        working_mesh().service("storefront", |spec| {
            spec["Tags"] = json!(service);
            spec["Connect"]["SidecarService"]["Tags"] = json!(sidecar);
        })
    }

    #[test]
    fn a_sidecar_without_tags_inherits_the_router_tags() {
        tagged(&["traefik.enable=true"], &[])
            .linting("storefront")
            .offline()
            .fires(&RULE, &["storefront-web", "Traefik"]);
        tagged(&["urlprefix-/shop"], &[]).fires(&RULE, &["Fabio", "urlprefix-/shop"]);
    }

    #[test]
    fn its_own_tags_or_tags_that_route_nothing_are_fine() {
        tagged(&["traefik.enable=true"], &["sidecar"]).silent(&RULE);
        tagged(&["v2", "traefik.enable=false", "traefik.http.routers.a.rule=x"], &[]).silent(&RULE);
    }

    #[test]
    fn connect_mode_needs_the_tags_on_the_sidecar() {
        tagged(&CONNECT_MODE, &[]).silent(&RULE);
        tagged(&CONNECT_MODE, &CONNECT_MODE).silent(&RULE);
        tagged(&CONNECT_MODE, &["sidecar"])
            .fires(&RULE, &["does not have its service's Traefik tags"]);
    }

    /// Edited: job "payments" stands for Traefik.
    #[test]
    fn a_running_traefik_that_connects_by_default_is_no_fault() {
        let traefik = |setting: Option<bool>| {
            tagged(&["traefik.enable=true"], &[]).edit_group("payments", |group| {
                group["Tasks"][0]["TraefikConnectsByDefault"] = json!(setting);
                group["Services"][0] = json!({"Name": "traefik", "Connect": {"Native": true}});
            })
        };
        traefik(Some(true)).silent(&RULE);
        assert_eq!(traefik(Some(false)).fires(&RULE, &[]).severity, Severity::Warning);
        assert_eq!(traefik(None).fires(&RULE, &[]).severity, Severity::Note);
    }
}

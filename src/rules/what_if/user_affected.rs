use super::service_lost::{for_each_lost, subject};
use super::with_fates;
use crate::model::mesh::{Role, Via};
use crate::model::what_if::{Fate, LostPlugin, LostService, User};
use crate::rules::prelude::*;
use crate::snapshot::nomad::Volume;

pub const RULE: Rule = Rule {
    id: "what-if-user-affected",
    title: "A job would lose a service, gateway or plugin that it uses",
    fault: "The job has a template query, an upstream, a gateway route or a DNS name for a \
            service that would have no instance, or a volume of a CSI plugin that would stop.",
    not_a_fault: "A job that gets no instance already. The finding is a note for a query with an \
                  `else` branch or a guard, and for an upstream with a failover or a redirect.",
    fix: "Change the job first, or keep what the job uses running.",
    check: |cluster| {
        with_fates(cluster, |fates| {
            let plugins = LostPlugin::all(cluster, fates).unwrap_or_default();
            let mut faults = for_each_lost(cluster, fates, |cluster, lost, users| {
                Vec::from_iter(users.iter().map(|user| of_service(cluster, lost, user)))
            })?;
            faults.extend(plugins.iter().flat_map(of_plugin));
            Ok(faults)
        })
    },
};

fn of_service<'a>(cluster: &'a Cluster<'a>, lost: &LostService, user: &User<'a>) -> Fault {
    let (name, who) = (lost.name, user.name());
    let is_mesh_gateway = lost.member().is_some_and(|member| member.role == Role::MeshGateway);
    let (summary, written) = match user {
        User::Template(call) => {
            let (renderer, query, site) = (call.renderer(), &call.query, call.site);
            let then = match site.change_mode.as_str() {
                _ if renderer.group.job.is_parent() => " in its next run",
                _ if site.once == Some(true) => " when the task next starts",
                "" | "restart" => ", and the task would restart",
                _ => "",
            };
            (
                format!("the template in {renderer} would get no instances from {query}{then}"),
                format!("template {}, line {}: {query}", site.dest_path, query.line),
            )
        }
        User::Mesh(call) if is_mesh_gateway => (
            format!(
                "{who} could not reach \"{}\", if its calls go through mesh gateway \"{name}\"",
                call.to
            ),
            format!("the upstream \"{}\" is outside the datacenter", call.to),
        ),
        User::Mesh(call) => (
            format!("{} in {who} could not connect to \"{name}\"", call.from),
            match call.via {
                Via::Upstream(it) => {
                    format!("the upstream on port {} leads to \"{name}\"", it.local_bind_port)
                }
                Via::Listener(it, _) => {
                    format!("the listener on port {} leads to \"{name}\"", it.port)
                }
                Via::Link => format!("the gateway links \"{name}\""),
                Via::Transparent(task, text) => {
                    format!("task \"{}\" has the name {text}", task.name)
                }
            },
        ),
        User::Dns(_, task, dns) => (
            format!("{who} could not resolve {}", dns.text),
            format!("task \"{}\" has the name {}", task.name, dns.text),
        ),
        User::Gateway(route) => (
            format!("{who} could not route port {} to \"{name}\"", route.port),
            format!("the listener on port {} leads to \"{name}\"", route.port),
        ),
    };
    let severity = match lost.fate {
        _ if !user.needs_an_instance(cluster) => Severity::Note,
        Fate::Ends if !is_mesh_gateway => Severity::Error,
        _ => Severity::Warning,
    };
    let (own, source) = match (user, user.group()) {
        (User::Gateway(route), _) => (Subject::service(route.gateway), route.source.clone()),
        (_, Some(it)) => (it.into(), nomad::job(&it.job.id, &it.job_key().namespace).to_string()),
        (_, None) => (subject(lost), lost.source.clone()),
    };
    Fault::new(severity, own.part(name), summary)
        .cause(format!("service \"{name}\" would have no instance that {who} can use"))
        .seen(source, written)
        .fix(Risk::Safe, format!("first change {who}, or keep the service running"))
        .caused_by([State::ServiceDown(subject(lost))])
}

fn of_plugin(lost: &LostPlugin) -> Vec<Fault> {
    let fault = |&(group, volume): &(Group, &Volume)| {
        let id = &volume.id;
        let summary = format!("{group} could not mount or release volume \"{id}\"");
        Fault::warning(Subject::from(group).part(id), summary)
            .cause(format!("CSI plugin \"{}\" would stop", lost.id))
            .seen(nomad::volumes(), format!("volume \"{id}\" belongs to plugin \"{}\"", lost.id))
            .fix(Risk::Safe, format!("first stop {}, or keep the plugin running", group.job_key()))
            .caused_by([State::PluginDown(lost.id.to_owned())])
    };
    lost.users.iter().map(fault).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;
    use crate::rules::what_if::testing::{cluster, replacements};

    #[test]
    fn a_template_and_an_upstream_are_users() {
        cluster().stopping("ledger").fires(&RULE, &["\"proxy\"", "primary.ledger-api"]);
        cluster().stopping("orders").fires(&RULE, &["\"shop\"", "port 9102"]);
        cluster().stopping("shop").silent(&RULE);
    }

    #[test]
    fn a_query_with_a_fallback_is_a_note() {
        assert!(!cluster().stopping("web").fires(&RULE, &["nomadService \"web\""]).is_problem());
    }

    /// Edited: a task has a DNS name.
    #[test]
    fn a_dns_name_is_a_user_if_it_finds_an_instance_now() {
        let naming = |name: &str| {
            cluster()
                .edit_group("cache", |group| group["Tasks"][0]["ConsulNames"] = json!([name]))
                .stopping("shop")
        };
        naming("shop.service.consul").fires(&RULE, &["could not resolve shop.service.consul"]);
        naming("v2.shop.service.consul").silent(&RULE);
        naming("_shop._tcp.service.consul").fires(&RULE, &["_shop._tcp"]);
        naming("_shop._v2.service.consul").silent(&RULE);
    }

    #[test]
    fn a_query_for_any_health_misses_a_failing_instance() {
        replacements().stopping("sick").fires(&RULE, &["sick|any"]);
    }

    /// Edited: `proxy` is a periodic job, whose template restarts its task.
    #[test]
    fn a_job_that_does_not_run_is_not_restarted() {
        cluster()
            .edit("nomad /v1/job/proxy?", |job| job["Periodic"] = json!({"Enabled": true}))
            .edit_group("proxy", |it| {
                it["Tasks"][0]["Templates"][0]["ChangeMode"] = "restart".into()
            })
            .stopping("ledger")
            .fires(&RULE, &["\"primary.ledger-api\" in its next run"]);
    }

    #[test]
    fn a_gateway_outside_nomad_is_a_user() {
        let fixture = Fixture::recorded("gateway-routes-to-itself-2").stopping("orders");
        fixture.fires(&RULE, &["ingress gateway \"edge\"", "port 889"]);
    }
}

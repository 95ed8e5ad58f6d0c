use crate::model::placement::{Dependency, Need};
use crate::model::settings::AgentSettings;
use crate::rules::prelude::*;
use crate::rules::unplaced::{UnmetNeed, for_each_unmet_need};
use crate::snapshot::Product;
use crate::snapshot::nomad::Template;

pub const RULE: Rule = Rule {
    id: "consul-not-detected",
    title: "A job has a Consul service, but no node detects Consul",
    fault: "A `service` block uses Consul by default, and Nomad then adds a constraint on Consul \
        to the job. The constraint fails if no Consul agent runs on the node, or if Consul is too \
        old. It also fails if Nomad has the wrong address, scheme or token for Consul.",
    not_a_fault: "Nodes that run only services with `provider = \"nomad\"`.",
    fix: "Fix Nomad's connection to Consul, and restart or reload Nomad. Or change the service's \
        provider.",
    check: |cluster| for_each_unmet_need(cluster, check),
};

fn check(case: &UnmetNeed) -> Seen<Option<Fault>> {
    let Need::Dependency(Dependency::Consul) = case.blame.need else { return Ok(None) };
    let (group, node) = (case.group, case.example_node()?);
    let settings = AgentSettings::of_node(case.cluster, node);
    let service = group.all_services().find(|service| service.is_in_consul());
    let user = if service.is_some() { "a service" } else { "the job" };
    let address = case
        .cluster
        .client_agent(node)
        .ok()
        .and_then(|agent| agent.config.consul())
        .map(|consul| &consul.addr);
    let (state, fix, steps) = match node.attribute("consul.version") {
        Some(version) => (
            format!("Consul {version} is too old"),
            "upgrade Consul on the node, and restart Nomad",
            case.on_clients(|agent, _| {
                let text = "upgrade Consul to 1.8 or later, and restart Consul";
                [Step::by_hand(Risk::MayInterrupt, text).on(agent.place.clone())]
            }),
        ),
        None => (
            format!(
                "Nomad finds no Consul{}",
                address.map(|address| format!(" at {address}")).unwrap_or_default()
            ),
            "run a Consul agent that Nomad can read on the node, and restart Nomad. Or set \
             provider = \"nomad\" in the service block",
            with_nomad_provider(case).unwrap_or_else(|| {
                case.by_hand_on_clients("run a Consul agent that Nomad can read at consul.address")
            }),
        ),
    };
    let fault = case
        .fault(format!("{group} needs Consul, which Nomad cannot use on {}", case.node_names()))
        .merge((), "jobs {names} need Consul, which Nomad cannot use on their nodes")
        .same_cause((
            service.is_some(),
            node.attribute("consul.version"),
            address.map(ToString::to_string),
        ))
        .cause(format!("{user} uses Consul, the default provider. On {}, {state}", node.name))
        .set_by(&settings, ["consul.address"])
        .with(service, |fault, service| {
            let read = nomad::job(&group.job.id, &group.job.namespace);
            fault.seen(read, format!("service \"{}\" has the provider consul", service.name))
        })
        .in_job_file(group.job, service.map_or(group.path(), |service| service.path()))
        .fix(Risk::Safe, fix)
        .steps(steps)
        .unless_excluded(case, "fingerprint", "consul")
        .caused_by([State::NotDetected(node.id.clone(), Product::Consul)])
        .caused_by(case.setting_missing("consul.address"));
    Ok(Some(fault))
}

/// `None` if anything shows that Consul is meant, or if Nomad's registry cannot do the same work.
fn with_nomad_provider(case: &UnmetNeed) -> Option<Vec<Step>> {
    let (cluster, group) = (case.cluster, case.group);
    let has_consul = cluster.without_gaps(|| cluster.get(consul::agent())).is_some()
        || !case.on_any_node(|node| node.attribute("consul.version")).is_empty();
    let mut templates = group.tasks.iter().flat_map(|task| &task.templates);
    let is_plain = group.all_services().all(|service| {
        let mut types = service.checks.iter().map(|check| check.r#type.as_str());
        service.connect.is_none() && types.all(|it| matches!(it, "http" | "tcp"))
    });
    if has_consul || !is_plain || templates.any(Template::uses_consul) {
        return None;
    }
    let edit = || Edit::set(json!({"provider": "nomad"}));
    let edits = group.all_services().map(|it| Step::edit_job(group.job, &it.path(), edit()));
    // Last first, so that each edit leaves the lines of the next in place.
    let mut steps: Vec<_> = edits.collect();
    steps.reverse();
    (!steps.is_empty()).then(|| [steps, vec![Step::run_job(group.job)]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn with_consul(version: &str) -> Fixture {
        Fixture::recorded("placement-ports-and-hosts-7")
            .edit("nomad /v1/node/", |node| node["Attributes"]["consul.version"] = version.into())
    }

    #[test]
    fn distinguishes_a_missing_consul_from_an_old_version() {
        Fixture::recorded("placement-ports-and-hosts-7")
            .fires(&RULE, &["mail-relay", "finds no Consul at"]);
        with_consul("1.7.3").fires(&RULE, &["1.7.3 is too old"]);
    }

    #[test]
    fn a_recent_consul_is_no_fault() {
        with_consul("1.20.1").silent(&RULE);
    }

    /// Edited: the service has a sidecar.
    #[test]
    fn the_provider_changes_only_if_the_job_needs_no_more_than_a_registry() {
        let risk = |fixture: Fixture| fixture.fires(&RULE, &[]).fix.risk;
        let plain = Fixture::recorded("placement-ports-and-hosts-7");
        assert_eq!(risk(plain.clone()), Risk::RestartsTasks);
        let in_mesh = plain.edit_group("mail-relay", |it| it["Services"][0]["Connect"] = json!({}));
        assert_eq!(risk(in_mesh), Risk::RestartsClient);
    }
}

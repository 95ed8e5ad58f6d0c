use super::each_call;
use crate::model::mesh::{Access, Call, Via};
use crate::parse::version::at_least;
use crate::rules::agent_setting::in_consul_file;
use crate::rules::identity::consul_steps::{ENTRY_FILE, read_entry, write_entry};
use crate::rules::prelude::*;
use crate::snapshot::consul::Intention;

pub const RULE: Rule = Rule {
    id: "intention-denies-upstream",
    title: "Intentions deny a connection that a job is configured to make",
    fault: "The destination's sidecar refuses the connection. Either an intention denies it, or \
        Consul denies by default and no intention allows it. All health checks still pass. The \
        source of an intention is the name of the calling service or ingress gateway, not the name \
        of its sidecar or job. If a router or a splitter sends requests to other services, the \
        intentions of those services apply too.",
    not_a_fault: "An intention whose permissions allow some HTTP requests. An intention for a \
        service with the same name in a peer cluster.",
    fix: "Create an intention that allows this pair of services, or remove the upstream.",
    check: |cluster| each_call(cluster, check),
};

const ENTRY: &str = "service-intentions";

fn check(cluster: &Cluster, call: &Call) -> Seen<Vec<Fault>> {
    let rerouted = call.rerouted(cluster).unwrap_or_default();
    let direct = denied(cluster, call).ok().flatten();
    let indirect = rerouted.iter().filter_map(|(other, kind)| {
        let route = format!("the entry \"{}\" sends requests to \"{}\"", call.to, other.to);
        Some(denied(cluster, other).ok()??.seen(consul::config_entries(kind, ""), route))
    });
    Ok(direct.into_iter().chain(indirect).collect())
}

fn denied(cluster: &Cluster, call: &Call) -> Seen<Option<Fault>> {
    let Some(Access::Denied(intention)) = call.access(cluster)? else { return Ok(None) };
    let (from, to) = (&call.from.name, &call.to);
    let fault = Fault::error(call, format!("\"{from}\" is not allowed to connect to \"{to}\""))
        .also([Subject::service(to)])
        .in_job_file(call.from.group().job, &call.path);
    let fault = match intention {
        Some(intention) => by_intention(fault, to, intention),
        None => by_default(fault, cluster, call),
    };
    let fault = match call.via {
        // The task may never use a name that is only written in its job.
        Via::Transparent(task, name) => {
            let uses = format!("task \"{}\" has the name {name}", task.name);
            fault.seen(super::job_source(&call.from), uses).likely()
        }
        _ => fault.permanent(),
    };
    with_fix(fault, cluster, call).map(Some)
}

fn by_intention(fault: Fault, to: &str, intention: &Intention) -> Fault {
    let pair = format!("{} => {}", intention.source_name, intention.destination_name);
    let effect = if intention.permissions.is_empty() {
        "denies the connection"
    } else {
        "allows no request"
    };
    fault
        .cause(format!("the intention {pair} {effect}, and no more specific intention applies"))
        .seen(consul::intentions(to, ""), format!("{pair} {effect}"))
}

fn by_default(fault: Fault, cluster: &Cluster, call: &Call) -> Fault {
    const POLICY: &str = "default_intention_policy";
    let seen = format!("no intention has \"{}\" or \"*\" as its source", call.from.name);
    let fault = fault.seen(consul::intentions(&call.to, ""), seen);
    let setting = cluster.consul_agent_if_read().and_then(|agent| match () {
        _ if agent.setting(POLICY).is_some_and(|value| *value == "deny") => Some((agent, POLICY)),
        _ => agent.debug_config.denies_by_default().then_some((agent, "acl.default_policy")),
    });
    match setting {
        Some((agent, key)) => in_consul_file(fault, cluster, &agent.config.node_name, key)
            .cause(format!("Consul's {key} is \"deny\", and no intention allows the connection")),
        None => fault.cause("Consul denies by default, and no intention allows the connection"),
    }
}

/// From 1.9, Consul refuses `consul intention create` for a destination whose intentions were
/// written as a config entry. Writing an entry replaces all of the destination's intentions.
fn with_fix(fault: Fault, cluster: &Cluster, call: &Call) -> Seen<Fault> {
    let (from, to) = (call.from.name.as_str(), call.to.as_str());
    let existing = call.intentions(cluster)?;
    let is_replaced = existing.iter().any(|intention| intention.source_name == from);
    let fault =
        fault.fix(Risk::MayInterrupt, "if the connection is intended, allow this pair of services");
    let agent = cluster.consul_agent_if_read();
    if agent.is_some_and(|agent| !at_least(&agent.config.version, [1, 9, 0])) {
        let flags = is_replaced.then_some("-replace").into_iter().chain(["-allow", from, to]);
        return Ok(fault.command(["consul", "intention", "create"].into_iter().chain(flags)));
    }
    let source = json!({"Name": from, "Action": "allow"});
    let save = if existing.is_empty() {
        let entry = json!({"Kind": ENTRY, "Name": to, "Sources": [source]});
        Step::edit(Edit::write(ENTRY_FILE, &format!("{entry:#}")))
    } else {
        let allow = ".Sources |= map(select(.Name != $new.Name or .Peer)) + [$new]";
        read_entry(ENTRY, to)
            .piped_to(["jq", "-e", "--argjson", "new", &source.to_string(), allow])
            .saved_as(ENTRY_FILE)
            .to("save the destination's intentions, with this source allowed")
    };
    Ok(fault.steps([save, write_entry()]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::*;
    use super::*;
    use crate::rules::testing::Fixture;

    fn with(intentions: serde_json::Value, allowed_by_default: bool) -> Fixture {
        working_mesh()
            .answer(consul::intentions("payments-api", ""), json!({"payments-api": intentions}))
            .edit("consul /v1/connect/intentions/check", |verdict| {
                verdict["Allowed"] = allowed_by_default.into()
            })
    }

    fn from(source: &str, action: &str) -> serde_json::Value {
        json!({"SourceName": source, "DestinationName": "payments-api", "Action": action})
    }

    #[test]
    fn a_deny_intention_stops_a_job_and_its_file() {
        settled("mesh-3").fires(&RULE, &["create -replace -allow storefront-web payments-api"]);
        settled("mesh-3").linting("storefront").fires(&RULE, &[]);
        working_mesh().silent(&RULE);
    }

    #[test]
    fn under_default_deny_the_source_needs_an_allow() {
        with(json!([from("storefront", "allow")]), false)
            .fires(&RULE, &["no intention allows", "create -allow"]);
        with(json!([from("*", "allow")]), false).silent(&RULE);
    }

    #[test]
    fn the_most_specific_intention_decides() {
        with(json!([from("storefront-web", "allow"), from("*", "deny")]), true).silent(&RULE);
        with(json!([from("other", "allow"), from("*", "deny")]), true)
            .fires(&RULE, &["* => payments-api"]);
    }

    #[test]
    fn permissions_deny_only_if_they_let_no_request_through() {
        let by_request =
            |action| json!([{"SourceName": "storefront-web", "Permissions": [{"Action": action}]}]);
        with(by_request("allow"), false).silent(&RULE);
        with(by_request("deny"), true).silent(&RULE);
        with(by_request("deny"), false).fires(&RULE, &["allows no request"]);
    }

    #[test]
    fn a_peers_service_with_the_same_name_is_another_source() {
        with(
            json!([{"SourceName": "storefront-web", "SourcePeer": "east", "Action": "deny"}]),
            true,
        )
        .silent(&RULE);
    }

    #[test]
    fn an_ingress_gateway_is_a_source_too() {
        settled("mesh-3")
            .gateway(json!({"Port": 80, "Services": [{"Name": "payments-api"}]}))
            .fires(&RULE, &[]);
    }

    /// Edited: Consul's check says "denied" for any intention with permissions.
    #[test]
    fn permissions_for_all_sources_are_not_taken_for_a_default_deny() {
        with(json!([{"SourceName": "*", "Permissions": [{"Action": "deny"}]}]), false)
            .not_checked(&RULE);
    }

    /// Edited: the destination has a resolver.
    #[test]
    fn a_redirect_avoids_a_deny_but_a_failover_does_not() {
        let resolver = |key: &str, value| {
            settled("mesh-3").entry("service-resolver", json!({"Name": "payments-api", key: value}))
        };
        resolver("Failover", json!({"*": {"Service": "spare"}})).fires(&RULE, &["not allowed"]);
        resolver("Redirect", json!({"Service": "spare"})).silent(&RULE);
    }

    /// Edited to a release that keeps intentions in config entries.
    #[test]
    fn from_consul_1_9_the_fix_keeps_the_destinations_other_intentions() {
        let later = |fixture: Fixture| {
            fixture.edit("consul /v1/agent/self", |it| it["Config"]["Version"] = "1.19.2".into())
        };
        later(settled("mesh-3")).fires(&RULE, &["config read", "select(.Name"]);
        later(with(json!([from("other", "allow")]), false)).fires(&RULE, &["+ [$new]"]);
        let first = later(with(json!([]), false)).fires(&RULE, &[]);
        assert_eq!(first.fix.commands, ["consul config write nclu-config-entry.json"]);
    }

    /// Edited: the destination has a router.
    #[test]
    fn a_route_avoids_a_deny_only_if_it_takes_every_request() {
        let routing = |prefix: &str| {
            let route = json!({
                "Match": {"HTTP": {"PathPrefix": prefix}}, "Destination": {"Service": "spare"},
            });
            settled("mesh-3")
                .entry("service-router", json!({"Name": "payments-api", "Routes": [route]}))
                .with_spare("allow")
        };
        routing("/admin").fires(&RULE, &["not allowed to connect to \"payments-api\""]);
        routing("/").silent(&RULE);
    }

    /// Edited: the destination has a splitter.
    #[test]
    fn each_split_that_has_a_weight_needs_an_intention() {
        let splitting = |recording, own: u8| {
            let splits = json!([{"Weight": own}, {"Weight": 100 - own, "Service": "spare"}]);
            settled(recording)
                .entry("service-splitter", json!({"Name": "payments-api", "Splits": splits}))
        };
        splitting("mesh-3", 90).with_spare("allow").fires(&RULE, &["to \"payments-api\""]);
        splitting("mesh-3", 0).with_spare("allow").silent(&RULE);
        splitting("mesh-2", 90).with_spare("deny").fires(&RULE, &["sends requests to \"spare\""]);
        splitting("mesh-2", 100).with_spare("deny").silent(&RULE);
    }

    /// Edited: the upstream is replaced by a transparent proxy.
    #[test]
    fn a_virtual_name_needs_an_intention_too() {
        let calling = |recording| settled(recording).transparent(&["payments-api.virtual.consul"]);
        calling("mesh-3").fires(&RULE, &["not allowed", "payments-api.virtual.consul"]);
        calling("mesh-2").silent(&RULE);
    }
}

use super::each_call;
use crate::model::mesh::{Access, Call};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "intention-denies-upstream",
    title: "Intentions deny a connection that a job is configured to make",
    fault: "The destination's sidecar refuses the connection. Either an intention denies it, or \
        Consul denies by default and no intention allows it. All health checks still pass. The \
        source of an intention is the name of the calling service or ingress gateway, not the name \
        of its sidecar or job.",
    not_a_fault: "An intention whose permissions allow some HTTP requests. An intention for a \
        service with the same name in a peer cluster.",
    fix: "Create an intention that allows this pair of services, or remove the upstream.",
    check: |cluster| each_call(cluster, check),
};

fn check(cluster: &Cluster, call: &Call) -> Seen<Option<Fault>> {
    let Some(Access::Denied(intention)) = call.access(cluster)? else { return Ok(None) };
    let (from, to) = (&call.from.name, &call.to);
    let (cause, seen) = match intention {
        None => (
            "Consul denies by default, and no intention allows the connection".into(),
            format!("no intention has \"{from}\" or \"*\" as its source"),
        ),
        Some(intention) => {
            let pair = format!("{} => {}", intention.source_name, intention.destination_name);
            let effect = if intention.permissions.is_empty() {
                "denies the connection"
            } else {
                "allows no request"
            };
            (
                format!("the intention {pair} {effect}, and no more specific intention applies"),
                format!("{pair} {effect}"),
            )
        }
    };
    let is_exact = intention.is_some_and(|intention| {
        intention.source_name == *from && intention.destination_name == *to
    });
    let flags = is_exact.then_some("-replace").into_iter().chain(["-allow", from, to]);
    let fault = Fault::error(call, format!("\"{from}\" is not allowed to connect to \"{to}\""))
        .also([Subject::service(to)])
        .cause(cause)
        .seen(consul::intentions(to, ""), seen)
        .fix(Risk::Safe, "if the connection is intended, allow this pair of services")
        .command(["consul", "intention", "create"].into_iter().chain(flags))
        .in_job_file(call.from.group().job, &call.path);
    Ok(Some(fault))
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
}

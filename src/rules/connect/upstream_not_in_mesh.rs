use super::{each_call, job_source, no_destination};
use crate::model::mesh::{Call, Via};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "upstream-not-in-mesh",
    title: "An upstream has no reachable destination",
    fault: "The sidecar opens an upstream's local port even if the destination does not exist, and \
        all health checks pass. Requests fail if the name or the datacenter is wrong, if the \
        destination has no sidecar, or if none of its sidecars passes its checks. They also fail \
        if a config entry sends them to an empty subset. With a transparent proxy, each \
        NAME.virtual.consul name in the job counts as an upstream.",
    not_a_fault: "A name that a service resolver, splitter or router redirects. A destination that \
        is starting, or that is declared in another job file of the same lint run. Peers, \
        partitions and prepared queries are not checked.",
    fix: "Correct the name, which updates the allocation in place. Or add the destination to the \
        mesh.",
    check: |cluster| each_call(cluster, check),
};

fn check(cluster: &Cluster, call: &Call) -> Seen<Option<Fault>> {
    let (verb, evidence) = match call.via {
        Via::Upstream(upstream) => {
            let in_datacenter = match upstream.datacenter.as_str() {
                "" => String::new(),
                datacenter => format!(" in \"{datacenter}\""),
            };
            let port = upstream.local_bind_port;
            let forwards = format!("local port {port} forwards to \"{}\"{in_datacenter}", call.to);
            ("has the upstream", forwards)
        }
        Via::Transparent(task, name) => {
            ("connects to", format!("task \"{}\" has the name {name}", task.name))
        }
        Via::Listener(..) | Via::Link => return Ok(None),
    };
    let reach = call.reach(cluster)?;
    let caller = format!("\"{}\" {verb}", call.from.name);
    let fault = no_destination::fault(cluster, call.into(), &caller, &call.to, &reach);
    Ok(fault.map(|fault| {
        // The task may never use a name that is only written in its job.
        let fault = if matches!(call.via, Via::Transparent(..)) { fault.likely() } else { fault };
        no_destination::in_job_file(fault, call, &reach).seen(job_source(&call.from), evidence)
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::*;
    use super::*;
    use crate::rules::testing::Fixture;

    fn failing(status: &str) -> Fixture {
        let checks = json!([{"Name": "alive", "Status": status}]);
        working_mesh().edit_each("consul /v1/health/connect/payments-api?", |proxy| {
            proxy["Checks"] = checks.clone()
        })
    }

    fn drafting(destination: &str) -> Fixture {
        working_mesh().upstream("DestinationName", destination).linting("storefront")
    }

    #[test]
    fn a_misspelled_name_gets_the_nearest() {
        settled("mesh-1").fires(&RULE, &["\"payment-api\"", "change the name to \"payments-api\""]);
        working_mesh().silent(&RULE);
    }

    #[test]
    fn a_file_is_judged_by_a_snapshot_that_never_asked_for_its_upstream() {
        let location = drafting("paymants-api").fires(&RULE, &[]).job_location.unwrap();
        assert_eq!(location.replacement.as_deref(), Some("payments-api"));
        drafting("payments-api").silent(&RULE);
    }

    #[test]
    fn the_name_of_a_job_a_sidecar_or_a_plain_service_is_told_apart() {
        drafting("payments").fires(&RULE, &["change the name to \"payments-api\""]);
        drafting("payments-api-sidecar-proxy").fires(&RULE, &["is a sidecar"]);
        drafting("consul").fires(&RULE, &["not in the mesh", "sidecar_service"]);
    }

    #[test]
    fn a_destination_linted_with_it_counts_as_deployed() {
        drafting("ledger")
            .service("payments", |service| service["Name"] = "ledger".into())
            .linting("payments")
            .silent(&RULE);
    }

    #[test]
    fn a_destination_fails_only_on_critical_checks_and_after_the_settle_time() {
        assert_eq!(failing("critical").fires(&RULE, &["\"alive\""]).severity, Severity::Error);
        assert_eq!(failing("critical").patient().fires(&RULE, &[]).severity, Severity::Note);
        failing("warning").silent(&RULE);
    }

    #[test]
    fn a_resolver_may_stand_for_a_service() {
        let resolver = |entry| settled("mesh-1").entry("service-resolver", entry);
        resolver(json!({"Name": "payment-api", "Redirect": {"Service": "payments-api"}}))
            .silent(&RULE);
        resolver(json!({"Name": "payment-api", "ConnectTimeout": "5s"})).fires(&RULE, &[]);
    }

    #[test]
    fn a_datacenter_must_be_one_of_consuls() {
        working_mesh().upstream("Datacenter", "eu-west").fires(&RULE, &["eu-west", "dc1"]);
        working_mesh().upstream("Datacenter", "dc1").silent(&RULE);
    }

    #[test]
    fn what_cannot_be_seen_is_not_missing() {
        settled("mesh-1").upstream("DestinationPeer", "east").not_checked(&RULE);
        settled("mesh-1")
            .edit("consul /v1/agent/self", |agent| {
                agent["DebugConfig"]["ACLsEnabled"] = true.into()
            })
            .deny(consul::service_defaults("payment-api", ""))
            .not_checked(&RULE);
    }

    /// Edited: the upstream is replaced by a transparent proxy.
    #[test]
    fn a_transparent_proxy_is_judged_by_the_virtual_names_of_its_tasks() {
        let calling = |names: &[&str]| settled("mesh-1").transparent(names);
        calling(&["payment-api.virtual.consul"]).fires(&RULE, &["name to \"payments-api\""]);
        calling(&["payments-api.virtual.consul"]).silent(&RULE);
        calling(&[]).not_checked(&RULE);
    }

    /// Edited: the destination has a resolver, whose subset matches no instance.
    #[test]
    fn a_subset_that_gets_ordinary_requests_must_have_an_instance() {
        const FILTER: &str = "Service.Meta.version == v2";
        let resolving = |default: &str| {
            let subsets = json!({"v2": {"Filter": FILTER}});
            let entry =
                json!({"Name": "payments-api", "DefaultSubset": default, "Subsets": subsets});
            working_mesh()
                .entry("service-resolver", entry)
                .answer(consul::subset_instances("payments-api", FILTER, ""), json!([]))
        };
        resolving("v2").fires(&RULE, &["DefaultSubset", FILTER]);
        resolving("").silent(&RULE);

        let proxy = json!([{"Node": {"Node": "n"}, "Service": {"Service": "proxy"}}]);
        resolving("v2")
            .answer(consul::subset_instances("payments-api", FILTER, ""), proxy)
            .silent(&RULE);

        let splits = json!([{"Weight": 90}, {"Weight": 10, "ServiceSubset": "v2"}]);
        resolving("")
            .entry("service-splitter", json!({"Name": "payments-api", "Splits": splits}))
            .fires(&RULE, &["service-splitter"]);
        let canary = json!({
            "Match": {"HTTP": {"PathPrefix": "/beta"}}, "Destination": {"ServiceSubset": "v2"},
        });
        resolving("")
            .entry("service-router", json!({"Name": "payments-api", "Routes": [canary]}))
            .silent(&RULE);
    }
}

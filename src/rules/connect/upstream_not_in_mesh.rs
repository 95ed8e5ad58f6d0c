use super::{dead_end, each_call, job_of};
use crate::model::mesh::{Call, Via};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "upstream-not-in-mesh",
    title: "An upstream leads nowhere",
    fault: "The sidecar opens an upstream's local port whether or not the destination exists, and every \
        check passes. Calls fail when the name or datacenter is wrong, when the service has no sidecar, or \
        when none of its sidecars passes.",
    not_a_fault: "A name that a resolver, splitter or router sends elsewhere. A destination that is \
        starting, or that a file linted with this one brings. Peers, partitions and prepared queries are not checked.",
    fix: "Correct the name, which updates the allocation in place, or put the destination in the mesh.",
    check: |cluster| each_call(cluster, check),
};

fn check(cluster: &Cluster, call: &Call) -> Seen<Option<Fault>> {
    let Via::Upstream(upstream) = call.via else { return Ok(None) };
    let reach = call.reach(cluster)?;
    let caller = format!("\"{}\" has the upstream", call.from.name);
    let place = if upstream.datacenter.is_empty() {
        String::new()
    } else {
        format!(" in \"{}\"", upstream.datacenter)
    };
    let written =
        format!("local port {} leads to \"{}\"{place}", upstream.local_bind_port, call.to);
    let fault = dead_end::fault(cluster, call.into(), &caller, &call.to, &reach);
    Ok(fault
        .map(|fault| dead_end::in_job_file(fault, call, &reach).seen(job_of(&call.from), written)))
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
    fn a_misspelt_name_gets_the_nearest() {
        settled("mesh-1").fires(&RULE, &["\"payment-api\"", "change the name to \"payments-api\""]);
        working_mesh().silent(&RULE);
    }

    #[test]
    fn a_file_is_judged_by_a_snapshot_that_never_asked_for_its_upstream() {
        let job_location = drafting("paymants-api").fires(&RULE, &[]).job_location.unwrap();
        assert_eq!(job_location.replacement.as_deref(), Some("payments-api"));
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
    fn a_destination_fails_only_on_critical_checks_and_once_it_has_had_its_time() {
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
}

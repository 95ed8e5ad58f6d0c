use crate::model::quorum::consul_agent;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::consul::Peering;

pub const RULE: Rule = Rule {
    id: "consul-peering-down",
    title: "A cluster peering has lost its connection",
    fault: "The two clusters no longer exchange services and CA roots. Imported services keep \
        their last known instances, so calls may go to instances that are gone.",
    not_a_fault: "A peering token that the other side has not used yet. A peering that is still \
        being established is a note, and so is one that the other side has deleted.",
    fix: "Let the connecting side's servers reach the other side's gRPC TLS port or mesh gateways. \
        If those addresses have changed, establish the peering again with a new token.",
    check: |cluster| for_each::cluster(cluster, check),
};

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    if consul_agent(cluster).is_none_or(|agent| agent.debug_config.peering_enabled != Some(true)) {
        return Ok(Vec::new());
    }
    let peerings = cluster.find(consul::peerings())?;
    Ok(peerings.into_iter().flatten().filter_map(|it| check_peering(cluster, it)).collect())
}

fn check_peering(cluster: &Cluster, peering: &Peering) -> Option<Fault> {
    let Peering { name, state, peer_server_addresses: addresses, stream_status } = peering;
    let heartbeat = Some(stream_status.last_heartbeat).filter(|time| time.is_set());
    let (severity, summary) = match state.as_str() {
        "FAILING" => (Severity::Warning, "has lost its connection"),
        "ESTABLISHING" => (Severity::Note, "has not connected yet"),
        "TERMINATED" => (Severity::Note, "has ended"),
        _ => return None,
    };
    let subject = Subject::new(Kind::Server, Product::Consul.program()).part(name);
    let fault = Fault::new(severity, subject, format!("the peering with {name} {summary}"))
        .seen(consul::peerings(), format!("{name} has the state {state}"))
        .with(heartbeat, |fault, time| {
            fault.seen(consul::peerings(), format!("the last heartbeat came at {time}"))
        })
        .note_while(heartbeat.is_some_and(|time| cluster.is_fresh(time)));
    if state == "TERMINATED" {
        let fault = fault
            .cause("the other cluster has deleted the peering")
            .fix(Risk::Safe, "delete the peering here too, or establish it again with a new token")
            .step(Step::run(
                Risk::MayInterrupt,
                ["consul", "peering", "delete", &format!("-name={name}")],
            ));
        return Some(fault);
    }
    let (known, fix) = match addresses.is_empty() {
        true => (
            "the other cluster does not connect".to_owned(),
            "read the log of the other cluster's leader",
        ),
        false => (
            format!("the leader has no connection to {}", list(addresses)),
            "check that the leader can reach those addresses, and read the leader's log",
        ),
    };
    let fault = fault.cause_not_found(known, ["a peering that was deleted"]).fix(Risk::Safe, fix);
    Some(fault.look(["consul", "peering", "read", &format!("-name={name}")]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rules::testing::Fixture;

    /// Written from Consul's source: no recorded Consul has peerings.
    fn in_state(state: &str) -> Fixture {
        let peering = json!({
            "ID": "462c45e8-018e-f19d-85eb-1fc1bcc2ef12",
            "Name": "eu",
            "State": state,
            "PeerServerAddresses": ["10.1.0.2:8503"],
            "StreamStatus": {"LastHeartbeat": "2020-01-01T00:00:00Z", "LastSend": null},
        });
        Fixture::recorded("consul-alone-1")
            .edit("consul /v1/agent/self", |it| it["DebugConfig"]["PeeringEnabled"] = true.into())
            .answer(consul::peerings(), json!([peering]))
    }

    #[test]
    fn only_a_lost_connection_is_a_problem() {
        assert!(in_state("FAILING").fires(&RULE, &["eu", "10.1.0.2:8503"]).is_problem());
        assert!(!in_state("TERMINATED").fires(&RULE, &["has deleted"]).is_problem());
    }

    #[test]
    fn an_active_peering_an_unused_token_and_an_old_consul_are_silent() {
        in_state("ACTIVE").silent(&RULE);
        in_state("PENDING").silent(&RULE);
        Fixture::recorded("consul-alone-1").silent(&RULE);
    }
}

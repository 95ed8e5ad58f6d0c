use crate::model::settings::AgentSettings;
use crate::rules::agent::fixes::connected_steps;
use crate::rules::prelude::*;
use crate::snapshot::Product;

pub const RULE: Rule = Rule {
    id: "tls-mismatch",
    title: "An agent's certificate does not have the name that other agents verify",
    fault: "With `verify_server_hostname`, a server's certificate must have the name \
        `server.REGION.nomad`, and a client's certificate must have `client.REGION.nomad`. A \
        certificate for another role or region fails every RPC handshake. nclu checks only the \
        agent that it talks to.",
    not_a_fault: "A certificate without an IP address. An agent with `rpc_upgrade_mode`.",
    fix: "Issue a certificate for the correct role and region, and send SIGHUP to the agent.",
    check: |cluster| for_each::cluster(cluster, check),
};

fn check(cluster: &Cluster) -> Seen<Option<Fault>> {
    let config = &cluster.agent()?.config;
    if !config.tls.rpc || !config.tls.verify_server_hostname || config.tls.rpc_upgrade_mode {
        return Ok(None);
    }
    let Some(served) = cluster.find(nomad::certificate())? else { return Ok(None) };
    let has_role = |role: &str| {
        served.names.iter().any(|name| {
            [role, "*"].map(|first| format!("{first}.{}.nomad", config.region)).contains(name)
        })
    };
    let role = if config.server.enabled { "server" } else { "client" };
    // A certificate without a `.nomad` name belongs to a proxy in front of the agent.
    if has_role(role)
        || has_role("server")
        || !served.names.iter().any(|name| name.ends_with(".nomad"))
    {
        return Ok(None);
    }
    let (address, wanted) =
        (&cluster.snapshot.connection.nomad, format!("{role}.{}.nomad", config.region));
    let steps = connected_steps(cluster, Product::Nomad);
    let meaning = format!(
        "a new certificate, as `nomad tls cert create -{role} -region={}` writes it",
        config.region
    );
    let mut regions = served
        .names
        .iter()
        .filter_map(|name| name.strip_prefix(role)?.strip_prefix('.')?.strip_suffix(".nomad"));
    let other_way = regions.next().map(|region| {
        format!(". Or set region to \"{region}\", as in the certificate, and restart the agent")
    });
    let fix = format!(
        "give the agent a certificate for {wanted}, and reload the agent{}",
        other_way.unwrap_or_default()
    );
    let fault = Fault::error(
        Subject::new(Kind::Server, address).part(Product::Nomad.program()),
        format!("the Nomad {role} at {address} has no certificate for {wanted}"),
    )
    .cause("verify_server_hostname is on, so other agents refuse the RPC connections of this agent")
    .seen("TLS handshake", format!("the certificate is valid for {}", list(&served.names)))
    .set_by(
        &AgentSettings::of_connected(cluster, Product::Nomad),
        ["tls.cert_file", "tls.verify_server_hostname", "region"],
    )
    .fix(Risk::Safe, fix)
    .steps(steps.ask_for_certificate("tls.cert_file", meaning))
    .steps(steps.reload_certificate())
    .explains([State::CertificateRefused(Product::Nomad)]);
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    fn valid_for(name: &str) -> Fixture {
        Fixture::recorded("mtls-and-acl-4")
            .edit("tls nomad", |served| served["Names"] = serde_json::json!([name, "localhost"]))
    }

    #[test]
    fn another_role_or_region_is_a_mismatch() {
        valid_for("client.global.nomad").fires(&RULE, &["no certificate for server.global.nomad"]);
        valid_for("server.west.nomad")
            .fires(&RULE, &["server.west.nomad", "set region to \"west\""]);
    }

    #[test]
    fn the_right_name_a_wildcard_and_a_proxys_name_are_no_fault() {
        for name in ["server.global.nomad", "*.global.nomad", "nomad.example.com"] {
            valid_for(name).silent(&RULE);
        }
    }
}

use jiff::SignedDuration;

use crate::model::settings::AgentSettings;
use crate::rules::agent::fixes::connected_steps;
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::tls::Certificate;

pub const RULE: Rule = Rule {
    id: "tls-certificate-expiring",
    title: "An agent's certificate has expired, or expires soon",
    fault: "When the certificate expires, the agent's API and RPC stop working, with no earlier \
        warning. nclu checks the certificates of the agents that it talks to. Less than 4% of the \
        lifetime and less than 30 days left is a warning. Less than 10% and less than 60 days left \
        is a note.",
    not_a_fault: "Short-lived certificates that are renewed in time.",
    fix: "Issue a new certificate, and send SIGHUP to the agent.",
    check: |cluster| for_each::cluster(cluster, check),
};

const KEYS: [&str; 4] =
    ["tls.cert_file", "tls.https.cert_file", "tls.defaults.cert_file", "cert_file"];
const MONTH: SignedDuration = SignedDuration::from_hours(30 * 24);

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let has_consul = cluster.snapshot.connection.consul.starts_with("https:");
    let reads = [(Product::Nomad, nomad::certificate())]
        .into_iter()
        .chain(has_consul.then(|| (Product::Consul, consul::certificate())));
    for_each::of(reads, |(product, read)| {
        Ok(cluster.find(read)?.and_then(|served| check_certificate(cluster, product, served)))
    })
}

fn check_certificate(cluster: &Cluster, product: Product, served: &Certificate) -> Option<Fault> {
    let (left, lifetime) =
        (-cluster.age(served.not_after), served.not_after.since(served.not_before));
    let (severity, when) = match () {
        _ if left.is_negative() => (Severity::Error, format!("expired {} ago", duration(left))),
        _ if left < lifetime / 25 && left < MONTH => {
            (Severity::Warning, format!("expires in {}", duration(left)))
        }
        _ if left < lifetime / 10 && left < MONTH * 2 => {
            (Severity::Note, format!("expires in {}", duration(left)))
        }
        _ => return None,
    };
    let connection = &cluster.snapshot.connection;
    let (address, file) = match product {
        Product::Nomad => {
            (&connection.nomad, cluster.agent().ok().map(|agent| &agent.config.tls.cert_file))
        }
        _ => (&connection.consul, None),
    };
    let file = file.filter(|file| !file.is_empty()).map_or("the agent's cert_file", String::as_str);
    let settings = AgentSettings::of_connected(cluster, product);
    let fault = Fault::new(
        severity,
        Subject::new(Kind::Server, address).part(product.program()),
        format!("the certificate of {product} at {address} {when}"),
    )
    .cause(format!(
        "the agent still serves a certificate that was issued at {} for {}",
        served.not_before,
        duration(lifetime)
    ))
    .seen("TLS handshake", format!("valid until {} for {}", served.not_after, list(&served.names)))
    .set_by(&settings, KEYS)
    .explains(left.is_negative().then_some(State::CertificateRefused(product)));
    let steps = connected_steps(cluster, product);
    if served.is_from_mesh_ca == Some(true) {
        return Some(from_mesh_ca(fault, &steps));
    }
    let default = if product == Product::Nomad { KEYS[0] } else { "cert_file" };
    let key = KEYS.into_iter().find(|key| settings.value(key).is_some()).unwrap_or(default);
    let fix = format!(
        "put a new certificate in place of {file}, and reload the agent. Also check the \
         certificates of the other agents"
    );
    let meaning = format!("a new certificate for {}", list(&served.names));
    Some(
        fault
            .fix(Risk::Safe, fix)
            .steps(steps.ask_for_certificate(key, meaning))
            .steps(steps.reload_certificate()),
    )
}

/// With `auto_encrypt`, the agent has no `cert_file`, and asks the servers for each certificate.
fn from_mesh_ca(fault: Fault, steps: &AgentSteps) -> Fault {
    fault
        .cause_not_found(
            "the agent gets its certificate from the mesh CA (auto_encrypt), and has not renewed \
             the certificate",
            ["an old cert_file"],
        )
        .fix(
            Risk::Safe,
            "check the mesh CA, and restart the agent, which then asks the servers for a new \
             certificate",
        )
        .look(["consul", "connect", "ca", "get-config"])
        .step(steps.restart())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn the_last_day_of_a_year_is_a_warning_and_then_an_error() {
        let old = Fixture::recorded("mtls-and-acl-4");
        assert_eq!(
            old.fires(
                &RULE,
                &["expires in 19 h", "server.global.nomad", "global-server-nomad.pem"]
            )
            .severity,
            Severity::Warning
        );
        assert_eq!(old.later(86_400).fires(&RULE, &["expired 4 h ago"]).severity, Severity::Error);
    }

    #[test]
    fn twenty_hours_left_of_a_day_is_healthy() {
        let old = Fixture::recorded("mtls-and-acl-4");
        let issued = serde_json::json!(old.snapshot().taken.0 - SignedDuration::from_hours(4));
        old.edit("tls nomad", |served| served["NotBefore"] = issued.clone()).silent(&RULE);
    }

    /// Edited: Nomad's certificate stands for one that Consul's mesh CA issued.
    #[test]
    fn a_certificate_from_auto_encrypt_has_no_file_to_replace() {
        let fault = Fixture::recorded("mtls-and-acl-4")
            .edit("tls nomad", |served| served["IsFromMeshCa"] = true.into())
            .fires(&RULE, &["auto_encrypt"]);
        assert!(!fault.fix.text.contains("put a new certificate"));
    }
}

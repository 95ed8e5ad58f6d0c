use jiff::SignedDuration;

use super::mesh_ca::Mesh;
use crate::rules::prelude::*;
use crate::snapshot::consul::CaCertificate;

pub const RULE: Rule = Rule {
    id: "mesh-ca-expiring",
    title: "A certificate of the mesh's CA has expired, or expires soon",
    fault: "When the root or the signing certificate expires, every connection in the mesh fails, \
        and no leaf certificate can be renewed. Consul never renews the root. It renews the \
        signing certificate after half of its lifetime. Less than 10% of the lifetime and less \
        than 30 days left is a warning.",
    not_a_fault: "An old root, and the certificate with which an old root signed the new root. The \
        finding is a note if the catalog has no sidecar or gateway.",
    fix: "Rotate the root with `consul connect ca set-config`. For the signing certificate, read \
        the leader's log.",
    check: |cluster| for_each::cluster(cluster, check),
};

const MONTH: SignedDuration = SignedDuration::from_hours(30 * 24);

fn check(cluster: &Cluster) -> Seen<Vec<Fault>> {
    let Some(mesh) = Mesh::of(cluster)? else { return Ok(Vec::new()) };
    let Some(ca) = mesh.ca(cluster)? else { return Ok(Vec::new()) };
    let root = expiring(cluster, &mesh, "root", ca.root.as_ref()).map(|fault| {
        fault
            .cause("Consul does not renew the root by itself")
            .fix(Risk::Safe, "give the CA a new root. Consul then replaces every leaf certificate")
            .look(["consul", "connect", "ca", "get-config"])
            .step(Step::edit(Edit::write("ca.json", "<CA_CONFIG>")).blank(
                "<CA_CONFIG>",
                "that configuration, with a new RootCert and PrivateKey, or a new RootPKIPath",
            ))
            .step(Step::run(
                Risk::MayInterrupt,
                ["consul", "connect", "ca", "set-config", "-config-file=ca.json"],
            ))
    });
    let primary = mesh.agent.debug_config.primary_datacenter.clone();
    let signer = expiring(cluster, &mesh, "signing", ca.intermediate.as_ref()).map(|fault| {
        fault
            .cause_not_found(
                "the leader has not renewed the certificate in time",
                ["a cluster without a leader"],
            )
            .fix(
                Risk::Safe,
                "look for \"intermediate\" in the leader's log, and check the CA's settings",
            )
            .look(["consul", "connect", "ca", "get-config"])
            .caused_by(primary.map(State::DatacenterUnreachable))
    });
    Ok(root.into_iter().chain(signer).collect())
}

fn expiring(
    cluster: &Cluster,
    mesh: &Mesh,
    role: &str,
    certificate: Option<&CaCertificate>,
) -> Option<Fault> {
    let CaCertificate { not_before, not_after } = *certificate?;
    let (severity, when) = match -cluster.age(not_after) {
        left if left.is_negative() => (Severity::Error, format!("expired {} ago", duration(left))),
        left if left < MONTH.min(not_after.since(not_before) / 10) => {
            (Severity::Warning, format!("expires in {}", duration(left)))
        }
        _ => return None,
    };
    let fault = mesh.fault(severity, role, format!("the mesh's {role} certificate {when}"));
    Some(fault.seen(consul::mesh_ca(), format!("valid from {not_before} until {not_after}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    const DAY: i64 = 86_400;

    #[test]
    fn an_old_root_is_a_warning_and_then_an_error() {
        let old = Fixture::recorded("consul-alone-11");
        assert_eq!(old.fires(&RULE, &["root certificate expires"]).severity, Severity::Warning);
        assert_eq!(old.later(3 * DAY).fires(&RULE, &["expired"]).severity, Severity::Error);
    }

    /// Edited: the signing certificate was issued together with the root, for one year.
    #[test]
    fn a_signing_certificate_is_renewed_long_before_its_end() {
        let secondary =
            Fixture::recorded("consul-federation-3").edit("consul /v1/connect/ca", |ca| {
                let issued: jiff::Timestamp =
                    ca["Root"]["NotBefore"].as_str().unwrap().parse().unwrap();
                let end = issued + SignedDuration::from_secs(365 * DAY);
                ca["Intermediate"] = serde_json::json!({"NotBefore": issued, "NotAfter": end});
            });
        secondary.clone().later(200 * DAY).silent(&RULE);
        secondary.later(350 * DAY).fires(&RULE, &["signing certificate expires"]);
    }

    #[test]
    fn the_certificate_from_the_old_root_may_expire() {
        Fixture::recorded("consul-alone-12").later(30 * DAY).silent(&RULE);
    }
}

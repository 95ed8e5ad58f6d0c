use super::mesh_ca::Mesh;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "mesh-ca-missing",
    title: "The service mesh is on, but has no CA",
    fault: "The leader could not set up the CA, so no sidecar or gateway gets a certificate. A \
        secondary datacenter needs the primary datacenter for this, and a provider such as Vault \
        must accept the leader's token.",
    not_a_fault: "A mesh that is off. The finding is a note if the catalog has no sidecar or \
        gateway.",
    fix: "Read the leader's log, and correct the CA's configuration or the link to the primary \
        datacenter.",
    check: |cluster| for_each::cluster(cluster, check),
};

fn check(cluster: &Cluster) -> Seen<Option<Fault>> {
    let Some(mesh) = Mesh::of(cluster)? else { return Ok(None) };
    if mesh.ca(cluster)?.is_some() {
        return Ok(None);
    }
    let primary = mesh.agent.debug_config.primary_datacenter.clone();
    let fault = mesh
        .fault(Severity::Error, "root", "the service mesh has no CA")
        .cause_not_found("the leader has not set up the CA", ["a cluster without a leader"])
        .seen(consul::mesh_ca(), "there is no active root")
        .fix(
            Risk::Safe,
            "check that connect.enabled is true on the servers, and look for the CA's error in \
             the leader's log",
        )
        .look(["consul", "connect", "ca", "get-config"])
        .caused_by(primary.map(State::DatacenterUnreachable));
    Ok(Some(fault))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;
    use crate::snapshot::Outcome;

    /// Edited: the CA was never set up, as Consul 1.14 and later report it.
    #[test]
    fn a_missing_ca_is_a_problem_if_there_is_a_sidecar() {
        let used = Fixture::recorded("consul-alone-11").outcome(consul::mesh_ca(), Outcome::Absent);
        assert!(used.fires(&RULE, &["no active root"]).is_problem());
        assert!(!Fixture::recorded("consul-federation-1").fires(&RULE, &[]).is_problem());
    }

    #[test]
    fn a_ca_with_a_root_is_silent() {
        Fixture::recorded("consul-federation-3").silent(&RULE);
    }
}

use super::mesh_ca::Mesh;
use crate::parse::version::at_least;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    id: "mesh-leaves-not-renewed",
    title: "A Consul release does not renew the mesh's leaf certificates",
    fault: "Consul 1.15.0 and 1.15.1 can fail to renew a leaf certificate. Connections to that \
        service then fail when the certificate expires, by default after 72 hours. nclu goes by \
        the release, because a request for a leaf certificate would issue a private key.",
    not_a_fault: "A catalog without a sidecar or gateway.",
    fix: "Upgrade Consul to 1.15.2 or later.",
    check: |cluster| for_each::cluster(cluster, check),
};

fn check(cluster: &Cluster) -> Seen<Option<Fault>> {
    let Some(mesh) = Mesh::of(cluster)?.filter(|mesh| mesh.is_used) else { return Ok(None) };
    let alive = cluster.get(consul::members())?.iter().filter(|member| member.is_alive());
    let affected = alive.filter_map(|member| {
        let version = member.tags.build.split(':').next()?;
        (at_least(version, [1, 15, 0]) && !at_least(version, [1, 15, 2]))
            .then(|| format!("{} has {version}", member.name))
    });
    let affected: Vec<_> = affected.collect();
    Ok((!affected.is_empty()).then(|| {
        mesh.fault(Severity::Warning, "leaves", "the mesh's leaf certificates may expire")
            .likely()
            .cause("Consul 1.15.0 and 1.15.1 can fail to renew leaf certificates")
            .seen(consul::members(), list(&affected))
            .fix(Risk::MayInterrupt, "upgrade Consul to 1.15.2 or later, the servers first")
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    /// Edited, from Consul's changelog: every agent has this release.
    fn on(recording: &str, build: &str) -> Fixture {
        Fixture::recorded(recording)
            .edit_each("consul /v1/agent/members", |member| member["Tags"]["build"] = build.into())
    }

    #[test]
    fn only_two_releases_with_a_sidecar_are_affected() {
        on("consul-alone-12", "1.15.1:7c04b6a0").fires(&RULE, &["app-1 has 1.15.1"]);
        on("consul-alone-12", "1.15.2:5e08e229").silent(&RULE);
        on("consul-alone-1", "1.15.1:7c04b6a0").silent(&RULE);
    }
}

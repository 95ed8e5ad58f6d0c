//! The signs of life of a Consul that runs without Nomad, in words.

use super::well::counted;
use crate::facts::Cluster;
use crate::model::quorum::quorums;
use crate::snapshot::consul::Instance;

/// Uses only data that the rules have already read.
pub fn seen_well(cluster: &Cluster) -> Vec<String> {
    if !cluster.is_consul_alone() {
        return Vec::new();
    }
    [members(cluster), services(cluster)].into_iter().flatten().collect()
}

fn members(cluster: &Cluster) -> Option<String> {
    let members = quorums(cluster).first()?.members().ok()?;
    let alive = members.iter().filter(|member| member.status == "alive");
    counted(alive.count(), "Consul member", ["is alive", "are alive"])
}

/// Leaves out the service `consul`, which only lists the servers.
fn services(cluster: &Cluster) -> Option<String> {
    let consul = cluster.consul().ok()?;
    let passing = consul.service_names().ok()?.filter(|name| {
        *name != "consul"
            && consul.instances(name).is_ok_and(|it| it.iter().any(Instance::is_passing))
    });
    counted(passing.count(), "service", ["has a passing instance", "have a passing instance"])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::Fixture;

    #[test]
    fn counts_only_the_services_that_pass() {
        let line = |name| Fixture::recorded(name).ask(|cluster| seen_well(cluster).join(", "));
        assert_eq!(
            line("consul-alone-1"),
            "4 Consul members are alive, 1 service has a passing instance"
        );
        assert_eq!(line("consul-alone-7"), "4 Consul members are alive");
        assert_eq!(line("dev-agents-1"), "");
    }
}

//! Finds the services that have no failing check, from a few short lists.

use std::collections::HashSet;

use itertools::Itertools;

use super::Consul;
use crate::facts::{Cluster, Seen, all_seen};
use crate::snapshot::FailureKind;
use crate::snapshot::consul::Instance;
use crate::snapshot::endpoints::consul;

/// With more failing nodes than this, asking for each service costs no more than for each node.
const MAX_FAILING_NODES: usize = 20;
/// In a smaller catalog, waiting for the lists of failing checks costs more than it saves.
const LARGE_CATALOG: usize = 50;

impl<'s> Cluster<'s> {
    /// The instances that the token can see. Reading them without checks halves the servers' work.
    pub fn visible_instances(&self, name: &str, dc: &str) -> Seen<&'s [Instance]> {
        if (Consul { cluster: self, dc }).can_skip_checks(name)? {
            Ok(&self.get(consul::passing_instances(name, dc))?.0)
        } else {
            Ok(self.get(consul::instances(name, dc))?)
        }
    }
}

impl Consul<'_> {
    /// True if every instance passes its checks. False does not prove that a check fails.
    pub fn passes_everywhere(self, name: &str) -> Seen<bool> {
        let key = format!("services that pass everywhere in {}", self.dc);
        Ok(self.cluster.cached(&key, || self.passing_everywhere())?.contains(name))
    }

    fn can_skip_checks(self, name: &str) -> Seen<bool> {
        let cluster = self.cluster;
        let names = cluster.already_read(consul::services(self.dc));
        if names.is_none_or(|names| names.0.len() < LARGE_CATALOG) {
            return Ok(false);
        }
        if !cluster.scope.is_whole() {
            return Ok(cluster.already_read(consul::passing_instances(name, self.dc)).is_some());
        }
        match self.sees_all_services().and_then(|()| self.passes_everywhere(name)) {
            // Wait only for a read that is still pending. After a failed read, request the checks.
            Err(gap) if gap.failure().kind != FailureKind::NotRecorded => Ok(false),
            answer => answer,
        }
    }

    fn passing_everywhere(self) -> Seen<HashSet<String>> {
        let Self { cluster, dc } = self;
        let lists = [consul::critical_checks(dc), consul::warning_checks(dc)];
        let failing = all_seen(lists.map(|checks| cluster.get(checks)))?.into_iter().flatten();
        let of_nodes = failing.clone().filter(|check| check.service_id.is_empty());
        let nodes = of_nodes.map(|check| &check.node).unique().collect_vec();
        if nodes.len() > MAX_FAILING_NODES {
            return Ok(HashSet::new());
        }
        let nodes = all_seen(nodes.into_iter().map(|name| cluster.find(consul::node(name, dc))))?;
        let on_nodes = nodes.into_iter().flatten().flat_map(|node| node.services.values());
        // Consul matches service names case-insensitively.
        let suspects: HashSet<_> = (on_nodes.map(|service| &service.name))
            .chain(failing.map(|check| &check.service_name))
            .map(|name| name.to_lowercase())
            .collect();
        let passing = self.service_names()?.filter(|name| !suspects.contains(&name.to_lowercase()));
        Ok(passing.map(str::to_owned).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::facts::JobKey;
    use crate::rules::testing::Fixture;

    /// Edited: the catalog is padded, and has its own answer for the service.
    fn large() -> Fixture {
        let entry = json!({
            "Node": "n", "Address": "10.9.9.9", "ServiceName": "orders-api", "ServicePort": 7,
        });
        Fixture::recorded("address-loopback-1")
            .edit("consul /v1/catalog/services", |names| {
                (0..LARGE_CATALOG).for_each(|number| names[format!("pad-{number}")] = json!(null))
            })
            .answer(consul::passing_instances("orders-api", ""), json!([entry]))
            .answer(consul::critical_checks(""), json!([]))
            .answer(consul::warning_checks(""), json!([]))
    }

    fn is_from_the_catalog(fixture: &Fixture) -> bool {
        fixture.ask(|cluster| {
            let first = &cluster.consul().unwrap().instances("orders-api").unwrap()[0];
            (first.address(), first.service.port) == ("10.9.9.9", 7)
        })
    }

    #[test]
    fn a_large_catalog_is_read_without_checks_and_its_snapshot_serves_one_job_too() {
        let mut large = large();
        assert!(is_from_the_catalog(&large));
        large.scope.jobs.push(JobKey::new("", "shop"));
        assert!(is_from_the_catalog(&large));
    }

    #[test]
    fn checks_are_read_where_one_fails_or_may_fail() {
        let own = json!([{"ServiceID": "x", "ServiceName": "Orders-API", "Status": "warning"}]);
        let of_node = json!([{"Node": "n", "Status": "critical"}]);
        let node = json!({"Node": {"Node": "n"}, "Services": {"x": {"Service": "orders-api"}}});
        for fixture in [
            large().answer(consul::warning_checks(""), own),
            large()
                .answer(consul::critical_checks(""), of_node)
                .answer(consul::node("n", ""), node),
            large().deny(consul::critical_checks("")),
        ] {
            assert!(!is_from_the_catalog(&fixture));
        }
    }
}

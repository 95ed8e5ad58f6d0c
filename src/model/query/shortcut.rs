//! Shows from a few short lists that a query finds instances, which spares a request for each name.

use std::collections::HashSet;

use itertools::Itertools;

use super::Call;
use crate::model::{Consul, Seen, all_seen};
use crate::snapshot::endpoints::consul;
use crate::syntax::template::Function;

/// With more failing nodes than this, asking for each service costs no more than for each node.
const MOST_FAILING_NODES: usize = 20;

impl Call<'_> {
    /// False says nothing: the funnel has to be worked out.
    pub fn is_plainly_answered(&self) -> Seen<bool> {
        let (cluster, target) = (self.renderer().cluster, &self.target);
        let is_plain = self.query.function == Function::Service && target.tag.is_none();
        if !is_plain || !target.accepts("passing") || !cluster.scope.is_whole() {
            return Ok(false);
        }
        let Some(consul) = self.consul()?.filter(|consul| !consul.has_acls()) else {
            return Ok(false);
        };
        let key = format!("services that pass everywhere in {}", consul.dc);
        Ok(cluster.derive(&key, || passing_everywhere(consul))?.contains(&target.name))
    }
}

fn passing_everywhere(ours: Consul) -> Seen<HashSet<String>> {
    let Consul { cluster, dc } = ours;
    let lists = [consul::critical_checks(dc), consul::warning_checks(dc)];
    let failing = all_seen(lists.map(|checks| cluster.get(checks)))?.into_iter().flatten();
    let of_nodes = failing.clone().filter(|check| check.service_id.is_empty());
    let nodes = of_nodes.map(|check| &check.node).unique().collect_vec();
    if nodes.len() > MOST_FAILING_NODES {
        return Ok(HashSet::new());
    }
    let nodes = all_seen(nodes.into_iter().map(|name| cluster.find(consul::node(name, dc))))?;
    let on_nodes = nodes.into_iter().flatten().flat_map(|node| node.services.values());
    let suspects: HashSet<_> = (on_nodes.map(|service| service.name.as_str()))
        .chain(failing.map(|check| check.service_name.as_str()))
        .collect();
    Ok(ours.service_names()?.filter(|name| !suspects.contains(name)).map(str::to_owned).collect())
}

//! What `nclu snapshot` saves: all the data that any command could need.

use anyhow::Result;

use crate::facts::{Cluster, Scope};
use crate::rules::FAMILIES;
use crate::snapshot::endpoints::{consul, local, nomad};
use crate::snapshot::{Endpoint, FailureKind, Outcome, Snapshot};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Completeness {
    /// No nodes, jobs or allocations.
    Empty,
    /// Something is missing that a verdict needs.
    Incomplete,
    Complete,
}

impl Completeness {
    /// Requests all the data, so on a live cluster this also fills the snapshot.
    pub fn of(cluster: &Cluster) -> Self {
        ask_for_everything(cluster);
        if cluster.visible_nodes().is_err()
            && cluster.visible_job_stubs().is_err()
            && cluster.visible_allocs().is_err()
        {
            Self::Empty
        } else if cluster.gaps().iter().any(|(gap, _)| gap.is_core()) {
            Self::Incomplete
        } else {
            Self::Complete
        }
    }

    /// The failed requests that count against a snapshot. For a complete snapshot, only server
    /// failures count: a dead node or a narrow token is permanent, and must not block every later
    /// snapshot.
    fn failures(self, snapshot: &Snapshot) -> impl Iterator<Item = &String> {
        let counts = move |key: &str, outcome: &Outcome| {
            let (Outcome::Unknown(failure) | Outcome::Partial(_, failure)) = outcome else {
                return false;
            };
            let is_of_servers = |it: &&Endpoint| it.is_cluster_state() && !it.is_of_client;
            let mut of_servers = nomad::ALL.iter().chain(consul::ALL).filter(is_of_servers);
            match failure.kind {
                FailureKind::Skipped => false,
                FailureKind::Denied | FailureKind::Filtered => self != Self::Complete,
                _ => of_servers.any(|endpoint| endpoint.is_route_of(key)),
            }
        };
        snapshot.reads.iter().filter(move |(key, it)| counts(key, it)).map(|(key, _)| key)
    }

    /// Whether an earlier snapshot is more complete than `new`, whose completeness is `self`. Sizes
    /// are not compared, because a cluster may shrink. `earlier` is called only when needed.
    pub fn is_below(
        self,
        new: &Snapshot,
        earlier: impl FnOnce() -> Result<Option<Snapshot>>,
    ) -> Result<bool> {
        if self == Self::Complete && self.failures(new).next().is_none() {
            return Ok(false);
        }
        let Some(earlier) = earlier()? else { return Ok(false) };
        let missed = |by: &Snapshot, other: &Snapshot| {
            let is_answered = |key: &&String| {
                matches!(other.reads.get(*key), Some(Outcome::Known(_) | Outcome::Absent))
            };
            self.failures(by).filter(is_answered).count()
        };
        let order = Self::of(&Cluster::new(&earlier, &Scope::default())).cmp(&self);
        Ok(order.then_with(|| missed(new, &earlier).cmp(&missed(&earlier, new))).is_gt())
    }
}

/// The answers are not used here. Requesting them is what adds them to the snapshot.
fn ask_for_everything(cluster: &Cluster) {
    for family in FAMILIES {
        family.rules.iter().for_each(|rule| drop(rule.run(cluster)));
        (family.prefetch)(cluster);
    }
    cluster.sees_namespace(None).ok();
    cluster.get(local::host()).ok();
    cluster.get(nomad::namespaces()).ok();
    cluster.get(nomad::members()).ok();
    cluster.get(nomad::peers()).ok();
    cluster.get(nomad::autopilot()).ok();
    cluster.get(nomad::scheduler()).ok();
    cluster.get(nomad::deployments()).ok();
    cluster.reservations().ok();
    cluster.find(nomad::certificate()).ok();
    cluster
        .get(nomad::volumes())
        .into_iter()
        .flatten()
        .for_each(|v| drop(cluster.get(nomad::volume(&v.id, &v.namespace))));
    cluster
        .get(nomad::plugins())
        .into_iter()
        .flatten()
        .for_each(|p| drop(cluster.get(nomad::plugin(&p.id))));
    for node in cluster.nodes().unwrap_or_default() {
        cluster.node(&node.id).ok();
    }
    for job in cluster.job_stubs().unwrap_or_default() {
        if let Ok(Some(job)) = cluster.job(&job.into()) {
            cluster.without_gaps(|| cluster.history_of(job).and(cluster.scaling_of(job)));
        }
        cluster.get(nomad::job_evaluations(&job.id, &job.namespace)).ok();
    }
    for alloc in cluster.allocs().unwrap_or_default().iter().filter(|alloc| alloc.is_live()) {
        cluster.group_of(alloc).ok();
    }
    if let Ok(catalog) = cluster.consul() {
        cluster.get(consul::members()).ok();
        cluster.get(consul::leader()).ok();
        cluster.get(consul::peers()).ok();
        cluster.get(consul::autopilot()).ok();
        catalog.datacenters().ok();
        if catalog.has_mesh() == Some(true) {
            cluster.without_gaps(|| cluster.find(consul::all_intentions()));
        }
        catalog
            .service_names()
            .into_iter()
            .flatten()
            .for_each(|name| drop(catalog.instances(name)));
    }
}

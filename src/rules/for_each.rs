//! Runs a check on each subject in scope. Missing data for one subject does not stop the others.

use crate::facts::{Cluster, DeclaredService, Group, Seen};
use crate::finding::Fault;
use crate::snapshot::nomad::{Job, NodeStub};

/// A check returns `Option<Fault>` or `Vec<Fault>`.
pub trait Faults: IntoIterator<Item = Fault> {}
impl<T: IntoIterator<Item = Fault>> Faults for T {}

pub fn of<T, F: Faults>(
    subjects: impl IntoIterator<Item = T>,
    check: impl FnMut(T) -> Seen<F>,
) -> Seen<Vec<Fault>> {
    Ok(subjects.into_iter().flat_map(check).flatten().collect())
}

pub fn job<F: Faults>(cluster: &Cluster, check: fn(&Cluster, &Job) -> Seen<F>) -> Seen<Vec<Fault>> {
    of(cluster.jobs(), |job| check(cluster, job))
}

pub fn group<F: Faults>(
    cluster: &Cluster,
    check: fn(&Cluster, Group) -> Seen<F>,
) -> Seen<Vec<Fault>> {
    of(cluster.groups(), |group| check(cluster, group))
}

pub fn service<F: Faults>(
    cluster: &Cluster,
    check: fn(&Cluster, DeclaredService) -> Seen<F>,
) -> Seen<Vec<Fault>> {
    of(cluster.groups().flat_map(Group::all_services), |service| check(cluster, service))
}

pub fn node<F: Faults>(
    cluster: &Cluster,
    check: fn(&Cluster, &NodeStub) -> Seen<F>,
) -> Seen<Vec<Fault>> {
    of(cluster.nodes_in_scope()?, |node| check(cluster, node))
}

/// For a check that is not about any job. A question about jobs runs it only to find a cause.
pub fn cluster<F: Faults>(cluster: &Cluster, check: fn(&Cluster) -> Seen<F>) -> Seen<Vec<Fault>> {
    of(cluster.scope.has_agents().then_some(cluster), check)
}

/// Like `cluster`, for a check that compares what it finds with every job.
pub fn whole_cluster<F: Faults>(
    cluster: &Cluster,
    check: fn(&Cluster) -> Seen<F>,
) -> Seen<Vec<Fault>> {
    of((!cluster.scope.is_about_jobs()).then_some(cluster), check)
}

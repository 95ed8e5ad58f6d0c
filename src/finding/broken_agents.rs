//! A workload's fault without a proven cause counts as an effect of a broken agent on one of its
//! nodes, or of broken servers. No rule can list all the ways in which such an agent shows.

use itertools::Itertools;

use super::{Confidence, Fault, Graph, Kind, State};
use crate::snapshot::Product;

/// A node's name, or `None` for the servers.
type Place<'a> = Option<&'a str>;

/// These links are guesses. They only arrange the report, so an ignored agent hides no workload.
pub fn link(graph: &mut Graph, faults: &[Fault]) {
    let broken = faults.iter().enumerate().flat_map(|(index, fault)| {
        places_broken_by(fault).unique().map(move |place| (place, index))
    });
    let broken = broken.into_group_map();
    for (effect, fault) in faults.iter().enumerate() {
        let causes = places_of_unexplained(fault).filter_map(|place| broken.get(&place)).flatten();
        causes.unique().for_each(|&cause| graph.link(cause, effect));
    }
}

/// Where a problem keeps an agent from its work.
fn places_broken_by(fault: &Fault) -> impl Iterator<Item = Place<'_>> {
    let subject = &fault.subjects[0];
    let states = fault.explains.iter().filter(|_| fault.is_problem());
    states.filter_map(move |state| match state {
        State::AgentRefused(_, name) | State::AgentMissing(_, name) => Some(Some(name.as_str())),
        State::NotDetected(_, Product::Consul) if subject.kind == Kind::Node => {
            Some(Some(subject.name.as_str()))
        }
        State::NoLeader(_) | State::ServersApart(_) => Some(None),
        State::CertificateRefused(_) if subject.kind == Kind::Server => Some(None),
        _ => None,
    })
}

/// Where a workload fails, if the cause is not proven.
fn places_of_unexplained(fault: &Fault) -> impl Iterator<Item = Place<'_>> {
    let is_unproven = fault.ruled_out.is_some() || fault.confidence == Confidence::Likely;
    let nodes = fault.subjects.iter().filter(|subject| subject.kind == Kind::Node);
    let places = nodes.map(|node| Some(node.name.as_str())).chain([None]);
    (is_unproven && fault.subjects[0].kind.is_workload()).then_some(places).into_iter().flatten()
}

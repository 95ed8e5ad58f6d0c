//! Host networks.

pub mod missing;
pub mod unmatched;

use super::Family;
use super::prelude::*;
use super::unplaced::UnmetNeed;

pub const FAMILY: Family = Family {
    name: "host-network",
    title: "Host networks",
    rules: &[missing::RULE, unmatched::RULE],
    prefetch: |_| (),
};

/// A host network is no part of a node's class, so a new one does not wake a blocked evaluation.
fn evaluating(case: &UnmetNeed) -> Vec<Step> {
    case.evaluating(Some(Step::wait("the client has registered again", 10)))
}

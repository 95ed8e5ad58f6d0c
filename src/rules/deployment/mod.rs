//! Deployments and scheduling.

pub mod awaiting_promotion;
pub mod evaluation_stuck;
pub mod failure;
pub mod periodic_blocked;
pub mod periodic_overdue;
pub mod revert;
pub mod reverted;
pub mod scheduler_config_ignored;
pub mod scheduling_paused;
mod slow_start;
pub mod stuck;

use super::Family;
use crate::finding::Fault;

pub const FAMILY: Family = Family {
    name: "deployment",
    title: "Deployments and scheduling",
    rules: &[
        stuck::RULE,
        reverted::RULE,
        awaiting_promotion::RULE,
        evaluation_stuck::RULE,
        periodic_blocked::RULE,
        periodic_overdue::RULE,
        scheduler_config_ignored::RULE,
        scheduling_paused::RULE,
    ],
    prefetch: |_| (),
};

/// The engine adds the closing check only to a problem.
fn with_check(mut fault: Fault) -> Fault {
    fault.fix.end_with_check(&fault.subjects);
    fault
}

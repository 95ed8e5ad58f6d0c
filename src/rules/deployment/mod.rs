//! Deployments and scheduling.

pub mod awaiting_promotion;
pub mod evaluation_stuck;
pub mod periodic_blocked;
pub mod periodic_overdue;
pub mod scheduler_config_ignored;
pub mod scheduling_paused;
mod slow_start;
pub mod stuck;

use super::Family;

pub const FAMILY: Family = Family {
    name: "deployment",
    title: "Deployments and scheduling",
    rules: &[
        stuck::RULE,
        awaiting_promotion::RULE,
        evaluation_stuck::RULE,
        periodic_blocked::RULE,
        periodic_overdue::RULE,
        scheduler_config_ignored::RULE,
        scheduling_paused::RULE,
    ],
    prefetch: |_| (),
};

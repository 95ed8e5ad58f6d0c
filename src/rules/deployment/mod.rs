//! Deployments and scheduling.

use super::Family;

rules! {
    stuck,
    awaiting_promotion,
    periodic_blocked,
    scheduler_config_ignored,
    scheduling_paused,
}

pub const FAMILY: Family = Family {
    name: "deployment",
    title: "Deployments and scheduling",
    rules: RULES,
    foresee: |_| (),
};

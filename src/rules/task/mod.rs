//! Running tasks.

pub mod alloc_not_replaced;
pub mod alloc_pending;
pub mod docker_feature_disabled;
pub mod failing;
pub mod group_below_count;
pub mod oom_killed;
mod plugin_refusal;
pub mod prestart_unfinished;
mod retry;
#[cfg(test)]
mod testing;
pub mod vault_unavailable;

use super::Family;

pub const FAMILY: Family = Family {
    name: "task",
    title: "Running tasks",
    rules: &[
        failing::RULE,
        oom_killed::RULE,
        vault_unavailable::RULE,
        docker_feature_disabled::RULE,
        prestart_unfinished::RULE,
        alloc_pending::RULE,
        alloc_not_replaced::RULE,
        group_below_count::RULE,
    ],
    prefetch: |_| (),
};

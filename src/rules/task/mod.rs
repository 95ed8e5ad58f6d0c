//! Running tasks.

mod retry;
#[cfg(test)]
mod testing;

use super::Family;

rules! {
    failing,
    oom_killed,
    vault_unavailable,
    docker_feature_disabled,
    prestart_unfinished,
    alloc_not_replaced,
}

pub const FAMILY: Family =
    Family { name: "task", title: "Running tasks", rules: RULES, foresee: |_| () };

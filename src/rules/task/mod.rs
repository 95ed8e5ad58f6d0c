//! Running tasks.

pub mod access_denied;
pub mod alloc_not_replaced;
pub mod alloc_pending;
pub mod arguments_wrong;
pub mod artifact_failed;
pub mod cannot_reach;
pub mod check_restart_too_early;
mod child_killed;
pub mod config_invalid;
mod connection;
pub mod container_paused;
mod diagnosis;
pub mod docker_daemon_hangs;
pub mod docker_feature_disabled;
pub mod docker_resource_missing;
pub mod driver_unhealthy;
mod dropped_capability;
pub mod ends_by_itself;
pub mod failing;
pub mod file_missing;
pub mod forbidden;
pub mod group_below_count;
pub mod image_unavailable;
pub mod killed_by_signal;
mod memory_limit;
pub mod oom_killed;
mod plugin_refusal;
pub mod prestart_unfinished;
pub mod program_unusable;
pub mod retry;
mod start_failure;
mod steps;
pub mod template_unreadable;
#[cfg(test)]
mod testing;
pub mod variable_missing;
mod vault_server;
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
        driver_unhealthy::RULE,
        docker_daemon_hangs::RULE,
        image_unavailable::RULE,
        docker_resource_missing::RULE,
        config_invalid::RULE,
        program_unusable::RULE,
        arguments_wrong::RULE,
        artifact_failed::RULE,
        template_unreadable::RULE,
        file_missing::RULE,
        variable_missing::RULE,
        forbidden::RULE,
        access_denied::RULE,
        cannot_reach::RULE,
        check_restart_too_early::RULE,
        killed_by_signal::RULE,
        container_paused::RULE,
        ends_by_itself::RULE,
        prestart_unfinished::RULE,
        alloc_pending::RULE,
        alloc_not_replaced::RULE,
        group_below_count::RULE,
    ],
    prefetch: |_| (),
};

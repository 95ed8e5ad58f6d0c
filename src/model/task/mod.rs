//! How tasks start, fail and end.

pub mod batch_run;
pub mod command_line;
pub mod failed_task;
pub mod failure;
pub mod launches;
pub mod lifecycle;
pub mod local_node;
pub mod log;
pub mod mounts;
pub mod pending;
pub mod plugin;
pub mod run;
pub mod slow_start;

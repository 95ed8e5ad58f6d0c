//! How tasks start, fail and end.

pub mod batch_run;
pub mod failure;
pub mod launches;
pub mod lifecycle;
pub mod log;
pub mod pending;
pub mod plugin;

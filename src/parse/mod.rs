//! Text to data, with the place that each value came from. No I/O.

pub mod agent;
pub mod cron;
pub mod error;
pub mod firewall;
pub mod glob;
pub mod job;
pub mod policy;
pub mod selector;
pub mod template;
pub mod version;

//! What Nomad and Consul would do, as functions of a `Cluster`. No I/O.

pub mod address;
pub mod agent;
pub mod changes;
pub mod config;
pub mod csi;
pub mod elections;
pub mod history;
pub mod job_file;
pub mod login;
pub mod mesh;
pub mod placement;
pub mod query;
pub mod quorum;
pub mod registry;
pub mod settings;
pub mod task;
pub mod upgrade;
pub mod vault;
pub mod what_if;

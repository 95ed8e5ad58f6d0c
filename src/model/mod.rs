//! What Nomad and Consul would do with what was seen. No I/O.

pub mod address;
mod agents;
mod allocs;
mod cluster;
pub mod config;
mod consul;
pub mod csi;
mod gaps;
mod group;
pub mod health;
pub mod job_file;
mod jobs;
pub mod lifecycle;
mod memory;
pub mod mesh;
pub mod names;
mod nodes;
pub mod placement;
pub mod query;
pub mod quorum;
pub mod registry;
pub mod runs;
mod scope;
mod visibility;

pub use cluster::Cluster;
pub use consul::Consul;
pub use gaps::{Gap, Gaps, Seen, Unknown, all_seen};
pub use group::{DeclaredService, Group};
pub use memory::Memory;
pub use scope::{JobKey, Scope};

//! The `Cluster` that rules query: lookups and joins over a snapshot, within a scope. No I/O.
//!
//! Nodes, jobs and allocations come only from here, so an [`Overlay`] changes them for every rule.

mod agents;
mod allocs;
mod cache;
mod cluster;
mod consul;
mod gaps;
mod group;
mod job_key;
mod jobs;
pub mod names;
mod namespaces;
mod nodes;
mod overlay;
mod products;
mod scope;
mod services;
mod surroundings;
mod variables;
mod volumes;
mod what_if;

pub use cache::Cache;
pub use cluster::{Cluster, not_recorded};
pub use consul::Consul;
pub use gaps::{Gap, Gaps, Seen, Unknown, Weight, all_seen};
pub use group::{DeclaredService, Group};
pub use job_key::JobKey;
pub use overlay::{Overlay, Submission, UnknownValue};
pub use scope::Scope;
pub use what_if::{Outage, WhatIf};

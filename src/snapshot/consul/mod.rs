//! Consul's answers, reduced to the fields in use.

mod agent;
mod catalog;
mod mesh;

pub use {agent::*, catalog::*, mesh::*};

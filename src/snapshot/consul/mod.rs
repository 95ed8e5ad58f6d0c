//! Consul's answers, reduced to the fields in use.

mod acl;
mod agent;
mod catalog;
mod mesh;

pub use {acl::*, agent::*, catalog::*, mesh::*};

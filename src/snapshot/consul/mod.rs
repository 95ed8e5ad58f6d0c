//! Consul's answers, reduced to the fields in use.

mod acl;
mod agent;
mod ca;
mod catalog;
mod federation;
mod mesh;

pub use {acl::*, agent::*, ca::*, catalog::*, federation::*, mesh::*};

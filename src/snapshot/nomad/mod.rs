//! Nomad's answers, reduced to the fields in use.

mod acl;
mod agent;
mod alloc;
mod connect;
mod csi;
mod history;
mod job;
mod job_words;
mod keys;
mod launch;
mod log;
mod namespace;
mod node;
mod resources;
mod scheduling;
mod servers;
mod service;
mod task;
mod task_text;
mod template;
mod upgrade;

use std::collections::BTreeMap;

pub use history::*;
pub use keys::*;
pub use launch::*;
pub use log::*;
pub use upgrade::*;
pub use {
    acl::*, agent::*, alloc::*, connect::*, csi::*, job::*, namespace::*, node::*, resources::*,
    scheduling::*, servers::*, service::*, task::*, template::*,
};

use crate::text::secret;
use crate::text::secret::names_secret_meta;

fn mask_meta(meta: &mut BTreeMap<String, String>) {
    for (key, value) in meta {
        *value = match secret::looks_secret(key) {
            true => secret::MASK.into(),
            false => secret::mask_label(key, value),
        };
    }
}

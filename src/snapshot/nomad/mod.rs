//! Nomad's answers, reduced to the fields in use.

mod acl;
mod agent;
mod alloc;
mod connect;
mod csi;
mod job;
mod node;
mod resources;
mod scheduling;
mod servers;
mod service;
mod task;
mod template;

use std::collections::BTreeMap;

pub use {
    acl::*, agent::*, alloc::*, connect::*, csi::*, job::*, node::*, resources::*, scheduling::*,
    servers::*, service::*, task::*, template::*,
};

use crate::syntax::secret;

fn mask_meta(meta: &mut BTreeMap<String, String>) {
    for (key, value) in meta {
        *value =
            if secret::looks_secret(key) { secret::MASK.into() } else { secret::mask_line(value) };
    }
}

/// Whether a constraint's text holds `${meta.KEY}` for a key that looks secret.
fn names_secret_meta(text: &str) -> bool {
    let mut keys = text.split("${meta.").skip(1).filter_map(|rest| rest.split('}').next());
    keys.any(secret::looks_secret)
}

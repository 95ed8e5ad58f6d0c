//! The files of the agents on this host, against what those agents read, accept and run with.

#[cfg(test)]
mod testing;
mod wording;

use super::prelude::*;
use super::{Family, each::Faults};
use crate::model::config::Local;

rules! {
    invalid,
    file_not_loaded,
    key_ignored,
    block_overridden,
    not_applied,
}

pub const FAMILY: Family =
    Family { name: "config", title: "Agent configuration", rules: RULES, foresee: |_| () };

fn each_agent<'s, F: Faults>(
    cluster: &Cluster<'s>,
    check: impl Fn(&Local<'s>) -> Seen<F>,
) -> Seen<Vec<Fault>> {
    if cluster.scope.is_about_jobs() {
        return Ok(Vec::new());
    }
    each::of(&cluster.local_agents()?, check)
}

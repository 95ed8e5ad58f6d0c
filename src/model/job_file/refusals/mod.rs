//! The errors for which a server rejects a job that parses. Unknown values are not checked.

mod check;
mod connect;
mod credentials;
mod enterprise;
mod gateway;
mod group;
mod job;
mod network;
mod periodic;
mod placement;
mod policies;
mod service;
mod task;
#[cfg(test)]
mod tests;
mod volume;

use std::collections::BTreeSet;

use itertools::Itertools;

pub use placement::is_unknown_variable;

use super::Destination;
use crate::model::upgrade::change;
use crate::parse::job::{Node, Problem, Release, UNKNOWN, Value};
use crate::text::near::nearest;

/// `job` must already have its defaults and sidecars.
pub fn find(job: &Node, to: &Destination) -> Vec<Problem> {
    let mut validator = Validator {
        kind: job.text("Type"),
        is_multiregion: job.get("Multiregion").is_some(),
        release: to.release,
        problems: Vec::new(),
    };
    validator.job(job);
    if to.is_community {
        validator.enterprise_features(job);
    }
    // Groups and tasks inherit blocks, so the same error can be found several times.
    validator.problems.into_iter().unique_by(|p| (p.span.range(), p.message.clone())).collect()
}

struct Validator<'a> {
    /// The job's type.
    kind: &'a str,
    is_multiregion: bool,
    release: Release,
    problems: Vec<Problem>,
}

impl Validator<'_> {
    /// Baselines store `message`, so it must not be reworded. `help` can change.
    fn refuse(&mut self, at: &Node, message: impl Into<String>, help: impl Into<String>) {
        self.problems.push(*Problem::invalid(&at.span, message).help(help));
    }

    /// Whether the servers have the change with this ID in the upgrade table.
    fn has(&self, id: &str) -> bool {
        change(id).is_in(self.release)
    }

    fn refuse_if(&mut self, wrong: bool, at: &Node, message: &str, help: &str) {
        if wrong {
            self.refuse(at, message, help);
        }
    }

    /// Requires a field. Here and below, `field` is the API's name and `key` is the name in a job
    /// file.
    fn needs(&mut self, block: &Node, what: &str, field: &str, key: &str) {
        if block.as_map().is_some() && block.get(field).is_none() {
            self.refuse(
                block,
                format!("{what} needs \"{key}\""),
                format!("add {key} to this block"),
            );
        }
    }

    fn one_of(&mut self, block: &Node, field: &str, key: &str, allowed: &[&str]) {
        let Some(text) = known(block, field).filter(|text| !allowed.contains(text)) else { return };
        let node = block.nearest(field);
        let written = node.span.find(text);
        let meant = nearest(text, allowed.iter().copied()).filter(|_| written.is_some());
        let problem = Problem::invalid(
            &written.unwrap_or(node.span.clone()),
            format!("{key} cannot be \"{text}\""),
        );
        self.problems
            .push(*problem.help(format!("write one of: {}", allowed.join(", "))).meant(meant));
    }

    fn within(&mut self, block: &Node, field: &str, key: &str, min: f64, max: f64) {
        if block.number(field).is_some_and(|number| number < min || number > max) {
            let range = match max.is_finite() {
                true => format!("from {min} to {max}"),
                false => format!("of at least {min}"),
            };
            self.refuse(
                block.nearest(field),
                format!("{key} is out of range"),
                format!("write a number {range}"),
            );
        }
    }

    fn not_negative(&mut self, block: &Node, field: &str, key: &str) {
        if block.number(field).is_some_and(|number| number < 0.0) {
            let help = format!("set {key} to 0 or more");
            self.refuse(block.nearest(field), format!("{key} cannot be negative"), help);
        }
    }

    fn not_longer(&mut self, block: &Node, field: &str, key: &str, bytes: usize) {
        if known(block, field).is_some_and(|text| text.len() > bytes) {
            let help = format!("shorten {key} to at most {bytes} bytes");
            self.refuse(block.nearest(field), format!("{key} is too long"), help);
        }
    }

    /// Rejects a field that is set. `what` is the kind of block that cannot have the field.
    fn forbids(&mut self, block: &Node, what: &str, field: &str, key: &str) {
        if is_set(block, field) {
            let message = format!("{what} cannot have \"{key}\"");
            self.refuse(block.nearest(field), message, format!("remove {key}"));
        }
    }

    /// Rejects each block whose `field` has the same value as in an earlier block.
    fn distinct<'n>(&mut self, blocks: impl Iterator<Item = &'n Node>, field: &str, what: &str) {
        let mut seen = BTreeSet::new();
        for block in blocks {
            if let Some(name) = known(block, field).filter(|name| !seen.insert(*name)) {
                self.refuse(
                    block.nearest(field),
                    format!("{what} \"{name}\" is used twice"),
                    format!("change {what} in one of the two places"),
                );
            }
        }
    }

    /// Rejects a name that is not in `declared`, unless a declared name is unknown.
    fn declared(&mut self, block: &Node, field: &str, what: &str, declared: &[&str]) {
        let has_unknown = declared.iter().any(|name| name.contains(UNKNOWN));
        let Some(name) =
            known(block, field).filter(|name| !has_unknown && !declared.contains(name))
        else {
            return;
        };
        let node = block.nearest(field);
        let written = node.span.find(name);
        let meant = nearest(name, declared.iter().copied()).filter(|_| written.is_some());
        let help = match declared {
            [] => format!("add {what} \"{name}\" to the group"),
            _ => format!("use a {what} that the group has: {}", declared.join(", ")),
        };
        let message = format!("the group has no {what} \"{name}\"");
        self.problems.push(
            *Problem::invalid(&written.unwrap_or(node.span.clone()), message)
                .help(help)
                .meant(meant),
        );
    }

    /// Rejects a block that a job of this type cannot have.
    fn not_in(&mut self, kinds: &[&str], owner: &Node, field: &str, key: &str) {
        if let Some(block) =
            owner.get(field).filter(|_| kinds.contains(&self.kind) && !may_be_absent(owner, field))
        {
            let message = format!("a {} job cannot have \"{key}\"", self.kind);
            self.refuse(block, message, format!("remove {key}, or change the job's type"));
        }
    }
}

fn known<'n>(block: &'n Node, field: &str) -> Option<&'n str> {
    block.get(field).filter(|node| node.is_known())?.as_text()
}

/// Whether `field` is known to have a value other than false or 0.
fn is_set(block: &Node, field: &str) -> bool {
    let unset = [Value::Null, Value::Bool(false), Value::Number(0.0)];
    block.get(field).is_some_and(|node| node.is_known() && !unset.contains(&node.value))
}

/// Whether `field` is known to be unset or false.
fn is_off(block: &Node, field: &str) -> bool {
    !block.flag(field) && block.get(field).is_none_or(Node::is_known)
}

/// The block under `field`, unless the block is unknown as a whole.
fn inner<'n>(block: &'n Node, field: &str) -> Option<&'n Node> {
    block.at(field).filter(|node| node.as_map().is_some())
}

fn items<'n>(block: &'n Node, field: &str) -> &'n [Node] {
    block.get(field).map(Node::items).unwrap_or_default()
}

/// Whether `field` comes from a `dynamic` block that may generate no blocks.
fn may_be_absent(block: &Node, field: &str) -> bool {
    let unknown = |node: &Node| node.value == Value::Unknown;
    block.get(field).is_some_and(|node| unknown(node) || node.items().iter().any(unknown))
}

/// Whether `field` is known to be less than `other`.
fn less(block: &Node, field: &str, other: &str) -> bool {
    block.number(field).zip(block.number(other)).is_some_and(|(a, b)| a < b)
}

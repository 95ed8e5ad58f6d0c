//! Wording that the configuration rules share.

use std::fmt::Display;

use itertools::Itertools;

use crate::model::config::{Identity, KeyPath, Local, Release, UnknownKey};
use crate::parse::agent::keys::{Guess, Number, Releases};
use crate::rules::prelude::*;
use crate::snapshot::Product;
use crate::snapshot::host::PathsFrom;
use crate::text::location::Location;

impl Local<'_> {
    /// A fault in one part of a file.
    pub(super) fn fault(
        &self,
        severity: Severity,
        file: &str,
        part: impl Display,
        summary: impl Display,
    ) -> Fault {
        let node = self.name().map(Subject::node);
        Fault::new(severity, Subject::new(Kind::File, file).part(part), summary).also(node)
    }

    /// A fault that stops the agent from starting with `files`.
    pub(super) fn would_not_start(&self, file: &str, part: &str, files: &str) -> Fault {
        let (severity, verb) = match self.agent.process {
            Some(_) => (Severity::Warning, "would not start again"),
            None => (Severity::Error, "cannot start"),
        };
        let stopped_node = self.node_id().filter(|_| self.agent.process.is_none());
        // The files that an operator names may be for any host. An ID shows that it is this one.
        let is_here = self.agent.paths_from == PathsFrom::Convention || !self.agent.ids.is_empty();
        let has_stopped = self.agent.process.is_none() && is_here;
        let name = self.config.text(self.config.name_key()).unwrap_or(&self.host.name);
        let fault = self
            .fault(severity, file, part, format!("{} {verb} with {files}", self.who()))
            .explains(stopped_node.map(|node| State::AgentCannotStart(node.to_owned())))
            .explains(if has_stopped { self.absence_as(name) } else { Vec::new() });
        if self.agent.paths_from == PathsFrom::Convention { fault.likely() } else { fault }
    }

    /// The states that follow when the agent, which has this name, is not in its cluster.
    pub fn absence_as(&self, name: &str) -> Vec<State> {
        let (product, name) = (self.agent.product, || name.to_owned());
        let mut states =
            vec![State::AgentMissing(product, name()), State::MemberFlaps(product, name())];
        states.extend((product == Product::Consul).then(|| State::ConsulAgentDown(name())));
        if self.config.is_server() {
            states.extend([State::ServerMissing(product, name()), State::ServersApart(product)]);
        }
        states
    }

    /// The agent's name in a sentence: `worker-1`, or `Consul on worker-1`.
    pub(super) fn who(&self) -> String {
        match (self.agent.product, self.name()) {
            (Product::Nomad, Some(name)) => name.to_owned(),
            (_, Some(name)) => format!("Consul on {name}"),
            (product, None) => product.to_string(),
        }
    }

    pub(super) fn name(&self) -> Option<&str> {
        match self.identity {
            Identity::Node(node) => Some(&node.name),
            Identity::ConnectedConsul(agent) => Some(&agent.config.node_name),
            Identity::ConnectedNomad(agent) if !agent.config.node_name.is_empty() => {
                Some(&agent.config.node_name)
            }
            Identity::ConnectedNomad(_) | Identity::Member => Some(&self.host.name),
            Identity::NotInCluster | Identity::Unknown => None,
        }
    }

    /// The states that result when the node does not have these settings.
    pub(super) fn lost<'a>(&self, paths: impl IntoIterator<Item = &'a KeyPath>) -> Vec<State> {
        let key = |path: &KeyPath| match path.parts()[..] {
            ["client", set @ ("host_network" | "host_volume"), name, ..] => {
                Some(format!("client.{set}.{name}"))
            }
            // Losing any other setting of a driver does not disable the driver.
            ["plugin", name] | ["plugin", name, "config", "enabled"] => {
                Some(format!("plugin.{name}"))
            }
            ["plugin", ..] => None,
            _ => Some(path.to_string()),
        };
        let Some(node) = self.node_id() else { return Vec::new() };
        paths.into_iter().filter_map(key).map(|key| State::setting_missing(node, key)).collect()
    }
}

/// The name of a block, such as `host network "private"`, or else the dotted key.
pub fn named(path: &KeyPath) -> String {
    match path.parts()[..] {
        ["client", "host_network", name] => format!("host network \"{name}\""),
        ["client", "host_volume", name] => format!("host volume \"{name}\""),
        [kind @ ("plugin" | "service" | "check"), name] => format!("{kind} \"{name}\""),
        ["plugin", name, "config"] => format!("the config of plugin \"{name}\""),
        _ => path.to_string(),
    }
}

impl UnknownKey {
    /// `in client`, or `at the top level`.
    pub(super) fn place(&self) -> String {
        place(&named(&self.block))
    }

    /// Adds the key's line as evidence, and returns the edit that fixes the key.
    pub(super) fn add_evidence(&self, fault: Fault, release: Release) -> (Fault, String) {
        let name = &self.name;
        match &self.guess {
            Guess::Misspelled(meant) => {
                let fault = fault.at(&self.at, format!("did you mean {meant}?"));
                let start = self.at.column.saturating_sub(1);
                let underlined: String =
                    self.at.text.chars().skip(start).take(self.at.width).collect();
                let fixed = underlined.contains(name).then(|| underlined.replacen(name, meant, 1));
                (fault.with(fixed, Fault::corrected), format!("rename {name} to {meant}"))
            }
            Guess::Misplaced(homes) => {
                let places = homes.iter().map(|home| place(home)).join(" or ");
                let targets = homes.iter().map(|home| {
                    if home.is_empty() {
                        "to the top level".into()
                    } else {
                        format!("into the {home} block")
                    }
                });
                let edit = format!("move {name} {}", targets.format(" or "));
                (fault.at(&self.at, format!("belongs {places}")), edit)
            }
            Guess::OtherRelease(Releases { until: Some(until), .. })
                if release.number >= *until =>
            {
                let label = format!("removed in {}", dotted(*until));
                (fault.at(&self.at, label), format!("remove {name} from {}", self.at))
            }
            Guess::OtherRelease(Releases { since, .. }) => {
                let since = since.iter().copied().map(dotted).join(", ");
                let edit = format!("upgrade the agent, or remove {name} from {}", self.at);
                (fault.at(&self.at, format!("added in {since}")), edit)
            }
            Guess::Dotted => {
                let (blocks, key) = name.rsplit_once('.').unwrap_or_default();
                let edit = format!("write {key} in nested blocks: {}", blocks.replace('.', " > "));
                (fault.at(&self.at, "a dot does not open a block"), edit)
            }
            Guess::Unknown => (
                fault.at(&self.at, "unknown to nclu"),
                format!(
                    "remove {name}, or look up its name in the documentation of {}",
                    release.name()
                ),
            ),
        }
    }
}

/// The edit that fixes a refusal or a syntax error.
///
/// Baselines store the messages, so their text cannot change. This explains the unclear ones.
pub fn edit_for(message: &str, at: &Location) -> String {
    let Location { file, line, column, .. } = at;
    let place = format!("line {line} of {file}");
    match line {
        0 if file.starts_with('-') => format!("fix the value of the {file} flag"),
        0 if message.starts_with("the file's name") => format!("rename {file}"),
        0 => format!("restore {file}, or remove the link or flag that names this file"),
        _ if message.starts_with("a comma is missing") => format!(
            "add the missing comma, or remove the extra }}, before column {column} on {place}"
        ),
        _ if message.starts_with("the lines end in a carriage return") => {
            format!("save {file} with LF or CRLF line endings")
        }
        _ if message.starts_with("this is no plain space") => {
            format!("replace the character in column {column} on {place} with a normal space")
        }
        _ => format!(
            "fix {place}{}",
            mixed_word_at(at).map_or(String::new(), |it| format!(", at {it}"))
        ),
    }
}

/// A word such as `30s`, which the parser takes for a number, and marks only at its first digit.
fn mixed_word_at(at: &Location) -> Option<String> {
    let rest = at.text.chars().skip(at.offset());
    let word: String = rest.take_while(|c| c.is_alphanumeric() || "_.".contains(*c)).collect();
    Some(word).filter(|it| it.starts_with(|c: char| c.is_ascii_digit()) && it.len() > at.width)
}

pub fn dotted(release: Number) -> String {
    release.iter().join(".")
}

fn place(block: &str) -> String {
    if block.is_empty() { "at the top level".into() } else { format!("in {block}") }
}

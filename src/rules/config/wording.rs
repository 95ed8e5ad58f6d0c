//! What the configuration rules say in the same way.

use std::fmt::Display;

use crate::model::config::{Identity, KeyPath, Local, UnknownKey};
use crate::parse::agent::keys::Guess;
use crate::rules::prelude::*;
use crate::snapshot::Product;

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

    /// `worker-1`, or `Consul on worker-1`.
    pub(super) fn who(&self) -> String {
        match (self.agent.product, self.name()) {
            (Product::Nomad, Some(name)) => name.to_owned(),
            (Product::Consul, Some(name)) => format!("Consul on {name}"),
            (product, None) => product.to_string(),
        }
    }

    fn name(&self) -> Option<&str> {
        match self.identity {
            Identity::Node(node) => Some(&node.name),
            Identity::ConsulAtHand(agent) => Some(&agent.config.node_name),
            Identity::NomadAtHand(agent) if !agent.config.node_name.is_empty() => {
                Some(&agent.config.node_name)
            }
            Identity::NomadAtHand(_) | Identity::Member => Some(&self.host.name),
            Identity::Stranger | Identity::Unknown => None,
        }
    }

    /// Ends a fix with the step that makes the agent read its files again.
    pub(super) fn then_apply(&self, fault: Fault, edit: &str, reloads: bool) -> Fault {
        let process = self.agent.process.as_ref();
        if process.is_none() && !edit.is_empty() {
            return fault.fix(Risk::Safe, edit);
        }
        let step = if reloads {
            "reload the agent"
        } else {
            "restart the agent (a reload does not apply this)"
        };
        let place = if process.is_some_and(|process| process.in_container) {
            "; these paths are inside its container"
        } else {
            ""
        };
        let text = if edit.is_empty() {
            format!("{step}{place}")
        } else {
            format!("{edit}, then {step}{place}")
        };
        let fault = fault.fix(if reloads { Risk::Safe } else { self.risk_of_restart() }, text);
        match process.map(|process| (process.pid, &process.unit)) {
            Some((pid, _)) if reloads => fault.command(["kill", "-HUP", &pid.to_string()]),
            Some((_, Some(unit))) => fault.command(["systemctl", "restart", unit]),
            _ => fault,
        }
    }

    /// Tasks outlive their client, unless it keeps no state.
    fn risk_of_restart(&self) -> Risk {
        let is_only_client = match self.identity {
            Identity::NomadAtHand(agent) => !agent.config.server.enabled,
            _ => self.agent.product == Product::Nomad && !self.config.is_on("server.enabled"),
        };
        match () {
            _ if self.agent.is_dev() => Risk::RisksData,
            _ if is_only_client => Risk::RestartsClient,
            _ => Risk::MayInterrupt,
        }
    }

    /// The states that follow when the node goes without these settings.
    pub(super) fn lost<'a>(&self, paths: impl IntoIterator<Item = &'a KeyPath>) -> Vec<State> {
        let key = |path: &KeyPath| match path.parts()[..] {
            ["client", set @ ("host_network" | "host_volume"), name, ..] => {
                Some(format!("client.{set}.{name}"))
            }
            // A driver's other settings do not turn it off.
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

/// `host network "private"`, or else the dotted key.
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

    /// Points at the key and says what to do with it.
    pub(super) fn point_out(&self, fault: Fault) -> (Fault, String) {
        let name = &self.name;
        match &self.guess {
            Guess::Misspelt(meant) => {
                let fault = fault.at(&self.at, format!("did you mean {meant}?"));
                let start = self.at.column.saturating_sub(1);
                let underlined: String =
                    self.at.text.chars().skip(start).take(self.at.width).collect();
                let fixed = underlined.contains(name).then(|| underlined.replacen(name, meant, 1));
                (fault.with(fixed, Fault::corrected), format!("rename {name} to {meant}"))
            }
            Guess::Misplaced(homes) => {
                let homes = homes.iter().map(|home| place(home)).collect::<Vec<_>>().join(" or ");
                (
                    fault.at(&self.at, format!("belongs {homes}")),
                    format!("move {name} to where it belongs, {homes}"),
                )
            }
            Guess::Unknown => (
                fault.at(&self.at, "unknown to nclu"),
                format!("check {name} against the manual of your version"),
            ),
        }
    }
}

fn place(block: &str) -> String {
    if block.is_empty() { "at the top level".into() } else { format!("in {block}") }
}

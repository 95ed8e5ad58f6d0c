//! The steps that the configuration rules share.

use itertools::Itertools;
use serde_json::Value as Json;

use crate::finding::Block;
use crate::model::config::{KeyPath, Local, UnknownKey};
use crate::parse::agent::keys::Guess;
use crate::parse::agent::{Item, Value};
use crate::rules::prelude::*;
use crate::snapshot::host::{Content, PathsFrom};
use crate::text::location::Location;
use crate::text::secret::{MASK, is_masked};

const VALUE: &str = "<VALUE>";

impl Local<'_> {
    /// Gives a fault its fix: `edit` in words, its `steps`, and then a reload or a restart.
    pub(super) fn then_apply(
        &self,
        fault: Fault,
        edit: &str,
        mut steps: Vec<Step>,
        reloads: bool,
    ) -> Fault {
        if steps.is_empty() && !edit.is_empty() {
            steps.push(Step::by_hand(Risk::Safe, edit).on(self.place()));
        }
        let process = self.agent.process.as_ref();
        if process.is_none() && !edit.is_empty() {
            return fault.fix(Risk::Safe, edit).steps(steps);
        }
        let mut text = [edit, if reloads { "reload the agent" } else { "restart the agent" }]
            .iter()
            .filter(|part| !part.is_empty())
            .join(", then ");
        // An agent does not come back from a restart with invalid files.
        for (applies, remark) in [
            (self.is_invalid(), " once its files are valid"),
            (!reloads, ". A reload is not enough"),
            (self.is_in_container(), ". The paths are inside the agent's container"),
        ] {
            text += if applies { remark } else { "" };
        }
        let apply = match process.filter(|_| reloads) {
            Some(process) => Step::run(Risk::Safe, ["kill", "-HUP", &process.pid.to_string()])
                .on(self.place())
                .to(format!("reload {}", self.agent.product)),
            None if reloads => AgentSteps::of_local(self).reload(),
            None => self.restart(),
        };
        fault.fix(Risk::Safe, text).steps(steps).step(AgentSteps::of_local(self).loading(apply))
    }

    pub(super) fn restart(&self) -> Step {
        let restart = AgentSteps::of_local(self).restart();
        let has_unit = self.agent.process.as_ref().is_some_and(|process| process.unit.is_some());
        let text = match () {
            _ if has_unit => return restart,
            _ if self.is_in_container() => "restart the agent's container",
            _ if self.agent.is_dev() => "stop the development agent, and start it again",
            _ => return restart,
        };
        AgentSteps::of_local(self).loading(Step::by_hand(restart.risk, text).on(self.place()))
    }

    /// `None` if the agent runs, or if its files are not installed yet.
    pub(super) fn start(&self) -> Option<Step> {
        let is_installed = self.agent.paths_from == PathsFrom::Convention || self.name().is_some();
        (self.agent.process.is_none() && is_installed).then(|| AgentSteps::of_local(self).start())
    }

    pub(super) fn is_in_container(&self) -> bool {
        self.agent.process.as_ref().is_some_and(|process| process.in_container)
    }

    pub(super) fn place(&self) -> Place {
        match self.agent.paths_from {
            PathsFrom::Unrelated => Place::Shell,
            _ => Place::this_host(&self.host.name),
        }
    }

    /// An edit inside `block`, in the file and at the line of `at`.
    pub(super) fn edit(&self, block: &[String], at: &Location, mut edit: Edit) -> Step {
        edit.program = Some(self.agent.product.program());
        edit.blocks = labelled(block).iter().map(|key| Block::of_key(key)).collect();
        Step::edit(AgentSteps::of_local(self).with_comma(edit.at(at))).on(self.place())
    }

    pub(super) fn remove(&self, path: &KeyPath, at: &Location) -> Step {
        self.edit(&path.0, at, Edit::remove())
    }

    /// Sets the key `inner` of a block. A secret becomes a blank, to be copied `from` its line.
    pub(super) fn copy(
        &self,
        (block, at): (&[String], &Location),
        inner: &[String],
        (value, from): (&Json, &Location),
    ) -> Step {
        let pasted = without_secrets(value);
        let has_blank = pasted != *value;
        let settings = labelled(inner).iter().rfold(pasted, |value, key| json!({ key: value }));
        let step = self.edit(block, at, Edit::set(settings));
        if has_blank { step.blank(VALUE, format!("the value as {from} has it")) } else { step }
    }

    /// The edits that rename, move or remove a key. Empty if there are several ways.
    pub(super) fn correct(&self, unknown: &UnknownKey) -> Vec<Step> {
        let UnknownKey { block, name, at, .. } = unknown;
        let remove = self.remove(&block.join(name), at);
        match &unknown.guess {
            // A file may not have the correct key twice.
            Guess::Misspelled(meant) => match self.config.settings.get(&block.join(meant)) {
                Some(other) if other.at.file == at.file => vec![remove],
                _ => vec![self.edit(&block.0, at, Edit::replace(name, meant))],
            },
            Guess::OtherRelease(_) | Guess::Unknown => vec![remove],
            Guess::Misplaced(homes) if homes.len() > 1 => Vec::new(),
            Guess::Misplaced(_) | Guess::Dotted => {
                self.moved(unknown).map(|set| vec![remove, set]).unwrap_or_default()
            }
        }
    }

    /// The edit that sets the key where it belongs. It has no line, as the removal moves lines.
    fn moved(&self, unknown: &UnknownKey) -> Option<Step> {
        let file = self.agent.loaded().find(|file| file.path == unknown.at.file)?;
        let Content::Parsed(document) = &file.content else { return None };
        let item = item_at(&document.items, &unknown.at)?;
        let own_keys = item.keys.iter().skip_while(|key| **key != unknown.name).skip(1);
        let path = UnknownKey { holds: Vec::new(), ..unknown.clone() }.meant().pop()?;
        let path = path.0.into_iter().chain(own_keys.cloned()).collect_vec();
        let value = to_json(&item.value)?;
        let mut step = self.copy((&[], &unknown.at), &path, (&value, &unknown.at));
        step.edit.as_mut()?.line = None;
        Some(step)
    }
}

pub fn has_secret(value: &Json) -> bool {
    without_secrets(value) != *value
}

fn without_secrets(value: &Json) -> Json {
    match value {
        Json::String(text) if is_masked(text) => VALUE.into(),
        Json::Array(items) => items.iter().map(without_secrets).collect(),
        Json::Object(map) => map.iter().map(|(key, it)| (key, without_secrets(it))).collect(),
        _ => value.clone(),
    }
}

/// A path as keys of settings, in which a block has its label: `plugin docker`.
fn labelled(path: &[String]) -> Vec<String> {
    const LABELLED: [&str; 5] = ["host_network", "host_volume", "plugin", "service", "check"];
    let (mut parts, mut keys) = (path.iter(), Vec::new());
    while let Some(name) = parts.next() {
        let label = LABELLED.contains(&name.as_str()).then(|| parts.next()).flatten();
        keys.push([name].into_iter().chain(label).join(" "));
    }
    keys
}

fn item_at<'a>(items: &'a [Item], at: &Location) -> Option<&'a Item> {
    items.iter().find_map(|item| Some(item).filter(|it| it.at == *at).or(item_at(item.items(), at)))
}

/// `None` for a block that has a key twice.
fn to_json(value: &Value) -> Option<Json> {
    Some(match value {
        Value::Null => Json::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(text) => Value::integer(text).map(Json::from).or(text.parse().ok())?,
        Value::String(text) => text.as_str().into(),
        Value::Secret => MASK.into(),
        Value::List(items) => items.iter().map(to_json).collect::<Option<_>>()?,
        Value::Object(items) if !items.iter().map(|item| &item.keys).all_unique() => return None,
        Value::Object(items) => {
            let entry = |item: &Item| Some((item.keys.join(" "), to_json(&item.value)?));
            items.iter().map(entry).collect::<Option<_>>()?
        }
    })
}

//! Evidence that names the agent settings behind a fault.

use itertools::Itertools;

use super::prelude::*;
use super::unplaced::UnmetNeed;
use crate::model::config::Setting;
use crate::model::settings::AgentSettings;

impl Fault {
    /// Shows each of these keys that is set: as its line if nclu has the file, or else its value.
    pub(super) fn set_by(
        self,
        settings: &AgentSettings,
        keys: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        keys.into_iter().fold(self, |fault, key| {
            let key = key.as_ref();
            let Some(value) = settings.value(key) else { return fault };
            let text = format!("{} has {key} = {value}", settings.name);
            let prefix = settings.product.description().evidence_prefix;
            match settings.written(key) {
                Some(flag) if flag.is_flag() => fault.seen(&flag.at.file, text),
                Some(line) => fault.at(&line.at, format!("sets {key}")),
                None => fault.seen(format!("{prefix}/v1/agent/self"), text),
            }
        })
    }

    /// Shows the line or the flag that sets a key, whatever its value.
    pub(super) fn set_at(self, setting: &Setting, key: &str) -> Self {
        match setting.is_flag() {
            true => self.seen(&setting.at.file, format!("this flag sets {key}")),
            false => self.at(&setting.at, format!("sets {key}")),
        }
    }

    /// Replaces the cause and the fix, if the client's options turn off the `driver` or the
    /// `fingerprint` that would provide what is missing.
    pub(super) fn unless_excluded(self, case: &UnmetNeed, kind: &str, name: &str) -> Self {
        let Ok(node) = case.example_node() else { return self };
        let settings = &AgentSettings::of_node(case.cluster, node);
        let Some(key) = settings.excluded_by(kind, name) else { return self };
        let listed = settings.text(&key).unwrap_or_default().split(',').map(str::trim);
        let (edit, names) = match key.ends_with("allowlist") || key.ends_with("whitelist") {
            true => (format!("add {name} to {key}"), listed.chain([name]).join(",")),
            false => {
                let others = listed.filter(|other| *other != name).join(",");
                (format!("remove {name} from {key}"), others)
            }
        };
        // Other nodes may have other lists.
        let agent = AgentSteps::of_node(case.cluster, &node.id, &node.name);
        Self { cause_key: None, ..self }
            .cause(format!("{key} turns off the {name} {kind}"))
            .set_by(settings, [&key])
            .without_fix()
            .fix(Risk::Safe, format!("{edit}, and restart the client"))
            .steps([agent.set(&key, names), agent.restart()])
    }
}

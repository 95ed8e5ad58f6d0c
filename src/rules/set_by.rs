//! Evidence that names the agent settings behind a fault.

use super::prelude::*;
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
    pub(super) fn unless_excluded(self, settings: &AgentSettings, kind: &str, name: &str) -> Self {
        let Some(key) = settings.excluded_by(kind, name) else { return self };
        let edit = match key.ends_with("allowlist") || key.ends_with("whitelist") {
            true => format!("add {name} to {key}"),
            false => format!("remove {name} from {key}"),
        };
        Self { cause_key: None, ..self }
            .cause(format!("{key} turns off the {name} {kind}"))
            .set_by(settings, [&key])
            .fix(Risk::RestartsClient, format!("{edit}, and restart the client"))
    }
}

//! A running Nomad agent's settings in the form of a `Config`, for an agent whose files are out of
//! reach.

use super::merged::{Config, KeyPath, Setting, is_zero};
use crate::parse::agent::keys::{DRIVERS, Key, Kind, NOMAD};
use crate::snapshot::Product;
use crate::snapshot::host::Reported;
use crate::text::location::Location;

/// The key of Nomad or of a built-in driver at a dotted path, in which a block has its label.
pub fn key_at(dotted: &str) -> Option<&'static Key> {
    if let ["plugin", driver, "config", rest @ ..] = &KeyPath::dotted(dotted).parts()[..] {
        return rest.iter().try_fold(DRIVERS.child(driver)?, |key, name| key.child(name));
    }
    let (mut key, mut names): (&Key, _) = (&NOMAD, dotted.split('.'));
    while let Some(name) = names.next().filter(|_| key.kind == Kind::Block) {
        key = key.child(name)?;
        if key.labelled {
            names.next();
        }
    }
    Some(key)
}

impl Config {
    /// No setting has a file. A setting's `at.text` is its key, so that a refusal can be traced.
    pub fn of_reported(reported: &Reported) -> Self {
        let mut config = Self::new(Product::Nomad);
        for (dotted, value) in &reported.values {
            let Some(key) = key_at(dotted) else { continue };
            // An agent reports most unset keys as zero, but a plugin's config as it is written.
            let is_written = key.resets || dotted.starts_with("plugin.");
            if !value.is_null() && (is_written || !is_zero(value)) {
                let at = Location { text: dotted.clone(), ..Location::default() };
                let (value, earlier) = (value.clone(), Vec::new());
                let setting = Setting { key, value, at, earlier, appended: false, layer: 0 };
                config.settings.insert(KeyPath::dotted(dotted), setting);
            }
        }
        for label in reported.members.get("plugin").into_iter().flatten() {
            config.blocks.insert(KeyPath::dotted("plugin").join(label), Location::default());
        }
        config
    }
}

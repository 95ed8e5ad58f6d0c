//! The plugin blocks of Nomad's built-in drivers.

use serde_json::Value as Json;

use super::merged::{Config, KeyPath, is_zero};
use crate::parse::agent::keys::{DRIVERS, Guess, Key, Kind, Number};
use crate::parse::agent::{Item, Value};
use crate::text::location::Location;
use crate::text::near::nearest;

/// From this release, an agent reports the config of a plugin with the defaults filled in.
const REPORTS_DEFAULTS: Number = [2, 0, 3];

impl Config {
    /// Records the keys that a built-in driver would reject, if `path` is that driver's `config`.
    pub(super) fn check_driver(&mut self, path: &KeyPath, items: &[Item]) {
        if let ["plugin", name, "config"] = path.parts()[..]
            && let Some(driver) = DRIVERS.children.iter().find(|driver| driver.name == name)
        {
            self.check_driver_block(driver, driver, path, items);
        }
    }

    fn check_driver_block(&mut self, driver: &Key, block: &Key, path: &KeyPath, items: &[Item]) {
        for item in items {
            let known = block.child(item.key());
            if let Some(guess) = known.and_then(|key| self.other_release(key)) {
                self.add_unknown_key(path, item, true, || guess);
                continue;
            }
            match (known, item.inner()) {
                (Some(key), Value::Object(items)) if key.kind == Kind::Block => {
                    self.check_driver_block(driver, key, &path.join(&key.name), &items);
                }
                (Some(_), _) => {}
                (None, _) => self.add_unknown_key(path, item, true, || {
                    match driver.guess(block, item.key()) {
                        Guess::Misplaced(homes) => Guess::Misplaced(
                            homes
                                .iter()
                                .map(|home| format!("config.{home}").trim_end_matches('.').into())
                                .collect(),
                        ),
                        other => other,
                    }
                }),
            }
        }
    }

    /// Whether a key that a running agent reports for a plugin may be the plugin's own default.
    pub(super) fn may_be_plugin_default(&self, path: &KeyPath, running: Option<&Json>) -> bool {
        let ["plugin", name, "config", key] = path.parts()[..] else { return false };
        let key =
            DRIVERS.child(name).and_then(|driver| key.split('.').try_fold(driver, Key::child));
        self.has(REPORTS_DEFAULTS)
            && (key.is_none_or(|key| key.default) || running.is_none_or(is_zero))
    }

    /// Plugin blocks whose label is a misspelled name of a built-in driver, with the correct name.
    pub fn misnamed_plugins(&self) -> impl Iterator<Item = (&str, &'static str, &Location)> {
        self.blocks.iter().filter_map(|(path, at)| {
            let ["plugin", label] = path.parts()[..] else { return None };
            // Skip short names, because real plugins differ from them by one letter, such as
            // `exec2`.
            let names = DRIVERS
                .children
                .iter()
                .map(|driver| driver.name.as_str())
                .filter(|name| name.len() > 4);
            Some((label, nearest(label, names)?, at))
        })
    }
}

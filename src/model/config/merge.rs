//! Merges a value with the value that was read before it.

use serde_json::Value as Json;

use super::Dialect;
use super::merged::{Config, KeyPath, Loss, Lost, Setting, is_zero};
use crate::parse::agent::keys::{Key, Kind};
use crate::snapshot::Product;
use crate::text::location::Location;

impl Config {
    pub(super) fn set(
        &mut self,
        path: KeyPath,
        key: &'static Key,
        value: Json,
        at: &Location,
        layer: usize,
    ) {
        let mut new =
            Setting { key, value, at: at.clone(), earlier: Vec::new(), appended: false, layer };
        let lost = self.losses.remove(&path).filter(|loss| matches!(loss.how, Lost::Replaced(_)));
        new.earlier.extend(lost.and_then(|loss| Some((loss.value, loss.written?))));
        let Some(old) = self.settings.get_mut(&path) else {
            self.settings.insert(path, new);
            return;
        };
        // Within one file, Nomad uses its decoder and not its merge. The decoder behaves like
        // Consul.
        let plain = Dialect::of(self.product).plain_merge || old.layer == layer;
        let counts_zero = plain || key.resets || matches!(key.kind, Kind::Map | Kind::Any);
        if is_zero(&new.value) && !counts_zero {
            if old.value == true {
                let (written, by) = (Some(new.at), old.at.clone());
                self.losses
                    .insert(path, Loss { how: Lost::CannotUndo, value: new.value, written, by });
            }
            return;
        }
        new.earlier = std::mem::take(&mut old.earlier);
        match (&mut old.value, &mut new.value) {
            (Json::Array(first), Json::Array(more)) if plain || key.appends => {
                first.append(more);
                std::mem::swap(first, more);
                new.appended = true;
            }
            _ => {}
        }
        new.earlier.push((old.value.take(), old.at.clone()));
        *old = new;
    }

    /// Clears a block that a later block replaces. A key that the later block sets again is not
    /// lost.
    pub(super) fn replace(&mut self, block: &KeyPath, by: &Location) {
        if self.product == Product::Nomad {
            self.unknown_keys.retain(|unknown| !unknown.block.is_in(block));
        }
        self.blocks.retain(|path, _| path == block || !path.is_in(block));
        let paths: Vec<_> = self.under(block).map(|(path, _)| path.clone()).collect();
        for (path, old) in paths.iter().filter_map(|path| self.settings.remove_entry(path)) {
            if old.key.kind == Kind::Any || !is_zero(&old.value) {
                let (how, written) = (Lost::Replaced(block.clone()), Some(old.at));
                self.losses.insert(path, Loss { how, value: old.value, written, by: by.clone() });
            }
        }
    }

    /// Turns off a setting that is true by default, because the block at `by` omits the setting.
    pub(super) fn leave_out(
        &mut self,
        path: KeyPath,
        key: &'static Key,
        by: &Location,
        layer: usize,
    ) {
        let old = self.settings.get(&path);
        if old.is_none_or(|old| old.value == true && old.layer != layer) {
            let written = old.map(|old| old.at.clone());
            self.set(path.clone(), key, false.into(), by, layer);
            self.losses.insert(
                path,
                Loss { how: Lost::LeftOut, value: true.into(), written, by: by.clone() },
            );
        }
    }
}

//! Settings that come from the command line.

use super::merged::{Config, KeyPath};
use super::{Dialect, scalar};
use crate::parse::agent::Value;
use crate::parse::agent::flags::Flag;
use crate::parse::agent::keys::Kind;
use crate::snapshot::Product;
use crate::text::location::Location;

impl Config {
    /// Reads the flags whose kind of value is `wanted`.
    pub(super) fn read_flags(
        &mut self,
        flags: &[Flag],
        layer: usize,
        wanted: impl Fn(Kind) -> bool,
    ) {
        let keys = self.table().descendants();
        for flag in flags {
            let named = keys
                .iter()
                .find(|(_, key)| key.flag.as_ref() == Some(&flag.name) && wanted(key.kind));
            let Some((path, key)) = named else { continue };
            let (mut path, text) =
                (KeyPath::dotted(&path.join(".")), flag.value.as_deref().unwrap_or("true"));
            let value = match key.kind {
                Kind::List if flag.name == "servers" => Some(text.split(',').collect()),
                Kind::List => Some([text].into_iter().collect()),
                Kind::Map => text.split_once(Dialect::of(self.product).map_flag_separator).map(
                    |(name, value)| {
                        path = path.join(name);
                        value.into()
                    },
                ),
                // A flag's value is text. Both agents convert it as loosely as Nomad converts a
                // value in a file.
                kind => scalar::typed(&Value::String(text.into()), kind, Product::Nomad),
            };
            let at = Location { file: format!("-{}", flag.name), ..Location::default() };
            if let Some(value) = value {
                self.set(path, key, value, &at, layer);
            }
        }
    }
}

//! Which settings an error is about, whatever its wording.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::Config;

/// A shorter value is in too many texts by chance.
const SHORTEST_VALUE: usize = 4;

impl Config {
    /// The keys of the settings whose value the text has, or else of those whose name it has.
    pub fn named_in(&self, text: &str) -> Vec<String> {
        let is_in_word = |c: char| c.is_alphanumeric() || "_-./:".contains(c);
        let words = text.split(|c| !is_in_word(c)).map(|word| word.trim_end_matches([':', '.']));
        // An agent adds the port to an address.
        let words: HashSet<_> = words.flat_map(|word| word.split(':').chain([word])).collect();
        // A plain word, such as "server" or "default", says nothing unless the text sets it apart.
        let is_apart = |word: &str| {
            let end = text.trim_end_matches(['"', '.']);
            ["\"", "'"].iter().any(|mark| text.contains(&format!("{mark}{word}{mark}")))
                || end.ends_with(&format!(": {word}"))
        };
        let is_named = |word: &str| match word.chars().all(char::is_alphabetic) {
            true => is_apart(word),
            false => word.len() >= SHORTEST_VALUE && words.contains(word),
        };
        // An agent may write `default_policy` as "default policy" or "DefaultPolicy".
        let letters = |text: &str| text.replace(['_', ' '], "").to_lowercase();
        let has_name = |name: &str| name.contains('_') && letters(text).contains(&letters(name));
        let has_value = |value: &Json| match value {
            Json::String(text) => !text.is_empty() && is_named(text),
            Json::Number(number) => is_named(&number.to_string()),
            Json::Array(items) => items.iter().filter_map(Json::as_str).any(is_named),
            _ => false,
        };
        let keys = |is_meant: &dyn Fn(&super::Setting) -> bool| -> Vec<_> {
            let meant = self.settings.iter().filter(|(_, setting)| is_meant(setting));
            meant.map(|(key, _)| key.to_string()).collect()
        };
        let by_value = keys(&|setting| has_value(&setting.value));
        if by_value.is_empty() { keys(&|setting| has_name(&setting.key.name)) } else { by_value }
    }
}

#[cfg(test)]
mod tests {
    use crate::model::config::tests::uninstalled;
    use crate::snapshot::Product::Nomad;

    #[test]
    fn an_error_names_a_setting_by_its_value_or_else_by_its_key() {
        let file = "data_dir = \"/srv/nomad\"\nregion = \"global\"\nbind_addr = \"10.0..2\"\n\
            client {\n  servers = [\"a.example\"]\n  max_dynamic_port = 99999\n}\n";
        let (config, _) = uninstalled(Nomad, None, file);
        for (error, keys) in [
            ("Error resolving 10.0..2:4646: no such host", &["bind_addr"][..]),
            ("invalid port range 20000 to 99999.", &["client.max_dynamic_port"]),
            ("cannot use \"a.example\"", &["client.servers"]),
            ("data_dir is not on a local disk", &["data_dir"]),
            ("data_dir is fine, but 10.0..2 is not", &["bind_addr"]),
            ("invalid Max dynamic port", &["client.max_dynamic_port"]),
            ("there is no region \"global\"", &["region"]),
            ("error=\"Unsupported region: global\"", &["region"]),
            ("the global region has no servers in /srv/nomad2", &[]),
        ] {
            assert_eq!(config.named_in(error), keys, "{error}");
        }
    }
}

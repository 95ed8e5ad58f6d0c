//! What nclu takes from a task's environment, driver settings and templates before it drops them.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::Task;
use crate::text::secret;

/// Each text, and whether its key says that it is a secret.
fn texts(task: &Task) -> Vec<(Cow<'_, str>, bool)> {
    fn strings<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
        match value {
            Value::String(text) => found.push(text),
            Value::Array(all) => all.iter().for_each(|each| strings(each, found)),
            Value::Object(all) => all.values().for_each(|each| strings(each, found)),
            _ => {}
        }
    }
    let mut plain: Vec<_> = task.templates.iter().map(|it| it.text.as_str()).collect();
    task.config.values().for_each(|value| strings(value, &mut plain));
    let variables = task.env.iter();
    let variables =
        variables.map(|(key, value)| (format!("{key}={value}").into(), secret::looks_secret(key)));
    variables.chain(plain.into_iter().map(|text| (text.into(), false))).collect()
}

/// The names in the form of Consul's DNS: those in the `consul` domain, and those in any other.
pub fn dns_names(task: &Task) -> (BTreeSet<String>, Option<BTreeSet<String>>) {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        secret::pattern(r"[A-Za-z0-9_][A-Za-z0-9_.-]*\.(?:service|virtual)(?:\.[A-Za-z0-9_-]+)+")
    });
    let (mut consul, mut others) = (BTreeSet::new(), BTreeSet::new());
    for (text, is_secret) in texts(task) {
        for found in NAME.find_iter(&text) {
            let (name, before) = (found.as_str(), &text[..found.start()]);
            // A rule reports a virtual name that does not exist, so it must be the whole name.
            let is_computed = before.trim_end_matches(['-', '.']).ends_with(['}', '%', '$', '\\']);
            if is_computed && name.contains(".virtual.") {
                continue;
            }
            if name.ends_with(".consul") {
                consul.insert(name.to_owned());
            } else if !is_secret && secret::mask_value("", name) == name {
                others.insert(name.to_owned());
            }
        }
    }
    (consul, Some(others).filter(|others| !others.is_empty()))
}

pub fn node_attributes(task: &Task) -> BTreeSet<String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        secret::pattern(r#"[{"]attr\.((?:unique|consul|nomad|cpu)(?:\.[a-z_-]+)+)[}"]"#)
    });
    let names = |text: &str| Vec::from_iter(NAME.captures_iter(text).map(|it| it[1].to_owned()));
    texts(task).iter().flat_map(|(text, _)| names(text)).collect()
}

/// Finds the setting as a flag, an environment variable, or a line of YAML or TOML.
pub fn traefik_connects_by_default(task: &Task) -> Option<bool> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        secret::pattern(r#"(?m)^[^#\n]*(connectbydefault["' ]*[:=]["' ]*true|\.connectbydefault$)"#)
    });
    let texts = texts(task).into_iter().map(|(text, _)| text.to_ascii_lowercase());
    // Routes in a file name the provider too, as in `web@consulcatalog`.
    let configures = |text: &String| text.contains("connectaware") || SETTING.is_match(text);
    let settings = texts.filter(|text| text.contains("consulcatalog")).filter(configures);
    settings.map(|text| SETTING.is_match(&text)).max()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn task(value: Value) -> Task {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn connect_by_default_is_found_in_each_form_unless_it_is_off() {
        let flag =
            |name: &str| json!({"Config": {"args": [format!("--providers.consulcatalog.{name}")]}});
        let file = |text: &str| json!({"Templates": [{"EmbeddedTmpl": text}]});
        let variable = "TRAEFIK_PROVIDERS_CONSULCATALOG_CONNECTBYDEFAULT";
        for (written, expected) in [
            (flag("connectByDefault=true"), Some(true)),
            (flag("connectbydefault"), Some(true)),
            (json!({"Env": {variable: "true"}}), Some(true)),
            (file("consulCatalog:\n  connectByDefault: true\n"), Some(true)),
            (file("[providers.consulCatalog]\nconnectByDefault = true\n"), Some(true)),
            (flag("connectAware=true"), Some(false)),
            (flag("connectByDefault=false"), None),
            (file("consulCatalog:\n  # connectByDefault: true\n"), None),
        ] {
            assert_eq!(traefik_connects_by_default(&task(written.clone())), expected, "{written}");
        }
    }

    #[test]
    fn names_are_whole_and_never_come_from_a_secret() {
        let (consul, others) = dns_names(&task(json!({"Env": {
            "A": "http://db.service.dc2.consul:80/x api.virtual.consul",
            "B": "db.service.consul.example.com",
            "C": "${STAGE}-web.virtual.consul",
            "PASSWORD": "correct.service.horse",
        }})));
        assert_eq!(Vec::from_iter(consul), ["api.virtual.consul", "db.service.dc2.consul"]);
        assert_eq!(Vec::from_iter(others.unwrap()), ["db.service.consul.example.com"]);
    }
}

//! The rules of a Consul or Vault ACL policy, without its comments and parameters.

use serde::{Deserialize, Serialize};

use super::agent::{self, Item, Value};

/// `key_prefix "app/" { policy = "read" }` or `path "kv/*" { capabilities = ["read"] }`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyRule {
    pub kind: String,
    pub pattern: String,
    /// The `policy` and the `capabilities`.
    pub access: Vec<String>,
}

/// The rules that have a pattern. `None` if the text is neither HCL 1 nor JSON.
pub fn rules(text: &str) -> Option<Vec<PolicyRule>> {
    let document = agent::parse("policy", text).ok().filter(|it| it.unread.is_none())?;
    let of_kind = |kind: Item| {
        kind.children().into_iter().map(move |rule| PolicyRule {
            kind: kind.key().to_owned(),
            pattern: rule.key().to_owned(),
            access: rule.children().iter().flat_map(access).collect(),
        })
    };
    Some(document.items.into_iter().flat_map(of_kind).collect())
}

/// A `path` block in the `variables` of a Nomad ACL policy.
pub struct VariableRule {
    pub namespace: String,
    pub path: String,
    pub access: Vec<String>,
}

pub fn variable_rules(text: &str) -> Option<Vec<VariableRule>> {
    let named =
        |items: Vec<Item>, key: &'static str| items.into_iter().filter(move |it| it.key() == key);
    let mut rules = Vec::new();
    let items = agent::parse("policy", text).ok()?.items;
    for namespace in named(items, "namespace").flat_map(|it| it.children()) {
        let variables = named(namespace.children(), "variables").flat_map(|it| it.children());
        for path in named(variables.collect(), "path").flat_map(|it| it.children()) {
            rules.push(VariableRule {
                namespace: namespace.key().to_owned(),
                path: path.key().to_owned(),
                access: path.children().iter().flat_map(access).collect(),
            });
        }
    }
    Some(rules)
}

/// Something in a Nomad ACL policy that only older releases accept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Flaw {
    NamespaceWithoutLabel,
    VariablePathWithSlash,
    UnknownOrRepeatedKey,
}

/// The flaws of a Nomad ACL policy, each with its line.
pub fn flaws(text: &str) -> Option<Vec<(Flaw, usize)>> {
    const LABELLED: [&str; 3] = ["namespace", "node_pool", "host_volume"];
    const SINGLE: [&str; 6] = ["agent", "node", "operator", "sentinel", "quota", "plugin"];
    let items = agent::parse("policy", text).ok()?.items;
    let mut flaws = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let key = item.key().to_lowercase();
        let is_first = items[..index].iter().all(|earlier| earlier.key() != item.key());
        if !(LABELLED.contains(&&*key) || SINGLE.contains(&&*key) && is_first) {
            flaws.push((Flaw::UnknownOrRepeatedKey, item.at.line));
        }
        let namespaces = if key == "namespace" { item.children() } else { Vec::new() };
        if namespaces.iter().any(|it| !access(it).is_empty()) {
            flaws.push((Flaw::NamespaceWithoutLabel, item.at.line));
        }
        let variables =
            namespaces.iter().flat_map(Item::children).filter(|it| it.key() == "variables");
        let paths = variables.flat_map(|it| it.children()).flat_map(|it| it.children());
        let absolute = paths.filter(|path| path.key().starts_with('/'));
        flaws.extend(absolute.map(|path| (Flaw::VariablePathWithSlash, path.at.line)));
    }
    Some(flaws)
}

fn access(setting: &Item) -> Vec<String> {
    let is_access = ["policy", "capabilities"].contains(&setting.key().to_lowercase().as_str());
    let words = setting.inner().into_list().into_iter().filter(|_| is_access);
    let word = |value| if let Value::String(word) = value { Some(word) } else { None };
    words.filter_map(word).map(|word| word.to_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_only_older_releases_of_nomad_accept() {
        let variables = |path| {
            let rule = format!("path \"{path}\" {{ capabilities = [\"read\"] }}");
            format!("namespace \"a\" {{\n variables {{\n {rule}\n }}\n}}")
        };
        let node = "node { policy = \"read\" }\n";
        for (text, expected) in [
            ("namespace { policy = \"read\" }", &[(Flaw::NamespaceWithoutLabel, 1)][..]),
            (&variables("/app/*"), &[(Flaw::VariablePathWithSlash, 3)]),
            (&node.repeat(2), &[(Flaw::UnknownOrRepeatedKey, 2)]),
            ("nodes { policy = \"read\" }", &[(Flaw::UnknownOrRepeatedKey, 1)]),
            (&format!("{node}{0}\n{0}", variables("app/*")), &[]),
            (r#"{"namespace": {"policy": {"policy": "read"}}}"#, &[]),
        ] {
            assert_eq!(flaws(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn every_spelling_gives_the_same_rule() {
        let (kind, pattern) = ("path".to_owned(), "kv/*".to_owned());
        let expected = Some(vec![PolicyRule { kind, pattern, access: vec!["read".into()] }]);
        for text in [
            "# hunter2\nacl = \"read\"\npath \"kv/*\" { capabilities = [\"read\"] }",
            r#"path "kv/*" { policy = "read", allowed_parameters = { pin = ["4417"] } }"#,
            r#"{"path": {"kv/*": {"capabilities": ["read"]}}}"#,
            r#"{"path": [{"kv/*": [{"capabilities": ["read"]}]}]}"#,
        ] {
            assert_eq!(rules(text), expected, "{text}");
        }
        assert_eq!(rules("path \"kv/*\" {"), None);
    }
}

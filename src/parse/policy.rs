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
        children(&kind).into_iter().map(move |rule| PolicyRule {
            kind: kind.key().to_owned(),
            pattern: rule.key().to_owned(),
            access: children(&rule).iter().flat_map(access).collect(),
        })
    };
    Some(document.items.into_iter().flat_map(of_kind).collect())
}

/// The items inside an item, whether they are written with labels, as an object or as a list.
fn children(item: &Item) -> Vec<Item> {
    let objects = as_list(item.inner()).into_iter();
    objects.flat_map(|it| if let Value::Object(items) = it { items } else { Vec::new() }).collect()
}

fn access(setting: &Item) -> Vec<String> {
    let is_access = ["policy", "capabilities"].contains(&setting.key().to_lowercase().as_str());
    let words = as_list(setting.inner()).into_iter().filter(|_| is_access);
    let word = |value| if let Value::String(word) = value { Some(word) } else { None };
    words.filter_map(word).map(|word| word.to_lowercase()).collect()
}

fn as_list(value: Value) -> Vec<Value> {
    if let Value::List(values) = value { values } else { vec![value] }
}

#[cfg(test)]
mod tests {
    use super::*;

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

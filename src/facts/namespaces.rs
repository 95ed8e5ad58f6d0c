//! Whether Nomad's lists are complete. ACLs filter them silently, so nclu reads the token's
//! policies.

use std::collections::{BTreeMap, BTreeSet};

use super::{Cluster, Gap, Seen, Weight, all_seen};
use crate::parse::agent::{Item, Value};
use crate::parse::{agent, glob};
use crate::snapshot::endpoints::nomad;
use crate::snapshot::nomad::Token;
use crate::snapshot::{Failure, FailureKind, Product};

/// For each namespace pattern, the `policy` and `capabilities` words that the policies give it.
type Rights = BTreeMap<String, BTreeSet<String>>;

impl Cluster<'_> {
    /// Known only if the token can list and read every job in the namespace. `None` means all
    /// namespaces.
    pub fn sees_namespace(&self, namespace: Option<&str>) -> Seen<()> {
        let rights = self.cached("namespace rights", || self.rights())?;
        let Some(rights) = &*rights else { return Ok(()) };
        if covers(rights, namespace) {
            return Ok(());
        }
        let readable = rights
            .iter()
            .filter(|(_, words)| reads_jobs(words))
            .map(|(pattern, _)| pattern.as_str());
        let readable = readable.collect::<Vec<_>>().join(", ");
        let reason = match namespace {
            Some(namespace) => format!("the Nomad token cannot see namespace {namespace}"),
            None if readable.is_empty() => {
                "the Nomad token cannot see the jobs of any namespace".to_owned()
            }
            None => format!("the Nomad token cannot see every namespace (readable: {readable})"),
        };
        let failure = Failure::new(FailureKind::Filtered, reason).remedy(
            "grant list-jobs and read-job (see `nclu policy nomad`), or select a readable \
             namespace with --namespace",
        );
        // A hidden namespace outside the scope does not prevent a verdict. It only makes some rules
        // unsure.
        let weight = Weight::core_if(namespace.is_some() || !self.scope.is_about_jobs());
        Err(self.unknown(Gap {
            what: "jobs".into(),
            failure,
            weight,
            product: Some(Product::Nomad),
        }))
    }

    /// Whether the token can see this namespace, but not all namespaces.
    pub fn is_limited_to(&self, namespace: &str) -> bool {
        let is_limited = |rights: &Rights| covers(rights, Some(namespace)) && !covers(rights, None);
        let rights = self.cached("namespace rights", || self.rights());
        rights.is_ok_and(|rights| (*rights).as_ref().is_some_and(is_limited))
    }

    /// `None` where nothing is hidden: ACLs are off, or the token is a management token.
    fn rights(&self) -> Seen<Option<Rights>> {
        let Some(names) = self.policy_names()? else { return Ok(None) };
        let policies = all_seen(names.into_iter().map(|name| self.find(nomad::policy(name))))?;
        let mut rights = Rights::new();
        policies.into_iter().flatten().for_each(|policy| add_rights(&policy.rules, &mut rights));
        Ok(Some(rights))
    }

    fn policy_names(&self) -> Seen<Option<Vec<&String>>> {
        let Some(token) = self.find(nomad::token())? else {
            // A workload identity is not an ACL token, but it can list its own policies.
            let policies = self.find(nomad::own_policies())?;
            return Ok(
                policies.map(|policies| policies.iter().map(|policy| &policy.name).collect())
            );
        };
        if token.accessor == Token::ACLS_OFF || token.r#type == "management" {
            return Ok(None);
        }
        let roles = all_seen(token.roles.iter().map(|role| self.get(nomad::role(&role.id))))?;
        let of_roles = roles.into_iter().flat_map(|role| &role.policies).map(|policy| &policy.name);
        Ok(Some(token.policies.iter().chain(of_roles).collect()))
    }
}

fn add_rights(rules: &str, rights: &mut Rights) {
    let document = agent::parse("policy", rules).unwrap_or_default();
    for block in document.items.iter().filter(|item| item.key() == "namespace") {
        for item in items(block.inner()) {
            let (pattern, settings) = match items(item.inner()) {
                inner if inner.is_empty() => ("default".to_owned(), vec![item]),
                inner => (item.key().to_owned(), inner),
            };
            let words = settings.into_iter().flat_map(|setting| match setting.value {
                Value::List(words) => words,
                word => vec![word],
            });
            let words = words
                .filter_map(|word| if let Value::String(word) = word { Some(word) } else { None });
            rights.entry(pattern).or_default().extend(words);
        }
    }
}

fn items(value: Value) -> Vec<Item> {
    match value {
        Value::Object(items) => items,
        Value::List(values) => values.into_iter().flat_map(items).collect(),
        _ => Vec::new(),
    }
}

fn reads_jobs(words: &BTreeSet<String>) -> bool {
    let has = |word: &str| words.contains(word);
    !has("deny") && (has("read") || has("write") || (has("list-jobs") && has("read-job")))
}

/// Only the closest pattern applies to a namespace, so a narrow rule can take permissions away.
fn covers(rights: &Rights, namespace: Option<&str>) -> bool {
    let Some(namespace) = namespace else {
        return rights.contains_key("*") && rights.values().all(reads_jobs);
    };
    let matching = rights.iter().filter(|(pattern, _)| glob::matches(pattern, namespace));
    let closest =
        matching.max_by_key(|(pattern, _)| (*pattern == namespace, pattern.replace('*', "").len()));
    closest.is_some_and(|(_, words)| reads_jobs(words))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sees(rules: &str, namespace: Option<&str>) -> bool {
        let mut rights = Rights::new();
        add_rights(rules, &mut rights);
        covers(&rights, namespace)
    }

    #[test]
    fn a_star_covers_every_namespace_unless_a_narrower_rule_takes_one_away() {
        let all = r#"namespace "*" { capabilities = ["list-jobs", "read-job"] }"#;
        let but_one = format!("{all}\nnamespace \"pay-*\" {{ policy = \"deny\" }}");
        assert!(sees(all, None));
        assert!(!sees(&but_one, None));
        assert!(!sees(&but_one, Some("pay-eu")));
        assert!(sees(&but_one, Some("search")));
    }

    #[test]
    fn one_namespace_does_not_cover_all_in_any_syntax() {
        let forms = [
            r#"namespace "default" { policy = "read" }"#,
            r#"namespace { policy = "write" }"#,
            r#"{"namespace": {"default": {"policy": "read"}}}"#,
        ];
        for rules in forms {
            assert!(sees(rules, Some("default")) && !sees(rules, None), "{rules}");
        }
    }
}

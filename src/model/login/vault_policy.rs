//! Whether the policies of a role in Vault allow a template's request.

use std::cmp::Reverse;

use itertools::Itertools;

use super::VaultRole;
use crate::facts::{Cluster, Seen, all_seen};
use crate::model::vault::SecretRequest;
use crate::parse::selector::Claim;
use crate::snapshot::endpoints::vault;

/// A `path` block of a policy.
#[derive(Clone, Debug)]
pub struct PathRule {
    pub policy: String,
    /// With the identity's values filled in, as far as that is possible.
    pub pattern: String,
    pub access: Vec<String>,
}

#[derive(Debug)]
pub enum Denial {
    /// The rule that decides does not have the capability.
    Rule(PathRule),
    /// The rule would match, but leaves out the `data/` of KV version 2.
    WithoutData(PathRule),
    /// The rule's template names the accessor of another auth method.
    OtherAccessor(PathRule, String),
    /// The rule's template uses a key that is not in the role's `claim_mappings`.
    Unmapped(PathRule, String),
    NoPolicy(String),
    /// None of these rules matches.
    NoRule(Vec<PathRule>),
}

/// Why a templated pattern has no value.
enum Unresolved {
    OtherAccessor(String),
    Unmapped(String),
    Unknown,
}

impl VaultRole<'_> {
    /// `further` are policies from outside the role. `Err(None)` if the answer depends on something
    /// that nclu cannot read.
    pub fn allows(
        &self,
        cluster: &Cluster,
        request: &SecretRequest,
        further: &[&str],
    ) -> Seen<Result<(), Option<Denial>>> {
        let names = self.role.policies().chain(further.iter().copied()).unique().collect_vec();
        let policies = all_seen(names.iter().map(|name| cluster.find(vault::policy(name))))?;
        let (mut rules, mut broken, mut missing) = (Vec::new(), None, None);
        for (name, policy) in names.into_iter().zip(policies) {
            let Some(policy) = policy else {
                missing = Some(Denial::NoPolicy(name.to_owned()));
                continue;
            };
            let Some(written) = &policy.data.rules else { return Ok(Err(None)) };
            for rule in written.iter().filter(|rule| rule.kind == "path") {
                let written = rule.pattern.trim_start_matches('/');
                let with = |pattern: &str| PathRule {
                    policy: name.to_owned(),
                    pattern: pattern.to_owned(),
                    access: rule.access.clone(),
                };
                let may_match = request.path.starts_with(fixed_start(written));
                match self.resolve(written) {
                    Ok(pattern) => rules.push(with(&pattern)),
                    Err(_) if !may_match => {}
                    Err(Unresolved::Unknown) => return Ok(Err(None)),
                    Err(Unresolved::OtherAccessor(it)) => {
                        broken = Some(Denial::OtherAccessor(with(written), it));
                    }
                    Err(Unresolved::Unmapped(it)) => {
                        broken = Some(Denial::Unmapped(with(written), it));
                    }
                }
            }
        }
        Ok(decide(rules, request, broken.or(missing)).map_err(Some))
    }

    /// Fills in `{{identity.entity.aliases.ACCESSOR.metadata.KEY}}` and `….ACCESSOR.name}}`.
    fn resolve(&self, pattern: &str) -> Result<String, Unresolved> {
        let mut pieces = pattern.split("{{");
        let mut resolved = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (variable, rest) = piece.split_once("}}").ok_or(Unresolved::Unknown)?;
            let alias = variable.trim().strip_prefix("identity.entity.aliases.");
            let (accessor, field) =
                alias.and_then(|it| it.split_once('.')).ok_or(Unresolved::Unknown)?;
            if accessor != self.mount.accessor {
                return Err(Unresolved::OtherAccessor(accessor.to_owned()));
            }
            let claim = match field.strip_prefix("metadata.") {
                Some("role") => Claim::Is(self.name.clone()),
                Some(key) => {
                    let mapping = self.role.claim_mappings.iter().find(|(_, to)| *to == key);
                    self.login.claim(mapping.ok_or_else(|| Unresolved::Unmapped(key.into()))?.0)
                }
                None if field == "name" => self.login.claim(&self.role.user_claim),
                None => Claim::Unknown,
            };
            let Claim::Is(value) = claim else { return Err(Unresolved::Unknown) };
            resolved.extend([value.as_str(), rest]);
        }
        Ok(resolved)
    }
}

/// Only the rules with the best matching pattern count. `suspect` explains why no rule matches.
fn decide(
    rules: Vec<PathRule>,
    request: &SecretRequest,
    suspect: Option<Denial>,
) -> Result<(), Denial> {
    // A list matches an exact pattern with or without the slash at its end.
    let fits = |rule: &&PathRule| {
        matches(&rule.pattern, &request.path) || rule.pattern == request.path.trim_end_matches('/')
    };
    let best = rules.iter().filter(fits).max_set_by_key(|rule| priority(&rule.pattern));
    let has = |rule: &PathRule, word: &str| rule.access.iter().any(|it| it == word);
    if let Some(denying) = best.iter().find(|rule| has(rule, "deny")) {
        return Err(Denial::Rule((*denying).clone()));
    }
    // `write` and `sudo` are also values of the older `policy` setting.
    let grants = |rule: &PathRule| {
        has(rule, "write") || request.capabilities.iter().any(|needed| has(rule, needed))
    };
    if best.iter().any(|rule| grants(rule) || rule.access == ["sudo"]) {
        return Ok(());
    }
    let short = request.without_data().filter(|_| request.kv_version == Some(2));
    let for_version_1 =
        short.and_then(|path| rules.iter().find(|it| grants(it) && matches(&it.pattern, &path)));
    Err(match (best.first(), for_version_1) {
        (Some(rule), _) => Denial::Rule((*rule).clone()),
        (None, Some(rule)) => Denial::WithoutData(rule.clone()),
        (None, None) => suspect.unwrap_or(Denial::NoRule(rules)),
    })
}

/// `+` is any one segment. `*` is special only at the end.
fn matches(pattern: &str, path: &str) -> bool {
    let (pattern, is_prefix) = pattern.strip_suffix('*').map_or((pattern, false), |it| (it, true));
    let (wanted, found) = (pattern.split('/').collect_vec(), path.split('/').collect_vec());
    let fits = |(at, (wanted_part, found_part)): (usize, (&&str, &&str))| {
        let is_last = at + 1 == wanted.len();
        *wanted_part == "+"
            || wanted_part == found_part
            || (is_prefix && is_last && found_part.starts_with(wanted_part))
    };
    (wanted.len() == found.len() || (is_prefix && wanted.len() < found.len()))
        && wanted.iter().zip(&found).enumerate().all(fits)
}

/// The later the first wildcard, the higher the priority.
fn priority(pattern: &str) -> impl Ord + use<> {
    let first_wildcard = pattern.find(['+', '*']).unwrap_or(usize::MAX);
    let segments = pattern.split('/').filter(|segment| *segment == "+").count();
    (first_wildcard, !pattern.ends_with('*'), Reverse(segments), pattern.len(), pattern.to_owned())
}

/// The part of a pattern before its first wildcard or template.
fn fixed_start(pattern: &str) -> &str {
    pattern.split(['{', '+', '*']).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(rules: &[(&str, &str)]) -> bool {
        let rule = |(pattern, access): &(&str, &str)| PathRule {
            policy: String::new(),
            pattern: (*pattern).into(),
            access: vec![(*access).into()],
        };
        let (path, mount) = ("kv/data/shop/db".into(), "kv/".into());
        let request = SecretRequest { path, mount, kv_version: Some(2), capabilities: &["read"] };
        decide(rules.iter().map(rule).collect(), &request, None).is_ok()
    }

    #[test]
    fn a_star_is_a_prefix_and_a_plus_is_one_segment() {
        for pattern in ["kv/data/shop/db", "kv/*", "kv/data/sh*", "kv/+/+/db", "+/data/+/d*", "*"] {
            assert!(allows(&[(pattern, "read")]), "{pattern}");
        }
        for pattern in ["kv/data/shop", "kv/data/shop/db/*", "kv/*/db", "kv/+/db", "kv/shop/*"] {
            assert!(!allows(&[(pattern, "read")]), "{pattern}");
        }
    }

    #[test]
    fn only_the_best_pattern_counts() {
        assert!(!allows(&[("kv/*", "read"), ("kv/data/shop/*", "list")]));
        assert!(allows(&[("kv/*", "deny"), ("kv/data/shop/*", "read")]));
        assert!(allows(&[("kv/+/shop/db", "deny"), ("kv/data/*", "read")]));
        assert!(allows(&[("kv/*", "list"), ("kv/*", "read")]));
        assert!(!allows(&[("kv/*", "read"), ("kv/*", "deny")]));
    }
}

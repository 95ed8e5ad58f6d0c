//! What the policies of a login's Consul token allow.

use std::fmt;

use super::Binding;
use crate::facts::{Cluster, Seen, all_seen};
use crate::model::query::Call;
use crate::parse::policy::PolicyRule;
use crate::parse::template::Function;
use crate::snapshot::endpoints::consul;

#[derive(Clone, Debug)]
pub struct Permission {
    /// `key`, `service` or `node`.
    pub kind: &'static str,
    pub name: String,
    /// `read` or `write`.
    pub access: &'static str,
    /// Whether access to any name with this prefix is enough, as for a list that ACLs filter.
    pub is_prefix: bool,
    /// Whether a `deny` rule for the same name would win over [`Self::rule`].
    pub is_denied: bool,
}

impl Permission {
    pub fn read(kind: &'static str, name: &str) -> Self {
        Self { kind, name: name.to_owned(), access: "read", is_prefix: false, is_denied: false }
    }

    pub fn list(kind: &'static str, prefix: &str) -> Self {
        Self { is_prefix: true, ..Self::read(kind, prefix) }
    }

    pub fn write(kind: &'static str, name: &str) -> Self {
        Self { access: "write", ..Self::read(kind, name) }
    }

    /// What a template's query needs.
    pub fn for_query(call: &Call) -> Vec<Self> {
        let name = &call.target.name;
        match call.query.function {
            function if function.reads_key() => vec![Self::read("key", name)],
            function if function.dependency() == "kv.list" => vec![Self::list("key", name)],
            Function::Service | Function::Connect => {
                vec![Self::read("service", name), Self::list("node", "")]
            }
            Function::Services => vec![Self::list("service", "")],
            Function::Node | Function::Nodes => vec![Self::list("node", "")],
            _ => Vec::new(),
        }
    }

    /// For a token whose rules are unknown. A rule for one name would win over a prefix rule that
    /// gives write access. A rule for all names wins over no rule, so it only adds access.
    pub fn widened(self) -> Self {
        if self.kind == "key" { self } else { Self::list(self.kind, "") }
    }

    /// The rule that grants this permission.
    pub fn rule(&self) -> String {
        let suffix = if self.is_prefix { "_prefix" } else { "" };
        format!("{}{suffix} {:?} {{ policy = \"{}\" }}", self.kind, self.name, self.access)
    }

    fn has_deny_rule(&self, rules: &[PolicyRule]) -> bool {
        let kind = format!("{}{}", self.kind, if self.is_prefix { "_prefix" } else { "" });
        rules.iter().any(|it| it.kind == kind && it.pattern == self.name && it.access == ["deny"])
    }

    /// An exact rule decides before the longest prefix. Among equal rules, `deny` wins.
    fn is_granted(&self, rules: &[PolicyRule], by_default: bool) -> bool {
        let rules = rules.iter().filter(|it| it.kind.trim_end_matches("_prefix") == self.kind);
        let denies = |rule: &PolicyRule| rule.access.iter().any(|it| it == "deny");
        let grants = |rule: &PolicyRule| {
            !denies(rule) && (self.access == "read" || rule.access.iter().any(|it| it == "write"))
        };
        let rank = |rule: &PolicyRule| match rule.kind.ends_with("_prefix") {
            true => self.name.starts_with(&rule.pattern).then_some(rule.pattern.len()),
            false => (rule.pattern == self.name).then_some(usize::MAX),
        };
        let ranked = rules.clone().filter_map(|it| Some((rank(it)?, denies(it), grants(it))));
        let mut inside = rules.filter(|it| self.is_prefix && it.pattern.starts_with(&self.name));
        ranked.max().map_or(by_default, |(_, _, grants)| grants) || inside.any(grants)
    }
}

/// `key:read on "app/colour"`.
impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.access)?;
        if self.name.is_empty() { Ok(()) } else { write!(f, " on \"{}\"", self.name) }
    }
}

impl Binding {
    /// The permissions that the token is known not to have.
    pub fn missing(&self, cluster: &Cluster, needed: Vec<Permission>) -> Seen<Vec<Permission>> {
        if self.may_have_more {
            return Ok(Vec::new());
        }
        let by_default = !cluster.consul()?.agent()?.debug_config.denies_by_default();
        let policies = all_seen(self.policies.iter().map(|it| cluster.get(consul::policy(it))))?;
        let mut rules: Vec<_> = self.services.iter().flat_map(|it| service_rules(it)).collect();
        for policy in policies {
            // Enterprise nests rules in blocks for namespaces and partitions.
            let is_nested = |rule: &PolicyRule| {
                ["namespace", "partition"].contains(&rule.kind.trim_end_matches("_prefix"))
            };
            match &policy.rules {
                Some(own) if !own.iter().any(is_nested) => rules.extend(own.iter().cloned()),
                _ => return Ok(Vec::new()),
            }
        }
        let missing = needed.into_iter().filter(|it| !it.is_granted(&rules, by_default));
        Ok(missing.map(|it| Permission { is_denied: it.has_deny_rule(&rules), ..it }).collect())
    }
}

/// `role "web", policy "keys" and service identity "web"`.
impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts = [
            ("role", &self.roles),
            ("policy", &self.policies),
            ("service identity", &self.services),
        ];
        let named = parts
            .into_iter()
            .flat_map(|(kind, names)| names.iter().map(move |name| format!("{kind} \"{name}\"")));
        f.write_str(&crate::text::prose::list(named))
    }
}

/// The rules that a service identity stands for.
fn service_rules(name: &str) -> [PolicyRule; 4] {
    let rule = |kind: &str, pattern: &str, access: &str| PolicyRule {
        kind: kind.into(),
        pattern: pattern.into(),
        access: vec![access.into()],
    };
    [
        rule("service", name, "write"),
        rule("service", &format!("{name}-sidecar-proxy"), "write"),
        rule("service_prefix", "", "read"),
        rule("node_prefix", "", "read"),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_rule_decides() {
        let text = r#"
            key_prefix "app/" { policy = "write" }
            key_prefix "app/private/" { policy = "read" }
            key_prefix "app/private/" { policy = "deny" }
            key "app/private/motd" { policy = "read" }
        "#;
        let rules = crate::parse::policy::rules(text).unwrap();
        for (permission, expected) in [
            (Permission::write("key", "app/colour"), true),
            (Permission::read("key", "app/private/pin"), false),
            (Permission::read("key", "app/private/motd"), true),
            (Permission::write("key", "app/private/motd"), false),
            (Permission::list("key", "app/private/"), true),
            (Permission::list("key", "shop/"), false),
            (Permission::read("service", "app/colour"), false),
        ] {
            assert_eq!(permission.is_granted(&rules, false), expected, "{permission}");
        }
        assert!(Permission::read("key", "shop").is_granted(&rules, true));
        assert!(Permission::list("key", "app/private/").has_deny_rule(&rules));
        assert!(!Permission::read("key", "app/private/pin").has_deny_rule(&rules));
    }
}

//! A constraint's targets and operators.

use std::cmp::Ordering;
use std::collections::HashSet;

use regex::Regex;

use super::{Dependency, Written};
use crate::facts::Group;
use crate::parse::version::{Dialect, satisfies};
use crate::snapshot::nomad::{Constraint, Node, NodeStub};
use crate::text::secret;

/// A target's value on a node. Text that does not start with `${` is a literal.
pub fn resolve<'a>(target: &'a str, node: &'a Node) -> Option<&'a str> {
    let Some(name) = target.strip_prefix("${") else { return Some(target) };
    let name = name.strip_suffix('}').unwrap_or(name);
    let value = match name.split_once('.')? {
        ("attr", key) => node.attribute(key)?,
        ("meta", key) => node.meta.get(key)?,
        ("node", key) => {
            return node_field(
                key,
                [&node.id, &node.name, &node.datacenter, &node.node_class, &node.node_pool],
            );
        }
        _ => return None,
    };
    Some(value)
}

/// Like `resolve`, for the targets that the node list already contains.
pub fn resolve_in_stub<'a>(target: &'a str, node: &'a NodeStub) -> Option<&'a str> {
    if !target.starts_with("${") {
        return Some(target);
    }
    let key = target.strip_prefix("${node.")?.strip_suffix('}')?;
    node_field(key, [&node.id, &node.name, &node.datacenter, &node.node_class, &node.node_pool])
}

fn node_field<'a>(key: &str, values: [&'a String; 5]) -> Option<&'a str> {
    let keys = ["unique.id", "unique.name", "datacenter", "class", "pool"];
    keys.iter().position(|known| *known == key).map(|at| values[at].as_str())
}

impl Constraint {
    /// `${meta.rack}`, if the attribute is written as `meta.rack`.
    pub fn unbraced_target(&self) -> Option<String> {
        let (kind, _) = self.l_target.split_once('.')?;
        ["attr", "meta", "node"].contains(&kind).then(|| format!("${{{}}}", self.l_target))
    }
}

/// Recognizes the implicit constraints that the servers add for a job's dependencies. The same
/// constraint in a job file has the same meaning.
pub fn dependency(constraint: &Constraint) -> Option<Dependency> {
    let attribute = constraint.l_target.strip_prefix("${attr.")?.strip_suffix('}')?;
    let is_minimum_version = constraint.operand == "semver" || constraint.operand == "is_set";
    match attribute.split('.').collect::<Vec<_>>()[..] {
        ["plugins", "cni", "version", _] => Some(Dependency::CniPlugins),
        ["consul", .., "grpc"] => Some(Dependency::ConsulGrpc),
        ["consul", .., "version"] if is_minimum_version => Some(Dependency::Consul),
        ["vault", .., "version"] if is_minimum_version => Some(Dependency::Vault),
        _ => None,
    }
}

/// An operator, prepared for evaluation on many nodes.
pub struct Test<'a> {
    operand: &'a str,
    /// Whether `<`, `<=`, `>` and `>=` compare numbers by value rather than as text.
    numeric: bool,
    literal_pattern: Option<Regex>,
}

impl<'a> Test<'a> {
    pub fn new(constraint: &'a Constraint, numeric: bool) -> Self {
        let is_literal = constraint.operand == "regexp" && !constraint.r_target.starts_with("${");
        let literal_pattern = is_literal.then(|| Regex::new(&constraint.r_target).ok()).flatten();
        Self { operand: &constraint.operand, numeric, literal_pattern }
    }

    /// `None` if the result depends on a masked part of a value.
    pub fn verdict(&self, left: Option<&str>, right: Option<&str>) -> Option<bool> {
        let is_masked = [left, right].into_iter().flatten().any(secret::is_masked);
        match (self.operand, left, right) {
            ("is_set" | "is_not_set", ..) => Some(self.passes(left, right)),
            (_, _, Some(secret::MASK)) => None,
            ("=" | "==" | "is", Some(left), Some(right)) => secret::same(left, right),
            ("!=" | "not", Some(left), Some(right)) => secret::same(left, right).map(|same| !same),
            (_, Some(_), Some(_)) if is_masked => None,
            _ => Some(self.passes(left, right)),
        }
    }

    pub fn passes(&self, left: Option<&str>, right: Option<&str>) -> bool {
        let (left, right) = match (self.operand, left, right) {
            ("is_set", ..) => return left.is_some(),
            ("is_not_set", ..) => return left.is_none(),
            ("!=" | "not", ..) => return left.unwrap_or_default() != right.unwrap_or_default(),
            (_, Some(left), Some(right)) => (left, right),
            _ => return false,
        };
        match self.operand {
            "=" | "==" | "is" => left == right,
            "version" => satisfies(left, right, Dialect::Version),
            "semver" => satisfies(left, right, Dialect::Semver),
            "regexp" => match &self.literal_pattern {
                Some(pattern) => pattern.is_match(left),
                None => Regex::new(right).is_ok_and(|pattern| pattern.is_match(left)),
            },
            "set_contains" | "set_contains_all" => set(right).is_subset(&set(left)),
            "set_contains_any" => !set(right).is_disjoint(&set(left)),
            operand => is_ordered(operand, self.order(left, right)),
        }
    }

    fn order(&self, left: &str, right: &str) -> Option<Ordering> {
        match (left.parse::<i64>(), right.parse(), left.parse::<f64>(), right.parse()) {
            (Ok(left), Ok(right), ..) if self.numeric => Some(left.cmp(&right)),
            (.., Ok(left), Ok(right)) if self.numeric => left.partial_cmp(&right),
            _ => Some(left.cmp(right)),
        }
    }
}

pub fn is_ordered(operand: &str, order: Option<Ordering>) -> bool {
    order.is_some_and(|order| match operand {
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        ">=" => order.is_ge(),
        "=" | "==" | "is" => order.is_eq(),
        "!=" | "not" => order.is_ne(),
        _ => false,
    })
}

fn set(list: &str) -> HashSet<&str> {
    list.split(',').map(str::trim).collect()
}

/// False for text from a job file that depends on a variable without a value.
pub fn is_known(text: &str) -> bool {
    !text.contains(crate::parse::job::UNKNOWN)
}

/// The constraints of the job, the group and its tasks.
pub fn written<'a>(group: Group<'a>) -> impl Iterator<Item = (&'a Constraint, Written)> {
    let of_tasks = group
        .spec
        .tasks
        .iter()
        .map(move |task| (format!("{}/Tasks/{}/", group.path(), task.name), &task.constraints));
    let levels =
        [(String::new(), &group.job.constraints), (group.path() + "/", &group.spec.constraints)];
    let all = levels.into_iter().chain(of_tasks).flat_map(|(level, constraints)| {
        constraints.iter().enumerate().map(move |(index, constraint)| {
            (
                constraint,
                Written {
                    constraint: constraint.clone(),
                    path: format!("{level}Constraints/{index}"),
                },
            )
        })
    });
    all.filter(|(constraint, _)| is_known(&constraint.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(left: Option<&str>, operand: &str, right: &str, numeric: bool) -> bool {
        let constraint =
            Constraint { operand: operand.into(), r_target: right.into(), ..Constraint::default() };
        Test::new(&constraint, numeric).passes(left, Some(right))
    }

    #[test]
    fn a_missing_value_passes_only_the_negative_operators() {
        for (operand, expected) in
            [("=", false), ("!=", true), ("<", false), ("is_not_set", true), ("regexp", false)]
        {
            assert_eq!(passes(None, operand, "x", true), expected, "{operand}");
        }
    }

    #[test]
    fn a_masked_value_is_unknown_and_not_different() {
        let verdict = |left: &str, operand: &str, right: &str| {
            let constraint = Constraint { operand: operand.into(), ..Constraint::default() };
            Test::new(&constraint, true).verdict(Some(&secret::mask_value("", left)), Some(right))
        };
        let random = "q7Zk2LxP9vRt4NwB8cYd";
        assert_eq!(verdict("pg://u:pw@db", "regexp", "u:pw"), None);
        assert_eq!(verdict("pg://u:pw@db", "!=", "pg://u:other@db"), None);
        assert_eq!(verdict("pg://u:pw@db", "is_set", ""), Some(true));
        assert_eq!(verdict(random, "=", random), Some(true));
        assert_eq!(verdict(random, "=", "blue"), Some(false));
    }

    #[test]
    fn older_schedulers_order_numbers_as_text() {
        assert!(passes(Some("16"), ">", "8", true));
        assert!(!passes(Some("16"), ">", "8", false));
    }

    #[test]
    fn sets_ignore_spaces_and_order() {
        assert!(passes(Some("a, b,c"), "set_contains", "c,a", true));
        assert!(!passes(Some("a,b"), "set_contains", "a,d", true));
        assert!(passes(Some("a,b"), "set_contains_any", "a,d", true));
    }
}

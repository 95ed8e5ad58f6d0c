//! Constraints, affinities and spreads.

use regex::Regex;

use super::{Validator, known};
use crate::parse::job::Node;
use crate::parse::version::Version;

const COMPARISONS: [&str; 15] = [
    "=",
    "==",
    "is",
    "!=",
    "not",
    "<",
    "<=",
    ">",
    ">=",
    "regexp",
    "version",
    "semver",
    "set_contains",
    "set_contains_all",
    "set_contains_any",
];
const CONSTRAINTS_ONLY: [&str; 4] = ["distinct_hosts", "distinct_property", "is_set", "is_not_set"];
const NODE_FIELDS: [&str; 5] = ["unique.id", "unique.name", "datacenter", "class", "pool"];

impl Validator<'_> {
    pub(super) fn placement(&mut self, owner: &Node) {
        self.not_in(&["system"], owner, "Affinities", "affinity");
        self.not_in(&["system"], owner, "Spreads", "spread");
        self.conditions(owner);
        self.spreads(owner);
    }

    /// The constraints and affinities of a job, group, task or device.
    pub(super) fn conditions(&mut self, owner: &Node) {
        for constraint in owner.blocks("Constraints") {
            self.condition(
                constraint,
                "a constraint",
                &[&COMPARISONS[..], &CONSTRAINTS_ONLY].concat(),
            );
            self.attribute(constraint);
        }
        for affinity in owner.blocks("Affinities") {
            self.condition(affinity, "an affinity", &COMPARISONS);
            self.within(affinity, "Weight", "weight", -100.0, 100.0);
            let is_zero = affinity.number("Weight") == Some(0.0);
            self.refuse_if(
                is_zero,
                affinity.nearest("Weight"),
                "an affinity's weight cannot be 0",
                "remove the affinity block",
            );
        }
    }

    fn spreads(&mut self, owner: &Node) {
        for spread in owner.blocks("Spreads") {
            self.needs(spread, "a spread", "Attribute", "attribute");
            self.within(spread, "Weight", "weight", 1.0, 100.0);
            self.distinct(spread.blocks("SpreadTarget"), "Value", "the target");
            spread
                .blocks("SpreadTarget")
                .for_each(|it| self.not_negative(it, "Percent", "percent"));
            let total: f64 =
                spread.blocks("SpreadTarget").filter_map(|t| t.number("Percent")).sum();
            self.refuse_if(
                total > 100.0,
                spread,
                "the targets add up to more than 100 percent",
                "lower the percent values until they add up to 100 or less",
            );
        }
    }

    fn condition(&mut self, block: &Node, what: &str, operators: &[&str]) {
        self.needs(block, what, "Operand", "operator");
        self.one_of(block, "Operand", "operator", operators);
        let Some(operator) = known(block, "Operand") else { return };
        if operator != "distinct_hosts" {
            self.needs(block, what, "LTarget", "attribute");
        }
        let (value, at) = (known(block, "RTarget"), block.nearest("RTarget"));
        match (operator, value) {
            ("is_set" | "is_not_set", Some(_)) => {
                self.refuse(at, format!("{operator} takes no value"), "remove the value");
            }
            ("distinct_property", Some(count)) if !count.parse().is_ok_and(|n: u64| n > 0) => {
                self.refuse(
                    at,
                    "distinct_property takes a count of at least 1",
                    "set value to a whole number of 1 or more",
                );
            }
            ("regexp", Some(pattern)) if is_invalid_regex(pattern) => {
                self.refuse(
                    at,
                    "this regular expression does not compile",
                    "write a regular expression, not a glob. Lookahead and lookbehind are not \
                        supported",
                );
            }
            ("version" | "semver", Some(bounds))
                if !bounds.split(',').all(|bound| is_bound(bound, operator)) =>
            {
                self.refuse(
                    at,
                    "this is not a version constraint",
                    "write a version constraint such as \">= 1.2, < 2\"",
                );
            }
            ("regexp", None) => {}
            (_, None) if COMPARISONS.contains(&operator) => {
                self.needs(block, what, "RTarget", "value")
            }
            _ => {}
        }
    }

    fn attribute(&mut self, constraint: &Node) {
        let attribute = known(constraint, "LTarget").filter(|text| is_unknown_variable(text));
        // Older servers accept the attribute, and then no node matches.
        if let Some(attribute) = attribute
            && self.has("constraint-attribute")
            && constraint.text("Operand") != "distinct_hosts"
        {
            let fields = NODE_FIELDS.map(|field| format!("${{node.{field}}}")).join(", ");
            let help = format!(
                "write ${{attr.NAME}}, ${{meta.NAME}} or one of {fields}. Nomad rejects any other \
                    variable from 1.11.2"
            );
            self.refuse(
                constraint.nearest("LTarget"),
                format!("a constraint cannot test {attribute}"),
                help,
            );
        }
    }
}

/// Whether a constraint's attribute is a variable that no node can have.
pub fn is_unknown_variable(attribute: &str) -> bool {
    let name = attribute.strip_prefix("${").and_then(|name| name.strip_suffix('}'));
    match name.and_then(|name| name.split_once('.')) {
        Some(("node", field)) => !NODE_FIELDS.contains(&field),
        Some((root, _)) => !matches!(root, "attr" | "meta" | "device"),
        None => attribute.starts_with('$'),
    }
}

fn is_bound(bound: &str, dialect: &str) -> bool {
    let operators = ["~>", ">=", "<=", "!=", ">", "<", "="];
    let mut operators = operators.into_iter().skip(usize::from(dialect == "semver"));
    let bound = bound.trim();
    let version =
        operators.find_map(|operator| bound.strip_prefix(operator)).unwrap_or(bound).trim();
    // Only semver needs a dash before a prerelease.
    let suffix = version.trim_start_matches(|c: char| c.is_ascii_digit() || "v.".contains(c));
    Version::parse(version).is_some()
        && (dialect != "semver" || suffix.is_empty() || suffix.starts_with(['-', '+']))
}

/// Whether the pattern is also invalid in Go, which reads unmatched braces and some escapes as
/// text.
fn is_invalid_regex(pattern: &str) -> bool {
    let has_open_class = pattern.rsplit_once('[').is_some_and(|(_, rest)| !rest.contains(']'));
    !pattern.contains('\\')
        && (has_open_class || !pattern.contains(['{', '[']) && Regex::new(pattern).is_err())
}

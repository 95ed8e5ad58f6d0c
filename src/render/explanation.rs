//! The rules' explanations, for `nclu explain` and for the rule reference.

use itertools::Itertools;

use super::style::{BOLD, HELP, paint, wrap};
use crate::rules::{Family, Rule};

fn sections(rule: &Rule) -> [(&str, &str); 3] {
    [("Fault", rule.fault), ("Not a fault", rule.not_a_fault), ("Fix", rule.fix)]
}

pub fn rule(rule: &Rule, width: usize) -> String {
    let section = |(name, text)| format!("{}\n  {}\n", paint(HELP, name), wrap(text, 2, 2, width));
    let title = wrap(rule.title, rule.id.len() + 2, 2, width);
    format!("{}: {title}\n\n{}", paint(BOLD, rule.id), sections(rule).map(section).join("\n"))
}

pub fn index<'a>(families: impl IntoIterator<Item = &'a Family>, width: usize) -> String {
    let line = |rule: &Rule| format!("  {:30} {}\n", rule.id, wrap(rule.title, 33, 33, width));
    let family = |family: &Family| {
        format!(
            "{} ({})\n{}",
            paint(BOLD, family.title),
            family.name,
            family.rules.iter().map(line).join("")
        )
    };
    families.into_iter().map(family).join("\n")
}

pub fn json<'a>(rules: impl IntoIterator<Item = &'a Rule>) -> String {
    let rules = rules.into_iter().map(|rule| {
        let family = crate::rules::family_of(rule.id).map(|family| family.name);
        serde_json::json!({
            "id": rule.id, "family": family, "title": rule.title,
            "fault": rule.fault, "not_a_fault": rule.not_a_fault, "fix": rule.fix,
        })
    });
    format!("{:#}\n", serde_json::json!({ "schema": 1, "rules": rules.collect_vec() }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::FAMILIES;

    #[test]
    fn the_rule_reference_is_current() {
        let mut page = "# Rules\n\nGenerated from the rules by `NCLU_UPDATE=1 cargo test`. \
            `nclu explain RULE` prints the same text.\n"
            .to_owned();
        for family in FAMILIES {
            page += &format!("\n## {} (`{}`)\n", family.title, family.name);
            for rule in family.rules {
                page += &format!("\n### {}\n\n{}.\n\n", rule.id, rule.title);
                for (name, text) in sections(rule) {
                    assert!(text.ends_with('.'), "{} lacks a sentence under {name}", rule.id);
                    page += &format!("- {}\n", wrap(&format!("**{name}.** {text}"), 2, 2, 100));
                }
            }
        }
        crate::generated::assert_current("docs/rules.md", &page);
    }
}

//! The selector of a Consul binding rule, such as `"nomad_service" in value`.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::secret::pattern;

/// Limits the depth of recursion too.
const MAX_WORDS: usize = 400;

/// One claim of a workload identity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    Is(String),
    Absent,
    /// The claim may be absent, or may have any value.
    Unknown,
}

/// Whether the selector matches. `None` if that depends on something that is not known.
pub fn matches(selector: &str, claim: &dyn Fn(&str) -> Claim) -> Option<bool> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#""(?:[^"\\]|\\.)*"|`[^`]*`|==|!=|[()]|[^ \t\r\n()=!]+"#));
    let words: Vec<_> = WORD.find_iter(selector).map(|word| word.as_str()).collect();
    if words.is_empty() {
        return Some(true);
    }
    let mut parser = Parser { rest: &words, claim };
    let result = (words.len() <= MAX_WORDS).then(|| parser.any())??;
    result.filter(|_| parser.rest.is_empty())
}

/// The outer `None` is a syntax that this parser does not know. The inner one is an unknown result.
type Parsed = Option<Option<bool>>;

struct Parser<'a> {
    rest: &'a [&'a str],
    claim: &'a dyn Fn(&str) -> Claim,
}

impl<'a> Parser<'a> {
    fn any(&mut self) -> Parsed {
        self.joined("or", true, Self::all)
    }

    fn all(&mut self) -> Parsed {
        self.joined("and", false, Self::term)
    }

    /// One operand with the `deciding` result decides, whatever the others are.
    fn joined(&mut self, word: &str, deciding: bool, operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut results = vec![operand(self)?];
        while self.skip(word) {
            results.push(operand(self)?);
        }
        Some(match results.contains(&Some(deciding)) {
            true => Some(deciding),
            false => (!results.contains(&None)).then_some(!deciding),
        })
    }

    fn term(&mut self) -> Parsed {
        if self.skip("not") {
            return Some(self.term()?.map(|result| !result));
        }
        if self.skip("(") {
            return self.any().filter(|_| self.skip(")"));
        }
        let left = self.word()?;
        self.skip("is");
        let (is_negated, operator) = (self.skip("not"), self.word()?);
        let result = match operator {
            "empty" => self.test(left, true, |text| Some(text.is_empty())),
            _ => {
                let right = self.word()?;
                self.compare(left, operator, right)?
            }
        };
        Some(result.map(|result| result != is_negated))
    }

    fn compare(&self, left: &str, operator: &str, right: &str) -> Parsed {
        let is_equal = || self.test(left, false, |text| Some(text == unquoted(right)));
        Some(match operator {
            "==" => is_equal(),
            "!=" => is_equal().map(|result| !result),
            "in" => self.contains(right, unquoted(left)),
            "contains" => self.contains(left, unquoted(right)),
            // Releases of Consul differ on a regular expression against an absent claim.
            "matches" => key(left).and_then(|key| match (self.claim)(key) {
                Claim::Is(text) if !right.starts_with('"') || !right.contains('\\') => {
                    Some(Regex::new(unquoted(right)).ok()?.is_match(&text))
                }
                _ => None,
            }),
            _ => return None,
        })
    }

    fn contains(&self, field: &str, part: &str) -> Option<bool> {
        match field {
            "value" => self.test(&format!("value.{part}"), false, |_| Some(true)),
            _ => self.test(field, false, |text| Some(text.contains(part))),
        }
    }

    fn test(
        &self,
        field: &str,
        if_absent: bool,
        test: impl Fn(&str) -> Option<bool>,
    ) -> Option<bool> {
        match (self.claim)(key(field)?) {
            Claim::Is(text) => test(&text),
            Claim::Absent => Some(if_absent),
            Claim::Unknown => None,
        }
    }

    fn word(&mut self) -> Option<&'a str> {
        self.rest.split_off_first().copied()
    }

    fn skip(&mut self, word: &str) -> bool {
        self.rest.first() == Some(&word) && self.word().is_some()
    }
}

/// The key in `value.KEY` or `value["KEY"]`.
fn key(field: &str) -> Option<&str> {
    let rest = field.strip_prefix("value")?;
    rest.strip_prefix('.').or_else(|| Some(unquoted(rest.strip_prefix('[')?.strip_suffix(']')?)))
}

fn unquoted(word: &str) -> &str {
    word.trim_matches(['"', '`'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_is_true_false_or_unknown() {
        let claim = |key: &str| match key {
            "job" => Claim::Is("shop".into()),
            "alloc" => Claim::Unknown,
            _ => Claim::Absent,
        };
        for (selector, expected) in [
            ("", Some(true)),
            (r#""job" in value"#, Some(true)),
            (r#""task" not in value"#, Some(true)),
            (r#"value.job==shop and value["task"] is empty"#, Some(true)),
            (r#"value.job != "shop" or value.task is not empty"#, Some(false)),
            (r#"not (value.job matches "^sh" and "ho" in value.job)"#, Some(false)),
            (r#"value.job not contains `x`"#, Some(true)),
            (r#"value.alloc == "1" or value.job == "shop""#, Some(true)),
            (r#"value.alloc == "1" and value.job == "cart""#, Some(false)),
            (r#"value.alloc == "1" and value.job == "shop""#, None),
            (r#"value.task matches "a""#, None),
            (r#""ops" in list.groups"#, None),
            (r#"value.job == "shop" )"#, None),
            (&"(".repeat(100_000), None),
        ] {
            assert_eq!(matches(selector, &claim), expected, "{selector}");
        }
    }
}

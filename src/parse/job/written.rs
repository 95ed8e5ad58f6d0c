//! The keys of a job file that the stored job does not show, because the servers drop them or add
//! the same key by default.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::outline::{Opened, open_at_end};
use crate::text::secret::pattern;

const MAX_KEYS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written {
    /// `consul`, `reschedule`, `consul_token` or `vault_token`. An identity whose name starts with
    /// `consul_` counts as `consul`.
    pub key: String,
    /// `None` for a key of the job block, or of a `dynamic` group.
    pub group: Option<String>,
    pub line: usize,
}

/// Reads HCL without evaluating it, so no variable is needed.
pub fn written(text: &str) -> Vec<Written> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        let block = r#"(?:dynamic\s+"|\b)(consul|reschedule)"?\s*\{"#;
        pattern(&format!(r#"{block}|\b(consul_token|vault_token)\s*=|\bname\s*=\s*"(consul)_"#))
    });
    let found = KEY.captures_iter(text).take(MAX_KEYS).filter_map(|found| {
        let before = &text[..found.get(0)?.start()];
        let blocks = enclosing_blocks(before)?;
        let (innermost, _) = *blocks.last()?;
        let key = match innermost {
            "job" => found.get(1).or(found.get(2)),
            "group" | "task" | "content" => found.get(1),
            "identity" => found.get(3),
            _ => None,
        };
        let group = blocks.iter().find(|(name, _)| *name == "group").and_then(|(_, label)| *label);
        let line = before.matches('\n').count() + 1;
        Some(Written { key: key?.as_str().into(), group: group.map(String::from), line })
    });
    found.collect()
}

/// The name and label of each block that is open at the end of the text. `None` inside a string or
/// a comment.
fn enclosing_blocks(text: &str) -> Option<Vec<(&str, Option<&str>)>> {
    static HEADER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([a-z_]+)(?:\s+"([^"]*)")?\s*$"#));
    let blocks = open_at_end(text)?.into_iter().map(|opening| {
        let Opened::Bracket(b'}') = opening.what else { return None };
        let header = HEADER.captures(text[..opening.mark.start].rsplit('\n').next()?)?;
        Some((header.get(1)?.as_str(), header.get(2).map(|label| label.as_str())))
    });
    blocks.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_counts_only_in_its_own_block() {
        let text = r#"job "consul" {
            vault_token = var.token
            meta { consul_token = "a" }
            group "consul" {
              # reschedule {}
              task "a" {
                identity { name = "consul_default" }
                template {
                  data = <<-EOT
                    consul {}
                  EOT
                }
              }
            }
            group "b" {
              dynamic "reschedule" {}
            }
        }"#;
        let found = written(text);
        let found = Vec::from_iter(found.iter().map(|it| (&*it.key, it.group.as_deref(), it.line)));
        let expected = [
            ("vault_token", None, 2),
            ("consul", Some("consul"), 7),
            ("reschedule", Some("b"), 16),
        ];
        assert_eq!(found, expected);
    }
}

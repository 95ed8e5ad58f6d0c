//! The lines of an `env = true` template that Nomad may be unable to read as `KEY=VALUE`.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::text::secret;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EnvLine {
    /// The line in the template, counted from 1.
    pub line: usize,
    pub flaw: EnvFlaw,
    /// The action that is the line's whole value, if it only names a field: `{{ .Data.key }}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EnvFlaw {
    /// Plain text without `=`.
    NoAssignment,
    /// The name has a character that Nomad refuses, such as `-`.
    InvalidName,
    /// The value of this variable is inserted as it is, so some values break the file.
    Unescaped(String),
}

/// Stands for an action that prints something.
const OUTPUT: char = '\u{1}';
const SILENT: &[&str] = &["if", "else", "end", "with", "range", "define", "break", "continue"];

/// An empty delimiter means the default.
pub fn flaws(text: &str, left: &str, right: &str) -> Vec<EnvLine> {
    let (left, right) = delimiters(left, right);
    // Where lines are joined or skipped, a line of the template is not a line of the file.
    let joins_lines = text.contains(&format!("{left}-"))
        || text.contains(&format!("-{right}"))
        || text.lines().any(|line| line.matches(left).count() != line.matches(right).count());
    let flawed = text.lines().zip(1..).filter_map(|(text, line)| {
        let flaw = flaw(text, left, right)?;
        let counts = !joins_lines || matches!(flaw, EnvFlaw::Unescaped(_));
        counts.then(|| EnvLine { line, flaw, action: field_action(text) })
    });
    flawed.collect()
}

fn field_action(line: &str) -> Option<String> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        secret::pattern(r"\w=(\{\{ ?[.$][\w.]{0,60} ?\}\})(\{\{ ?end ?\}\})*\s*$")
    });
    Some(FIELD.captures(line)?[1].to_owned())
}

/// The variables in upper case that the template sets, if it reads as a file of variables.
pub fn assigned_names(text: &str, left: &str, right: &str) -> Vec<String> {
    // A line of base64 can end in `=`, but has no value after that.
    static ASSIGNMENT: LazyLock<Regex> =
        LazyLock::new(|| secret::pattern(r"^\s*(?:export )?([A-Z][A-Z0-9_]{1,63})=[^=]"));
    let (left, right) = delimiters(left, right);
    let lines = text.lines().filter_map(|line| print(line, left, right));
    let names = lines.filter_map(|(line, _)| Some(ASSIGNMENT.captures(&line)?[1].to_owned()));
    let names: Vec<_> = names.filter(|name| secret::mask_value("", name) == *name).collect();
    let is_valid = |line: &EnvLine| matches!(line.flaw, EnvFlaw::Unescaped(_));
    if names.is_empty() || flaws(text, left, right).iter().all(is_valid) {
        names
    } else {
        Vec::new()
    }
}

fn delimiters<'a>(left: &'a str, right: &'a str) -> (&'a str, &'a str) {
    (if left.is_empty() { "{{" } else { left }, if right.is_empty() { "}}" } else { right })
}

/// The line with [`OUTPUT`] for each action that prints, and whether a value is not escaped.
fn print(mut line: &str, left: &str, right: &str) -> Option<(String, bool)> {
    let (mut printed, mut is_unescaped) = (String::new(), false);
    while let Some((before, rest)) = line.split_once(left) {
        let (action, after) = rest.split_once(right)?;
        let action = action.trim_matches(['-', ' ']);
        let is_silent = SILENT.contains(&action.split(' ').next()?)
            || action.starts_with("/*")
            || action.starts_with('$') && action.contains('=');
        printed += before;
        if !is_silent {
            printed.push(OUTPUT);
            is_unescaped |= printed.contains('=')
                && !["JSON", "Json", "%q", "base64"].iter().any(|it| action.contains(it));
        }
        line = after;
    }
    Some((printed + line, is_unescaped))
}

fn flaw(line: &str, left: &str, right: &str) -> Option<EnvFlaw> {
    let (printed, is_unescaped) = print(line, left, right)?;
    let printed = printed.trim().trim_start_matches("export ");
    if printed.is_empty() || printed.starts_with('#') {
        return None;
    }
    let Some((name, _)) = printed.split_once('=') else {
        return (!printed.contains(OUTPUT)).then_some(EnvFlaw::NoAssignment);
    };
    let name = name.trim();
    let is_valid = !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_./".contains(c) || c == OUTPUT);
    match is_valid {
        true => is_unescaped.then(|| EnvFlaw::Unescaped(name.replace(OUTPUT, "…"))),
        false => Some(EnvFlaw::InvalidName),
    }
}

#[cfg(test)]
mod tests {
    use super::EnvFlaw::*;
    use super::*;

    fn found(text: &str) -> Vec<(usize, EnvFlaw)> {
        flaws(text, "", "").into_iter().map(|it| (it.line, it.flaw)).collect()
    }

    #[test]
    fn each_flaw_has_its_line() {
        let text = "A: 1\nMY-KEY=2\n{{ with secret \"a\" }}PEM={{ .Data.pem }}{{ end }}";
        assert_eq!(
            found(text),
            [(1, NoAssignment), (2, InvalidName), (3, Unescaped("PEM".into()))]
        );
    }

    #[test]
    fn only_an_action_that_names_a_field_is_kept() {
        let action = |text| flaws(text, "", "").remove(0).action;
        let of_field = action("{{ with secret \"a\" }}A={{ .Data.pem }}{{ end }}");
        assert_eq!(of_field.as_deref(), Some("{{ .Data.pem }}"));
        assert_eq!([action("A={{ or .a \"hunter2\" }}"), action("A={{ .a }}:b")], [None, None]);
    }

    #[test]
    fn comments_blocks_and_escaped_values_are_fine() {
        let text = "# note\n\nexport A = 1\n{{ $b := 2 }}\n{{ range ls \"a\" }}\n\
            {{ .Key }}={{ .Value | toJSON }}\n{{ end }}\n{{ key \"whole-file\" }}";
        assert_eq!(found(text), []);
        assert_eq!(found("A=one\n{{- if true -}}\n,two\n{{- end }}"), []);
    }

    #[test]
    fn only_a_file_of_variables_has_assigned_names() {
        let names = |text| assigned_names(text, "", "");
        let text = "# db\n{{ with secret \"a\" }}DB_PW={{ .Data.pw }}{{ end }}\nexport PORT=1";
        assert_eq!(names(text), ["DB_PW", "PORT"]);
        assert!(["[db]\nPORT=1", "port=1", "QUJDRA=="].into_iter().all(|it| names(it).is_empty()));
    }
}
